"""The loss that the head of a classifier and the adversaries share."""

from torch import Tensor
from torch.nn import functional


def cross_entropy(logits: Tensor, classes: Tensor, weights: Tensor) -> Tensor:
    """Each model's weighted mean over its rows, from models × classes × rows and two of models × rows."""
    return (functional.cross_entropy(logits, classes, reduction="none") * weights).mean(1)

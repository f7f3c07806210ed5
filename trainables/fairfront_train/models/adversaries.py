"""k adversaries as one stack of matrix products."""

from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor, nn

from fairfront_train.models.layers import ACTIVATIONS, drop, initial_weights
from fairfront_train.settings import AdversaryActivation


@dataclass(frozen=True, kw_only=True)
class AdversaryConfig:
    k: int
    hidden: list[int]
    activation: AdversaryActivation
    groups: int
    label_inputs: int
    """The number of classes if the adversaries see the label, else 0."""
    dropout: float = 0.0


class Adversaries(nn.Module):
    """Values are laid out k × units × rows.

    The first layers of all adversaries are then a single product, and the softmax over a few groups runs
    along whole vectors of rows.
    """

    def __init__(self, width: int, shape: AdversaryConfig, generator: torch.Generator) -> None:
        super().__init__()
        self.shape = shape
        self.weights, self.biases = nn.ParameterList(), nn.ParameterList()
        for inputs, outputs in pairwise([width + shape.label_inputs, *shape.hidden, shape.groups]):
            self.weights.append(initial_weights(shape.k, outputs, inputs, inputs=inputs, generator=generator))
            self.biases.append(initial_weights(shape.k, outputs, 1, inputs=inputs, generator=generator))

    def forward(
        self, h: Tensor, labels: Tensor | None, generator: torch.Generator | None = None
    ) -> tuple[Tensor, Tensor]:
        """The logits, and the last hidden layer, on which the difference loss works.

        No generator means no dropout.
        """
        if self.shape.label_inputs:
            assert labels is not None
            h = torch.cat([h, labels[:, None] == torch.arange(self.shape.label_inputs, device=h.device)], 1)
        kind = self.shape.activation
        activate = ACTIVATIONS["leaky_relu" if kind == "first_only" else kind]
        # Indexing a ParameterList costs more than a small product does.
        (weight, bias), *later = zip(self.weights.parameters(), self.biases.parameters(), strict=True)
        hidden = activate(torch.addmm(bias.flatten(0, 1), weight.flatten(0, 1), h.T))
        hidden = hidden.view(self.shape.k, -1, len(h))
        for weight, bias in later[:-1]:
            hidden = torch.baddbmm(bias, weight, drop(hidden, self.shape.dropout, generator))
            hidden = hidden if kind == "first_only" else activate(hidden)
        weight, bias = later[-1]
        return torch.baddbmm(bias, weight, drop(hidden, self.shape.dropout, generator)), hidden

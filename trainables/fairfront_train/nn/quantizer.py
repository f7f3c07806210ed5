"""Cuts h into a few levels, and gives out only the centre of a row's level."""

from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

_ITERATIONS = 30
_FITTED_ROWS = 100_000


class Quantizer(nn.Module):
    """Every level lies within one class's decisions, so cutting h changes no decision."""

    centres: Tensor
    decisions: Tensor

    def __init__(self, levels: int, width: int) -> None:
        super().__init__()
        self.register_buffer("centres", torch.zeros(levels, width))
        self.register_buffer("decisions", torch.zeros(levels, dtype=torch.int64))

    @classmethod
    def fit(cls, h: Tensor, decisions: Tensor, levels: int, weights: Tensor | None = None) -> Self:
        """Runs k-means within each decided class. Each gets a level, and the rest go by their sizes."""
        stride = -(-len(h) // _FITTED_ROWS)
        x, decided = h[::stride].double().cpu(), decisions[::stride].cpu()
        mass = x.new_ones(len(x)) if weights is None else weights[::stride].double().cpu()
        classes = decided.unique()
        sizes = decided.bincount(mass)[classes]
        counts = np.ones(len(classes), int)
        for _ in range(levels - len(classes)):
            counts[np.argmax(np.sqrt(sizes.numpy()) / counts)] += 1
        centres = [
            _k_means(x[decided == one], mass[decided == one], int(count))
            for one, count in zip(classes, counts, strict=True)
        ]
        quantizer = cls(sum(map(len, centres)), h.shape[1])
        quantizer.centres.copy_(torch.cat(centres))
        quantizer.decisions.copy_(classes.repeat_interleave(torch.tensor([len(part) for part in centres])))
        return quantizer.to(h.device)

    def forward(self, h: Tensor, decisions: Tensor) -> Tensor:
        """Each row's level. A decision that no train row got has no level, and takes the nearest."""
        distances = _distances(h.double(), self.centres.double())
        own = decisions[:, None] == self.decisions
        return distances.masked_fill(~own & own.any(1, keepdim=True), torch.inf).argmin(1)


def _k_means(x: Tensor, weights: Tensor, count: int) -> Tensor:
    """Starts from equal slices along the widest direction, which needs no seed and suits a narrow h."""
    centred = x - x.mean(0)
    order = (centred @ torch.linalg.eigh(centred.T @ centred).eigenvectors[:, -1]).argsort(stable=True)
    centres = torch.stack([x[part].mean(0) for part in order.tensor_split(min(count, len(x)))])
    weighted = x * weights[:, None]
    for _ in range(_ITERATIONS):
        nearest = _distances(x, centres).argmin(1).unique(return_inverse=True)[1]
        sizes = nearest.bincount(weights)[:, None]
        centres = x.new_zeros(len(sizes), x.shape[1]).index_add(0, nearest, weighted) / sizes
    return centres


def _distances(x: Tensor, centres: Tensor) -> Tensor:
    """Squared distances, less each row's own squared length."""
    return centres.square().sum(1) - 2 * x @ centres.T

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
        x, decided = h[::stride].double().cpu().numpy(), decisions[::stride].cpu().numpy()
        mass = np.ones(len(x)) if weights is None else weights[::stride].double().cpu().numpy()
        classes = np.unique(decided)
        sizes = np.bincount(decided, mass)[classes]
        counts = np.ones(len(classes), int)
        for _ in range(levels - len(classes)):
            counts[np.argmax(np.sqrt(sizes) / counts)] += 1
        centres = [
            _k_means(x[decided == one], mass[decided == one], int(count))
            for one, count in zip(classes, counts, strict=True)
        ]
        quantizer = cls(sum(map(len, centres)), h.shape[1])
        quantizer.centres.copy_(torch.from_numpy(np.vstack(centres)))
        quantizer.decisions.copy_(torch.from_numpy(classes.repeat([len(part) for part in centres])))
        return quantizer.to(h.device)

    def forward(self, h: Tensor, decisions: Tensor) -> Tensor:
        """Each row's level. A decision that no train row got has no level, and takes the nearest."""
        centres = self.centres.double()
        # Squared distances, less each row's own squared length.
        distances = centres.square().sum(1) - 2 * h.double() @ centres.T
        own = decisions[:, None] == self.decisions
        return distances.masked_fill(~own & own.any(1, keepdim=True), torch.inf).argmin(1)


def _k_means(x: np.ndarray, weights: np.ndarray, count: int) -> np.ndarray:
    """Starts from equal slices along the widest direction, which needs no seed and suits a narrow h."""
    # Only fitting needs SciPy, which an exported model's environment lacks.
    from scipy.cluster.vq import vq

    centred = x - x.mean(0)
    order = (centred @ np.linalg.eigh(centred.T @ centred).eigenvectors[:, -1]).argsort()
    centres = np.stack([x[part].mean(0) for part in np.array_split(order, min(count, len(x)))])
    weighted = x.T * weights
    for _ in range(_ITERATIONS):
        nearest = vq(x, centres, check_finite=False)[0]
        sizes = np.bincount(nearest, weights)
        sums = np.column_stack([np.bincount(nearest, own) for own in weighted])
        centres = sums[sizes > 0] / sizes[sizes > 0, None]
    return centres

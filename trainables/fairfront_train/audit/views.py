"""The raw and whitened views of a representation."""

from functools import cached_property
from typing import Literal

import numpy as np

from fairfront_train.audit.task import Floats

View = Literal["raw", "whitened"]

MOST_COLUMNS = 4096
_BLOCK = 4096
# Of a correlation matrix. Rounding to float32 alone gives about 1e-15, and a signal at 1e-4 gives 1e-8.
_LEAST_VARIANCE = 1e-13
# A direction that barely varied in the fitted rows can be huge in a new one.
_MOST_DEVIATIONS = 10.0


class Views:
    """Both views, from the moments of some rows.

    The raw view only centres and scales each column. The whitened one also gives every direction
    unit variance, largest first. Constant columns and empty directions are left out.
    """

    def __init__(self, x: Floats) -> None:
        self._x = x
        varies = np.flatnonzero(x.max(0) > x.min(0))
        self._columns = slice(None) if len(varies) == x.shape[1] else varies
        self._mean = x.mean(0, dtype=np.float64)[self._columns]
        squares = sum(np.einsum("ij,ij->j", block, block) for block in map(self._centred, _blocks(x)))
        self._scale = 1 / np.sqrt(squares / len(x)).clip(1e-150)
        self._sketch = None
        if len(varies) > MOST_COLUMNS:
            self._sketch = np.random.default_rng(0).normal(size=(len(varies), MOST_COLUMNS))
            self._sketch *= self._scale[:, None] / np.sqrt(len(varies))

    def __call__(self, view: View, x: Floats) -> Floats:
        if not len(self._mean):
            return np.zeros((len(x), 1), np.float32)
        parts = []
        for block in map(self._standard, _blocks(x)):
            seen = block @ self._whitening if view == "whitened" else block
            parts.append(seen.clip(-_MOST_DEVIATIONS, _MOST_DEVIATIONS, out=seen).astype(np.float32))
        return np.concatenate(parts)

    def _centred(self, block: Floats) -> Floats:
        return block[:, self._columns] - self._mean

    def _standard(self, block: Floats) -> Floats:
        centred = self._centred(block)
        return (
            np.multiply(centred, self._scale, out=centred) if self._sketch is None else centred @ self._sketch
        )

    @cached_property
    def _whitening(self) -> Floats:
        scatter = sum(block.T @ block for block in map(self._standard, _blocks(self._x)))
        variances, directions = np.linalg.eigh(scatter / len(self._x))
        kept = np.flatnonzero(variances > _LEAST_VARIANCE * max(1, variances[-1] / 10))[::-1]
        return directions[:, kept] / np.sqrt(variances[kept])


def _blocks(x: Floats) -> list[Floats]:
    """Float64 copies are made a block at a time."""
    return [x[start : start + _BLOCK] for start in range(0, len(x), _BLOCK)]

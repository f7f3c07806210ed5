"""The raw, whitened and rank views of a representation."""

from collections.abc import Iterator
from functools import cached_property
from typing import Literal

import numpy as np

from fairfront_train.audit.problem import blocks, extremes
from fairfront_train.audit.ranks import Ranks
from fairfront_train.metrics import Floats

View = Literal["raw", "whitened", "ranks"]

MOST_COLUMNS = 4096
# A direction counts as empty if its eigenvalue in the correlation matrix is below this. Rounding to float32
# alone gives about 1e-15, and a signal of size 1e-4 gives 1e-8.
_LEAST_VARIANCE = 1e-13
# The squares of a column that varies by less would be 0. Only its ranks are seen.
_LEAST_SPREAD = 1e-140
# A direction that barely varied in the fitted rows can be huge in a new one.
_MOST_DEVIATIONS = 10.0


class Views:
    """The views, as fitted on some rows.

    The raw view only centres and scales each column. The whitened one also gives every direction
    unit variance, largest first. Constant columns and empty directions are left out of both.
    """

    def __init__(self, x: Floats) -> None:
        self._x = x
        self._columns = np.flatnonzero(np.subtract(*extremes(x), dtype=np.float64) < -_LEAST_SPREAD)
        self._mean = x.mean(0, dtype=np.float64)[self._columns]
        squares = sum(np.einsum("ij,ij->j", block, block) for _, block in self._centred(x))
        self._scale = 1 / np.sqrt(squares / len(x))

    def __call__(self, view: View, x: Floats) -> Floats:
        """The view of `x`. It is always stored row by row, because attackers gather rows."""
        if view == "ranks":
            return self._ranks(x)
        if not len(self._columns):
            return np.zeros((len(x), 1), np.float32)
        width = self._whitening.shape[1] if view == "whitened" else self._width
        result = np.empty((len(x), width), np.float32)
        for rows, block in self._standard(x):
            seen = block @ self._whitening if view == "whitened" else block
            result[rows] = seen.clip(-_MOST_DEVIATIONS, _MOST_DEVIATIONS, out=seen)
        return result

    def _centred(self, x: Floats) -> Iterator[tuple[slice, Floats]]:
        """Float64 copies are made a block at a time."""
        for rows in blocks(*x.shape):
            block = x[rows] if len(self._columns) == x.shape[1] else x[rows].take(self._columns, axis=1)
            block = block.astype(np.float64)
            block -= self._mean
            yield rows, block

    def _standard(self, x: Floats) -> Iterator[tuple[slice, Floats]]:
        for rows, block in self._centred(x):
            yield (
                rows,
                np.multiply(block, self._scale, out=block) if self._sketch is None else block @ self._sketch,
            )

    @property
    def _width(self) -> int:
        return len(self._columns) if self._sketch is None else self._sketch.shape[1]

    @cached_property
    def _ranks(self) -> Ranks:
        return Ranks(self._x)

    @cached_property
    def _sketch(self) -> Floats | None:
        """Too many columns are projected: on the rows' span if that is smaller, which loses nothing."""
        rows, width = len(self._x), len(self._columns)
        if width <= MOST_COLUMNS:
            return None
        if rows <= MOST_COLUMNS:
            standard = np.vstack([block for _, block in self._centred(self._x)]) * self._scale
            sketch = np.linalg.qr(standard.T)[0] * np.sqrt(rows)
        else:
            sketch = np.random.default_rng(0).normal(size=(width, MOST_COLUMNS))
        sketch *= self._scale[:, None] / np.sqrt(width)
        return sketch

    @cached_property
    def _whitening(self) -> Floats:
        standard = (block for _, block in self._standard(self._x))
        if len(self._x) < self._width:
            # Fewer rows than columns span few directions, and only those need finding.
            span, rows = np.linalg.qr(np.vstack(list(standard)).T)
            variances, directions = np.linalg.eigh(rows @ rows.T / len(self._x))
            directions = span @ directions
        else:
            variances, directions = np.linalg.eigh(sum(block.T @ block for block in standard) / len(self._x))
        kept = np.flatnonzero(variances > _LEAST_VARIANCE * max(1, variances[-1] / 10))[::-1]
        return directions[:, kept] / np.sqrt(variances[kept])

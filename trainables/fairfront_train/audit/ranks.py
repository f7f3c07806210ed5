"""Columns as ranks, which no wild value can squeeze together."""

import numpy as np
from numpy.typing import NDArray

from fairfront_train.audit.problem import blocks
from fairfront_train.metrics import Floats

BINS = 256
_ROWS_FOR_EDGES = 4096


class Ranks:
    """Each value's quantile among some rows, in at most `BINS` even bins, centred and of unit size."""

    def __init__(self, x: Floats) -> None:
        if len(x) > _ROWS_FOR_EDGES:
            x = x[np.random.default_rng(0).choice(len(x), _ROWS_FOR_EDGES, replace=False)]
        count = min(BINS, len(x))
        places = np.arange(1, count) * len(x) // count - 1
        self._edges = np.full((x.shape[1], BINS), np.inf)
        self._centres = np.empty(x.shape[1], np.float32)
        for index, column in enumerate(np.sort(np.ascontiguousarray(x.T))):
            # An edge lies midway to the next larger value, so that ties stay together.
            below = column[places]
            after = np.searchsorted(column, below, side="right")
            above = column[after.clip(max=len(x) - 1)]
            middle = below / 2 + above / 2
            self._edges[index, : len(places)] = np.where(middle < above, middle, below)
            self._centres[index] = (len(x) - after).sum() / len(x)
        self._scale = np.float32(12**0.5 / count)

    def __call__(self, x: Floats) -> Floats:
        result = self.bins(x) - self._centres
        result *= self._scale
        return result

    def bins(self, x: Floats) -> NDArray[np.uint8]:
        """The number of each value's bin."""
        from fairfront_train.audit.kernels.bisection import count_below

        result = np.empty(x.shape, np.uint8)
        for rows in blocks(*x.shape):
            count_below(np.array(x[rows], np.float64, order="C"), self._edges, result[rows])
        return result

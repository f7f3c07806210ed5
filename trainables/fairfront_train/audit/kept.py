"""What h keeps of its input, row by row."""

import warnings
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from fairfront_train.audit.reconstruction import reconstruction
from fairfront_train.datasets.dataset import UNKNOWN, Split
from fairfront_train.metrics import Floats
from fairfront_train.nn.regression import least_squares
from fairfront_train.nn.tensors import shared_tensor

NEIGHBOURS = 10
MOST_FITTED_ROWS = 20_000
_POOL_ROWS = 4096
_PROBE_VARIANCE, _PROBE_ITERATIONS = 0.01, 50
_CPU = torch.device("cpu")


class Kept:
    """Fitted on some train rows and their h."""

    def __init__(self, train: Split, rows: slice, h: Floats) -> None:
        self._x, self._h = (shared_tensor(own, _CPU) for own in (train.features[rows], h))
        self._groups = train.groups[rows]
        self._mean = self._x.mean(0, dtype=torch.float64)
        # An h in its input's coordinates is corrected, not mapped afresh, which few rows could not do.
        self._carried = float(
            h.shape == self._x.shape and (self._x - self._h).var(0).sum() < self._x.var(0).sum()
        )
        self._matrix, self._offset = least_squares(self._h, self._x - self._h if self._carried else self._x)
        probes = () if train.probes is None else train.probes[rows].T
        self._probes = [_probe(h, codes) for codes in probes]

    def of(self, split: Split, h: Floats) -> Floats:
        """Rows × what `Evidence.kept` holds."""
        x, own = (shared_tensor(values, _CPU) for values in (split.features, h))
        errors, spread = ((x - guess).square().sum(1).numpy() for guess in (self._linear(own), self._mean))
        probes = () if split.probes is None else split.probes.T
        hits = (np.where(c == UNKNOWN, np.nan, f(h) == c) for f, c in zip(self._probes, probes, strict=True))
        # Scaled, since resamples are summed in float32.
        scale = spread.mean() or 1
        return np.stack([errors / scale, spread / scale, staying_neighbours(x, own), *hits], 1)

    def _linear(self, h: Tensor) -> Tensor:
        mapped = torch.addmm(self._offset, h.double(), self._matrix)
        return mapped + h if self._carried else mapped

    def reconstruction(self, fresh: Split, h: Floats, seed: int) -> Callable[[Floats], Floats]:
        """It reads some inputs of the `fresh` split, and never their groups."""
        rows = slice(None, None, len(fresh) // _POOL_ROWS + 1)
        pairs = (self._x, fresh.features), (self._h, h)
        x, own = (torch.cat([fitted, shared_tensor(new[rows], _CPU)]) for fitted, new in pairs)
        return reconstruction(x, own, self._groups, self._linear, seed)


def staying_neighbours(x: Tensor, h: Tensor) -> Floats:
    """The share of each row's nearest in h that are among its nearest in x. A tie in x counts.

    Neighbours are sought in pools of rows, so that the figure and its cost do not grow with the split.
    """
    shares, pools = np.ones(len(x)), -(-len(x) // _POOL_ROWS)
    for pool in (slice(first, None, pools) for first in range(pools)):
        count = min(NEIGHBOURS, len(x[pool]) - 1)
        before, after = (_distances(own[pool]) for own in (x, h))
        reach = before.topk(count, largest=False).values[:, -1:]
        nearest = after.topk(count, largest=False).indices
        shares[pool] = (before.gather(1, nearest) <= reach).float().mean(1).numpy()
    return shares


def _distances(rows: Tensor) -> Tensor:
    """Squared, and less the row's own squared length, which changes no order."""
    rows = rows - rows.mean(0)
    rows = rows / (rows.abs().max() + 1e-30)
    return torch.addmm(rows.square().sum(1), rows, rows.T, alpha=-2).fill_diagonal_(torch.inf)


def _probe(h: Floats, codes: np.ndarray) -> Callable[[Floats], np.ndarray]:
    from sklearn.dummy import DummyClassifier
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression

    known, mean = codes != UNKNOWN, h.mean(0)
    # One scale for all columns, since a column that hardly varies would otherwise become noise.
    scale = np.float32(np.sqrt(h.var(0, dtype=np.float64).mean()) or 1)
    model = LogisticRegression(
        C=_PROBE_VARIANCE * max(1, 256 / h.shape[1]), max_iter=_PROBE_ITERATIONS, tol=1e-3
    )
    model = model if len(np.unique(codes[known])) > 1 else DummyClassifier()
    rows = known if known.any() else ~known
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model.fit((h[rows] - mean) / scale, codes[rows])
    return lambda new: model.predict((new - mean) / scale)

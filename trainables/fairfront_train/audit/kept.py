"""What h keeps of its input, row by row."""

import warnings
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from fairfront_train.audit.reconstruction import Rebuilder
from fairfront_train.datasets.dataset import UNKNOWN, Split
from fairfront_train.metrics import Floats
from fairfront_train.nn.tensors import shared_tensor

NEIGHBOURS = 10
_POOL_ROWS = 4096
_PROBE_VARIANCE, _PROBE_ITERATIONS = 0.01, 50
_CPU = torch.device("cpu")


class Kept:
    """Fitted on some train rows and their h."""

    def __init__(self, train: Split, rows: slice, h: Floats) -> None:
        self.rebuilder = Rebuilder(x := train.features[rows], h, train.groups[rows])
        self._mean = shared_tensor(x, _CPU).mean(0, dtype=torch.float64)
        probes = () if train.probes is None else train.probes[rows].T
        self._probes = [_probe(h, codes) for codes in probes]

    def of(self, split: Split, h: Floats) -> Floats:
        """Rows × what `Evidence.kept` holds."""
        x, own = (shared_tensor(values, _CPU) for values in (split.features, h))
        guesses = self.rebuilder.linear(own), self._mean
        errors, spread = ((x - guess).square().sum(1).numpy() for guess in guesses)
        probes = () if split.probes is None else split.probes.T
        hits = (np.where(c == UNKNOWN, np.nan, f(h) == c) for f, c in zip(self._probes, probes, strict=True))
        # Scaled, since resamples are summed in float32.
        scale = spread.mean() or 1
        return np.stack([errors / scale, spread / scale, staying_neighbours(x, own), *hits], 1)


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

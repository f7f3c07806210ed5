"""The trees' estimates as one matrix: P(y | x) for each class, then P(s | x, y) for each class and group.

A label that is a number counts as one class, whose place holds the trees' score.
"""

from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from fairfront_train.datasets.dataset import UNKNOWN, Split

FOLDS = 3
_Matrix = TypeVar("_Matrix", bound=Any)


def split_estimates(estimates: _Matrix, classes: int) -> tuple[_Matrix, _Matrix]:
    """P(y | x) as rows × classes, and P(s | x, y) as rows × classes × groups, of an array or a tensor."""
    groups = estimates.shape[1] // classes - 1
    return estimates[:, :classes], estimates[:, classes:].reshape(len(estimates), classes, groups)


def cell_shares(train: Split, cells: tuple[int, int]) -> NDArray[np.float64]:
    """P(y, s) as classes × groups. Half a row is added to each cell, since estimates are divided by it."""
    known, counts = train.groups != UNKNOWN, np.full(cells, 0.5)
    np.add.at(
        counts,
        (train.labels[known] * (cells[0] > 1), train.groups[known]),
        1 if train.weights is None else train.weights[known],
    )
    return counts / counts.sum()

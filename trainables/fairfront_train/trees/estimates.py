"""The trees' estimates as one matrix: P(y | x) for each class, then P(s | x, y) for each class and group."""

from typing import Any, TypeVar

FOLDS = 3
_Matrix = TypeVar("_Matrix", bound=Any)


def split_estimates(estimates: _Matrix, classes: int) -> tuple[_Matrix, _Matrix]:
    """P(y | x) as rows × classes, and P(s | x, y) as rows × classes × groups, of an array or a tensor."""
    groups = estimates.shape[1] // classes - 1
    return estimates[:, :classes], estimates[:, classes:].reshape(len(estimates), classes, groups)

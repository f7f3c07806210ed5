"""Whether rows repeat, and whether they take so few values, or levels, that counting is the best attack."""

import numpy as np

from fairfront_train.audit.problem import distinct_rows
from fairfront_train.audit.sampling import AttackRows
from fairfront_train.metrics import Floats

_PROBED_COLUMNS = 8
_MOST_LEVELS = 64
_LEAST_FITTED = 25
"""Rows of each group for each level. With fewer, trained attackers can win (benchmarks/counting.py)."""
_LEAST_UNSEEN = 5
"""The same among the rows that cross-fitted attackers learn from."""


def rows_repeat(x: Floats) -> bool:
    """Whether at most half of the rows are distinct."""
    return _levels(x, len(x) // 2) is not None


def has_few_levels(train: AttackRows | None, unseen: AttackRows, *, by_label: bool) -> bool:
    """It depends on sizes alone and not on what the levels reveal, so a study's models are attacked alike.

    With `by_label`, the rows of each label must be enough on their own.
    """
    levels = _levels(unseen.x, _MOST_LEVELS)
    if levels is not None and train is not None:
        levels = _levels(np.vstack([levels, train.x]), _MOST_LEVELS)
    if levels is None:
        return False
    fitted = unseen if train is None else train
    return all(
        _group_size(rows, by_label) >= least * len(levels)
        for rows, least in ((fitted, _LEAST_FITTED), (unseen, _LEAST_UNSEEN))
    )


def _levels(x: Floats, most: int) -> Floats | None:
    """The distinct rows, or None if there are over `most`. A single column usually shows that there are."""
    if any(len(np.unique(column)) > most for column in x.T[:_PROBED_COLUMNS]):
        return None
    first, _ = distinct_rows(x)
    return x[first] if len(first) <= most else None


def _group_size(rows: AttackRows, by_label: bool) -> float:
    """The size that equal groups would need for their counts to have the same mean error as these.

    A person's rows count as one, and uneven weights as fewer rows.
    """
    sizes = []
    for own in [rows.labels == label for label in np.unique(rows.labels)] if by_label else [slice(None)]:
        groups = rows.groups[own]
        first, person = distinct_rows((rows.persons[own] * (groups.max() + 1) + groups)[:, None])
        weights = np.bincount(person, rows.weights[own])
        total, squares = (np.bincount(groups[first], weights**power) for power in (1, 2))
        sizes.append(np.mean(np.sqrt(squares[total > 0]) / total[total > 0]) ** -2)
    return min(sizes)

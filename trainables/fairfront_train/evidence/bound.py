"""An upper bound on the leakage of a model that gives out one of a few levels. docs/audit.md proves it."""

from dataclasses import dataclass

import numpy as np

from fairfront_train.datasets.dataset import UNKNOWN
from fairfront_train.metrics import Codes

_RISK = 0.05


@dataclass(frozen=True)
class Levels:
    codes: Codes
    """Each row's level. Rows share one if all that the model gives out for them is equal."""
    persons: Codes


def leakage_bound(levels: Levels, groups: Codes, group_count: int) -> float:
    """The balanced accuracy that no attacker passes from the level alone, with 95% confidence."""
    known = groups != UNKNOWN
    codes, groups = levels.codes[known], groups[known]
    sizes = np.bincount(groups, minlength=group_count)
    pairs, counts = np.unique(codes * group_count + groups, return_counts=True)
    best = np.zeros(codes.max() + 1)
    np.maximum.at(best, pairs // group_count, counts / sizes[pairs % group_count])
    # McDiarmid's inequality, from how far each person can move the sum.
    reach = np.bincount(np.unique(levels.persons[known], return_inverse=True)[1], 1 / sizes[groups])
    margin = np.sqrt(np.log(1 / _RISK) / 2 * (reach**2).sum())
    # Nothing is known of a group with no rows, so it counts as always recognised.
    absent = np.count_nonzero(sizes == 0)
    return min(1.0, float(best.sum() + margin + absent) / group_count)

"""The best attacker of vectors that take few values."""

import numpy as np

from fairfront_train.audit.problem import AttackProblem, Predictor, distinct_rows, log_shares
from fairfront_train.metrics import Floats

_PROBED_COLUMNS = 8


def rows_repeat(x: Floats) -> bool:
    """Whether at most half of the rows are distinct. A single column usually shows that more are."""
    most = len(x) / 2
    if any(len(np.unique(column)) > most for column in x.T[:_PROBED_COLUMNS]):
        return False
    return len(distinct_rows(x)[0]) <= most


def lookup(task: AttackProblem) -> Predictor:
    """Names the group that weighs most among equal rows. It has no opinion of a row that it never saw."""
    first, cell = distinct_rows(task.x)

    def predict(fit: int, new: Floats) -> Floats:
        distinct, number = distinct_rows(np.vstack([task.x[first], new]))
        weights = task.weights[fit] * np.count_nonzero(task.weights[fit])
        bins = number[cell] * task.group_count + task.groups
        votes = np.bincount(bins, weights, len(distinct) * task.group_count).reshape(len(distinct), -1)
        return log_shares(votes)[number[len(first) :]][None]

    return predict

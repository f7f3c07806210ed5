"""Attackers that count the groups among equal rows. A level is one of the distinct rows."""

import numpy as np
from scipy.spatial.distance import cdist

from fairfront_train.audit.problem import AttackProblem, Predictor, distinct_rows, log_shares
from fairfront_train.audit.views import Views
from fairfront_train.metrics import Codes, Floats

_REACHES = np.array([0.15, 0.35, 0.8, 2.0])
"""The widths of the bells that smooth the counts, in units of the rows' own spread."""


def lookup(task: AttackProblem) -> Predictor:
    """Names the group that weighs most among equal rows. It has no opinion of a row that it never saw."""
    first, level = distinct_rows(task.x)

    def predict(fit: int, new: Floats) -> Floats:
        distinct, number = distinct_rows(np.vstack([task.x[first], new]))
        return log_shares(_votes(task, fit, level, len(distinct)))[number[len(first) :]][None]

    return predict


def smoothed_lookup(task: AttackProblem) -> Predictor:
    """Adds in the counts of nearby levels, which finds a faint trend that `lookup` loses in its noise."""
    first, level = distinct_rows(task.x)
    views = Views(task.x)
    levels = views("raw", task.x[first])

    def predict(fit: int, new: Floats) -> Floats:
        asked, row = distinct_rows(new)
        squares = cdist(views("raw", new[asked]), levels, "sqeuclidean") / levels.shape[1]
        bells = np.exp(-(squares - squares.min(1, keepdims=True)) / (2 * _REACHES[:, None, None] ** 2))
        return log_shares(bells @ _votes(task, fit, level, len(first)))[:, row]

    return predict


def _votes(task: AttackProblem, fit: int, level: Codes, level_count: int) -> Floats:
    """Levels × groups of weight, in rows."""
    weights, bins = (
        task.weights[fit] * np.count_nonzero(task.weights[fit]),
        level * task.group_count + task.groups,
    )
    return np.bincount(bins, weights, level_count * task.group_count).astype(float).reshape(level_count, -1)

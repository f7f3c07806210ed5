"""The gradient-boosted tree attacker. Tests hold its trees equal to LightGBM's and scikit-learn's."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, log_softmax, softmax

from fairfront_train.audit.problem import AttackProblem, Predictor, distinct_rows
from fairfront_train.audit.ranks import Ranks
from fairfront_train.metrics import Codes, Floats

RIDGE = 5.0
_ROWS_PER_LEAF = 300
_LEAST_ROUNDS = 10
_ABSENT = -14.0
"""The score of a group that the fit never saw."""

_Levels = NDArray[np.uint8]


def trees(task: AttackProblem, *, rounds: int, columns: int) -> Predictor:
    """Boosts on the `columns` columns that differ most between groups."""
    fitted = [_fit(task, weights, rounds, columns) for weights in task.weights]
    return lambda fit, new: fitted[fit](fit, new)


def _fit(task: AttackProblem, weights: Floats, rounds: int, most_columns: int) -> Predictor:
    seen = np.flatnonzero(weights)
    present, groups = np.unique(task.groups[seen], return_inverse=True)
    if len(present) < 2:
        return lambda _, new: np.zeros((1, len(new), task.group_count))
    columns = _most_informative(task, weights, most_columns)
    x = task.x[:, columns][seen]
    ranks = Ranks(x)
    bins = ranks.bins(x)
    # Rows of one group in the same bins are boosted as one. A narrow h leaves only a few hundred.
    kept, cell = distinct_rows(np.column_stack([bins, groups.astype(np.uint16).view((np.uint8, 2))]))
    # With more than two groups, each round grows a tree for each.
    rounds = max(_LEAST_ROUNDS, rounds * 3 // max(3, len(present)))
    log_chances = boost(
        bins[kept],
        groups[kept],
        np.bincount(cell, weights[seen] * len(seen)).astype(np.float32),
        rounds=rounds,
        rate=min(0.3, 10 / rounds),
        leaves=int(np.clip(len(seen) // _ROWS_PER_LEAF, 8, 48)),
        # A row stands for all the equal ones, so only its weight can say whether a leaf is large enough.
        least_hessian=float(np.clip(len(seen) // 20, 1, 20)) / (4 * len(present)),
    )

    def predict(_: int, new: Floats) -> Floats:
        scores = np.full((1, len(new), task.group_count), _ABSENT)
        bins = ranks.bins(new[:, columns])
        asked, row = distinct_rows(bins)
        scores[0][:, present] = log_chances(bins[asked]).clip(np.log(1e-6))[row]
        return scores

    return predict


def boost(
    levels: _Levels,
    groups: Codes,
    weights: Floats,
    *,
    rounds: int,
    rate: float,
    leaves: int,
    least_hessian: float,
) -> Callable[[_Levels], Floats]:
    """A function from new rows to the logarithms of their groups' chances. Every group must have a row."""
    from fairfront_train.audit.kernels import boosting
    from fairfront_train.audit.kernels.products import workspace

    priors = np.log(np.bincount(groups, weights))
    # Of two groups, the first keeps a score of zero.
    first = int(len(priors) == 2)
    start, bins = (priors - priors[0]).astype(np.float32)[:, None], _in_blocks(levels, boosting.BLOCK)
    targets, weights = groups == np.arange(first, len(priors))[:, None], weights.astype(np.float32)
    # A softmax has one score too many, which this makes up for.
    curvatures = weights if first else weights * np.float32(len(priors) / (len(priors) - 1))
    histograms = workspace(leaves, len(bins) * boosting.LEVELS + 2, 2 * boosting.BLOCK)
    scores, grown = start[first:].repeat(len(levels), 1), []
    for _ in range(rounds):
        chances = expit(scores) if first else softmax(scores, 0)
        derivatives = zip((chances - targets) * weights, chances * (1 - chances) * curvatures, strict=True)
        for group, pair in enumerate(derivatives):
            tree = boosting.grow(bins, *pair, least_hessian, RIDGE, rate, histograms, scores[group])
            grown.append((first + group, tree))

    def log_chances(new: _Levels) -> Floats:
        bins, scores = _in_blocks(new, boosting.BLOCK), start.repeat(len(new), 1)
        for group, tree in grown:
            boosting.predict(bins, *tree, scores[group])
        return log_softmax(scores.astype(np.float64), 0).T

    return log_chances


def _in_blocks(levels: _Levels, size: int) -> _Levels:
    padded = np.pad(levels, ((0, 0), (0, -levels.shape[1] % size)))
    return np.ascontiguousarray(padded.reshape(len(levels), padded.shape[1] // size, size).swapaxes(0, 1))


def _most_informative(task: AttackProblem, weights: Floats, count: int) -> Codes:
    """The `count` columns whose mean and spread differ most between groups."""
    if task.x.shape[1] <= count:
        return np.arange(task.x.shape[1])
    by_group = task.targets() * weights.astype(np.float32)
    by_group = by_group[by_group.any(1)]
    by_group /= by_group.sum(1, keepdims=True)
    differences = (by_group @ task.x).var(0) + 2 * (by_group @ np.abs(task.x)).var(0)
    return np.sort(np.argsort(-differences, kind="stable")[:count])

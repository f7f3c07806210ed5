"""Finds the columns whose bins tell groups apart. Boosting on all of a wide h would cost too much."""

import numpy as np

from fairfront_train.audit.problem import AttackProblem, Predictor, log_shares
from fairfront_train.audit.ranks import BINS, Ranks
from fairfront_train.audit.sampling import at_most
from fairfront_train.metrics import Codes, Floats

_RESOLUTIONS = (1, 4, 16, 64, BINS)
_LEAST_DEVIATIONS = 4
"""Noise seldom lies so far above its mean."""
_LEAST_ROWS = 8192
_BLOCK_VALUES = 2**17


def most_informative(task: AttackProblem, weights: Floats, count: int) -> Codes:
    """Up to half are columns whose groups differ in some bins, and the rest differ in mean or spread."""
    if task.x.shape[1] <= count:
        return np.arange(task.x.shape[1])
    by_group = task.targets() * weights.astype(np.float32)
    by_group = by_group[by_group.any(1)]
    by_group /= by_group.sum(1, keepdims=True)
    smooth = np.argsort(-(by_group @ task.x).var(0) - 2 * (by_group @ np.abs(task.x)).var(0), kind="stable")
    # Each resolution names its best columns in turn, so that many coarse leaks cannot crowd out a fine one.
    surprises = _surprises(task, weights)
    order = np.argsort(-surprises, axis=0, kind="stable")
    clear = order[np.take_along_axis(surprises, order, 0) > _LEAST_DEVIATIONS]
    first = list(dict.fromkeys(clear.tolist()))[: count // 2]
    return np.sort(list(dict.fromkeys([*first, *smooth.tolist()]))[:count])


def histogram(task: AttackProblem) -> Predictor:
    """Counts the groups in the bins of the column with most fine detail, which small trees miss."""
    columns = [[int(_surprises(task, weights)[:, 1:].sum(1).argmax())] for weights in task.weights]

    def predict(fit: int, new: Floats) -> Floats:
        column, weights = columns[fit], task.weights[fit] * np.count_nonzero(task.weights[fit])
        ranks = Ranks(task.x[:, column])
        fitted, asked = (ranks.bins(x[:, column])[:, 0].astype(np.int64) for x in (task.x, new))
        votes = np.bincount(fitted * task.group_count + task.groups, weights, BINS * task.group_count)
        tables = (votes.reshape(count, -1, task.group_count).sum(1) for count in _RESOLUTIONS[-2:])
        return np.stack([log_shares(table)[asked * len(table) // BINS] for table in tables])

    return predict


def _surprises(task: AttackProblem, weights: Floats) -> Floats:
    """Columns × resolutions: what each finer binning adds to the groups' chi-squared, in deviations."""
    seen = np.flatnonzero(weights)
    rows = seen[at_most(max(_LEAST_ROWS, len(seen) // 4), task.groups[seen], 0)]
    groups, weights, x = np.unique(task.groups[rows], return_inverse=True)[1], weights[rows], task.x[rows]
    # Each group then weighs as much as its effective number of rows, which gives the statistic its scale.
    weights = weights * (np.bincount(groups, weights) / np.bincount(groups, weights**2))[groups]
    sizes, bins = np.bincount(groups, weights), np.ascontiguousarray(Ranks(x).bins(x).T)
    offsets, cells, found = groups * BINS, len(sizes) * BINS, []
    for block in np.array_split(bins, min(len(bins), 1 + len(bins) * cells // _BLOCK_VALUES)):
        counts = np.array([np.bincount(offsets + column, weights, cells) for column in block])
        statistics, freedoms = [], []
        for resolution in _RESOLUTIONS:
            table = counts.reshape(len(block), len(sizes), resolution, -1).sum(3)
            totals = table.sum(1)
            statistics.append(((1 / sizes) @ table**2 / totals.clip(1e-12)).sum(1) * sizes.sum())
            freedoms.append(np.count_nonzero(totals, axis=1) * (len(sizes) - 1))
        gains, added = np.diff(statistics, axis=0), np.diff(freedoms, axis=0)
        found.append((gains - added) / np.sqrt(2 * added.clip(1)))
    return np.hstack(found).T

"""One shallow decision tree. It is cheap enough for every trial, which never has to import scikit-learn."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fairfront_train.audit.problem import AttackProblem, Predictor, extremes, log_shares
from fairfront_train.audit.ranks import BINS
from fairfront_train.metrics import Codes, Floats

_DEPTH = 3
_BLOCK_VALUES = 2**16


@dataclass(frozen=True)
class _Node:
    scores: Floats
    column: int = 0
    threshold: float = 0.0
    children: tuple["_Node", ...] = ()


def shallow_tree(task: AttackProblem) -> Predictor:
    """Greedy Gini splits on every column, with a setting for each depth. Its even bins suit ranks."""
    (low, high), bin_count = extremes(task.x), min(BINS, len(task.x))
    scale = (bin_count - 1) / np.where(high > low, high - low, 1)
    bins = np.ascontiguousarray(np.rint((task.x - low) * scale).astype(np.uint8).T)

    def grow(rows: Codes, weights: Floats, depth: int) -> _Node:
        groups = task.groups[rows]
        votes = np.bincount(groups, weights[rows], task.group_count)
        if depth and np.count_nonzero(votes) > 1:
            column, last = _best_split(bins.take(rows, axis=1), groups, weights[rows], bin_count)
            left = bins[column, rows] <= last
            if left.any() and not left.all():
                values = task.x[rows, column]
                children = tuple(grow(rows[side], weights, depth - 1) for side in (left, ~left))
                return _Node(
                    log_shares(votes), column, (values[left].max() + values[~left].min()) / 2, children
                )
        return _Node(log_shares(votes))

    roots = [grow(np.flatnonzero(own), own * np.count_nonzero(own), _DEPTH) for own in task.weights]

    def predict(fit: int, new: Floats) -> Floats:
        scores = np.empty((1 + _DEPTH, len(new), task.group_count), np.float32)
        waiting = [(roots[fit], np.arange(len(new)), 0)]
        for node, rows, depth in waiting:
            scores[depth:, rows] = node.scores
            if node.children:
                left = new[rows, node.column] <= node.threshold
                waiting += [
                    (node.children[0], rows[left], depth + 1),
                    (node.children[1], rows[~left], depth + 1),
                ]
        return scores[1:]

    return predict


def _best_split(bins: NDArray[np.uint8], groups: Codes, weights: Floats, bin_count: int) -> tuple[int, int]:
    """The column, and the last bin of the left side, from columns × rows of bins."""
    count = int(groups.max()) + 1
    offsets, size = groups * bin_count, count * bin_count
    step, purities = max(1, _BLOCK_VALUES // size), []
    for start in range(0, len(bins), step):
        counts = np.array([np.bincount(offsets + row, weights, size) for row in bins[start : start + step]])
        left = counts.reshape(-1, count, bin_count).cumsum(2)
        sides = (left, left[..., -1:] - left)
        purities.append(np.add(*((side**2).sum(1) / side.sum(1).clip(1e-12) for side in sides)))
    return divmod(int(np.concatenate(purities).argmax()), bin_count)

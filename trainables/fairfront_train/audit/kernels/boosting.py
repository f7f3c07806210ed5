"""One tree of gradient boosting, grown leaf by leaf from histograms, as LightGBM grows it.

`bins` is blocks × rows × `BLOCK` columns. A histogram has a line for each block and level, which holds each
column's sum of gradients beside its sum of hessians, and two lines to spare. Line n of `splits` has the leaf,
the column and the level above which that leaf's rows move to leaf n.
"""

import numpy as np

from fairfront_train.audit.kernels.compiling import (
    Bins,
    IndexMatrix,
    Matrices,
    Matrix,
    Places,
    Slots,
    Vector,
    kernel,
)
from fairfront_train.audit.kernels.lanes import LANES, add_pair, filled, if_positive, load, store

BLOCK, LEVELS = LANES // 2, 256


@kernel
def _count(bins: Bins, rows: Slots, gradients: Vector, hessians: Vector, histogram: Matrix) -> None:
    for line in range(len(histogram)):
        store(histogram, line, 0, filled(0))
    for block in range(len(bins)):
        for place in range(len(rows)):
            row = np.uint32(rows[place])
            gradient, hessian = gradients[row], hessians[row]
            for column in range(BLOCK):
                add_pair(histogram, block * LEVELS + bins[block, row, column], 2 * column, gradient, hessian)


@kernel
def _best_split(histogram: Matrix, least_hessian: float, ridge: float) -> tuple[float, float, int, int]:
    """The leaf's Newton step, and the gain, the column and the level of its best split."""
    spare, step, gain, column, last = histogram[-2:], 0.0, 0.0, 0, 0
    for block in range(len(histogram) // LEVELS):
        # Only the even lanes count. Loading one value further on puts the hessians there.
        gradient = hessian = below = weight = best = levels = filled(0)
        lines = histogram[block * LEVELS :]
        # Each column has its own totals, since their rounding would otherwise look like a gain.
        for level in range(LEVELS):
            gradient, hessian = gradient + load(lines, level, 0), hessian + load(lines, level, 1)
        for level in range(LEVELS - 1):
            below, weight = below + load(lines, level, 0), weight + load(lines, level, 1)
            above, rest = gradient - below, hessian - weight
            found = below * below / (weight + ridge) + above * above / (rest + ridge)
            found = if_positive(weight - least_hessian, if_positive(rest - least_hessian, found, 0), 0)
            best, levels = if_positive(found - best, found, best), if_positive(found - best, level, levels)
        store(spare, 0, 0, gradient / (hessian + ridge))
        step = step if block else -spare[0, 0]
        store(spare, 0, 0, best - gradient * load(spare, 0, 0))
        store(spare, 1, 0, levels)
        for own in range(BLOCK):
            if spare[0, 2 * own] > gain:
                gain, column, last = spare[0, 2 * own], block * BLOCK + own, int(spare[1, 2 * own])
    return step, gain, column, last


@kernel
def _divide(bins: Bins, splits: IndexMatrix, new: int, rows: Slots, spans: Places) -> None:
    """Makes a leaf's span of `rows` into two. The second half of `rows` is to spare."""
    leaf, column, level = splits[new, 0], splits[new, 1], splits[new, 2]
    own, moved = rows[spans[leaf, 0] : spans[leaf, 1]], rows[len(rows) // 2 :]
    levels, stayed, left = bins[column // BLOCK, :, column % BLOCK], np.uint64(0), np.uint64(0)
    # A row is written to both sides, since a branch would be guessed wrong.
    for place in range(len(own)):
        own[stayed] = moved[left] = row = own[place]
        moves = levels[np.uint32(row)] > level
        stayed, left = stayed + np.uint64(not moves), left + np.uint64(moves)
    for place in range(left):
        own[stayed + place] = moved[place]
    spans[new, 1] = spans[leaf, 1]
    spans[new, 0] = spans[leaf, 1] = spans[leaf, 0] + np.int64(stayed)


@kernel
def _root(count: int, leaves: int) -> tuple[Slots, Places]:
    rows, spans = np.empty(2 * count, np.int32), np.zeros((leaves, 2), np.int64)
    for row in range(count):
        rows[row] = row
    spans[0, 1] = count
    return rows, spans


@kernel
def _add(rows: Slots, spans: Places, values: Vector, scores: Vector) -> None:
    for leaf in range(len(spans)):
        for row in rows[spans[leaf, 0] : spans[leaf, 1]]:
            scores[np.uint32(row)] += values[leaf]


@kernel
def grow(
    bins: Bins,
    gradients: Vector,
    hessians: Vector,
    least_hessian: float,
    ridge: float,
    rate: float,
    histograms: Matrices,
    scores: Vector,
) -> tuple[Places, Vector]:
    """The splits and the leaves' values, which are added to `scores`. Each leaf needs a histogram."""
    most = len(histograms)
    rows, spans = _root(len(scores), most)
    splits, choices = np.zeros((most, 3), np.int64), np.zeros((most, 2), np.int64)
    values, gains = np.empty(most, np.float32), np.empty(most, np.float32)
    _count(bins, rows[: len(scores)], gradients, hessians, histograms[0])
    leaf = new = 0
    while True:
        for own in (leaf, new):
            step, gains[own], choices[own, 0], choices[own, 1] = _best_split(
                histograms[own], least_hessian, ridge
            )
            values[own] = rate * step
        leaf, new = 0, new + 1
        for own in range(new):
            leaf = own if gains[own] > gains[leaf] else leaf
        if new == most or gains[leaf] <= 0:
            _add(rows, spans[:new], values, scores)
            return splits[:new], values[:new]
        splits[new, 0], splits[new, 1], splits[new, 2] = leaf, choices[leaf, 0], choices[leaf, 1]
        _divide(bins, splits, new, rows, spans)
        # Only the smaller side is counted. The other's histogram is what remains of the whole.
        small, large = (new, leaf) if 2 * spans[new, 0] > spans[leaf, 0] + spans[new, 1] else (leaf, new)
        whole, counted = histograms[leaf], histograms[new]
        _count(bins, rows[spans[small, 0] : spans[small, 1]], gradients, hessians, counted)
        smaller, larger = histograms[small], histograms[large]
        for line in range(len(whole)):
            part, rest = load(counted, line, 0), load(whole, line, 0) - load(counted, line, 0)
            store(smaller, line, 0, part)
            store(larger, line, 0, rest)


@kernel
def predict(bins: Bins, splits: IndexMatrix, values: Vector, scores: Vector) -> None:
    """Adds the tree's values to the scores."""
    rows, spans = _root(len(scores), len(splits))
    for new in range(1, len(splits)):
        _divide(bins, splits, new, rows, spans)
    _add(rows, spans, values, scores)

"""The exact nearest neighbours of rows with few columns, from a k-d tree whose nodes have sixteen children.

Points are laid out columns × points, and each run of `LANES` of them is a leaf. `lows` and `highs` bound the
leaves, then the runs of leaves, and so on; `starts` says where each of these levels begins.
"""

import numpy as np

from fairfront_train.audit.kernels.compiling import Indexes, Matrix, Rows, Slots, kernel
from fairfront_train.audit.kernels.lanes import (
    LANES,
    filled,
    if_positive,
    last,
    least,
    load,
    lowest_bit,
    multiply_add,
    positives,
    shifted,
    store,
)

NEIGHBOURS = 2 * LANES
FAR = np.float32(3e38)
_SAMPLED = 16


@kernel
def _widest(x: Rows, rows: Slots) -> int:
    """The column in which a sample of these rows spreads furthest."""
    widest, most = 0, 0.0
    for column in range(x.shape[1]):
        low = high = x[rows[0], column]
        for row in rows[:: 1 + len(rows) // _SAMPLED]:
            low, high = min(low, x[row, column]), max(high, x[row, column])
        if high - low > most:
            widest, most = column, high - low
    return widest


@kernel
def _partition(x: Rows, column: int, rows: Slots, count: int) -> None:
    """Brings the rows with the `count` least values to the front, by quickselect."""
    while 0 < count < len(rows):
        pivot, ends = x[rows[len(rows) // 2], column], 0
        # Rows that equal the pivot are gathered only if none is less, and every row is swapped either way.
        for or_equal in (False, True):
            for place in range(len(rows) * (not ends)):
                row = rows[place]
                value = x[np.uint32(row), column]
                rows[place], rows[np.uint64(ends)] = rows[np.uint64(ends)], row
                ends += (value < pivot) | (or_equal & (value == pivot))
        if count > ends:
            rows, count = rows[ends:], count - ends
        elif x[rows[0], column] < pivot:
            rows = rows[:ends]
        else:
            return


@kernel
def arrange(x: Rows, rows: Slots) -> None:
    """Puts near rows side by side. A left half has a power of two of them, so no run straddles a split."""
    half = LANES
    while 2 * half < len(rows):
        half *= 2
    while half >= LANES:
        for first in range(0, len(rows) - half, 2 * half):
            own = rows[first : first + 2 * half]
            _partition(x, _widest(x, own), own, half)
        half //= 2


@kernel
def search(
    points: Matrix, lows: Matrix, highs: Matrix, starts: Indexes, new: Rows, squares: Rows, places: Rows
) -> None:
    """Fills in each new row's least squared distances, in order, and those points' places."""
    top = len(starts) - 1
    gaps, found = np.empty((top + 1, LANES), np.float32), np.empty((1, LANES), np.float32)
    firsts = np.zeros(top + 1, np.int64)
    for row in range(len(new)):
        near = far = filled(FAR)
        near_places = far_places = filled(0)
        level, worst, entered = top, FAR, True
        while level <= top:
            if entered:
                sums = filled(0)
                for column in range(len(points)):
                    below = load(lows, column, starts[level] + firsts[level]) - new[row, column]
                    above = new[row, column] - load(highs, column, starts[level] + firsts[level])
                    gap = if_positive(below, below, if_positive(above, above, 0))
                    sums = multiply_add(gap, gap, sums)
                store(gaps, level, 0, sums)
            # The nearest box that may still hold a neighbour comes next.
            nearest, entered = least(load(gaps, level, 0)), False
            if not nearest < worst:
                level += 1
                continue
            child = lowest_bit(~positives(load(gaps, level, 0) - nearest))
            gaps[level, child], first = FAR, LANES * (firsts[level] + np.int64(child))
            if level:
                level, entered = level - 1, True
                firsts[level] = first
                continue
            sums = filled(0)
            for column in range(len(points)):
                gap = load(points, column, first) - new[row, column]
                sums = multiply_add(gap, gap, sums)
            store(found, 0, 0, sums)
            nearer = positives(worst - sums)
            while nearer:
                own, nearer = lowest_bit(nearer), nearer & (nearer - np.uint64(1))
                square, place = found[0, own], first + np.int64(own)
                # The point goes in before the first that is further, and the rest move up by a lane.
                before, before_places = shifted(near, far), shifted(near_places, far_places)
                far_places = if_positive(
                    before - square, before_places, if_positive(far - square, place, far_places)
                )
                far = if_positive(before - square, before, if_positive(far - square, square, far))
                before, before_places = shifted(0, near), shifted(0, near_places)
                near_places = if_positive(
                    before - square, before_places, if_positive(near - square, place, near_places)
                )
                near = if_positive(before - square, before, if_positive(near - square, square, near))
            worst = last(far)
        store(squares, row, 0, near)
        store(squares, row, LANES, far)
        store(places, row, 0, near_places)
        store(places, row, LANES, far_places)

"""Exact searches for a row's nearest neighbours."""

from collections.abc import Callable

import numpy as np

from fairfront_train.metrics import Codes, Floats

_NEIGHBOURS = 32

Search = Callable[[Floats], tuple[Floats, Codes]]
"""A function from rows to the distances and indexes of their neighbours."""


def search_among(points: Floats, exhaustive: bool) -> Search:
    count = min(_NEIGHBOURS, len(points))
    if exhaustive:
        # scikit-learn takes seconds to import, and most trials never need it.
        from sklearn.neighbors import NearestNeighbors

        return NearestNeighbors(n_neighbors=count, algorithm="brute").fit(points).kneighbors
    if points.shape[1] == 1:
        return _on_a_line(points[:, 0], count)
    return _in_a_tree(points, count)


def _in_a_tree(points: Floats, count: int) -> Search:
    from fairfront_train.audit.kernels import neighbours as tree

    assert count <= tree.NEIGHBOURS
    x, order = _checked(points), np.arange(len(points), dtype=np.int32)
    tree.arrange(x, order)

    def in_runs(values: Floats) -> Floats:
        padding = (0, 0), (0, -values.shape[1] % tree.LANES)
        return np.pad(np.ascontiguousarray(values), padding, constant_values=tree.FAR)

    low = high = columns = x.take(order, axis=0).T
    lows, highs = list[Floats](), list[Floats]()
    while not lows or low.shape[1] > tree.LANES:
        runs = np.arange(0, low.shape[1], tree.LANES)
        low, high = np.minimum.reduceat(low, runs, 1), np.maximum.reduceat(high, runs, 1)
        lows.append(in_runs(low))
        highs.append(in_runs(high))
    starts = np.cumsum([0, *(level.shape[1] for level in lows[:-1])])
    nodes = in_runs(columns), np.hstack(lows), np.hstack(highs), starts

    def search(new: Floats) -> tuple[Floats, Codes]:
        squares, places = np.empty((2, len(new), tree.NEIGHBOURS), np.float32)
        tree.search(*nodes, _checked(new), squares, places)
        return np.sqrt(squares[:, :count]), order.astype(np.int64)[places[:, :count].astype(np.int64)]

    return search


def _checked(x: Floats) -> Floats:
    """A copy for the kernels, which cannot order a NaN."""
    return np.asarray_chkfinite(np.array(x, np.float32, order="C"))


def _on_a_line(points: Floats, count: int) -> Search:
    """There the nearest points are a run of the sorted ones."""
    order = np.argsort(points)
    line = points[order].astype(np.float64)
    turns = (line[:-count] + line[count:]) / 2

    def search(new: Floats) -> tuple[Floats, Codes]:
        places = np.searchsorted(turns, new) + np.arange(count)
        return np.abs(line[places] - new), order[places]

    return search

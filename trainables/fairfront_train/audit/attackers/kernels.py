"""Attackers that judge a row by those near it."""

from collections.abc import Callable
from functools import cache, partial
from math import prod

import numpy as np
from scipy.linalg import solve
from scipy.sparse import csr_array
from scipy.spatial import KDTree

from fairfront_train.audit.problem import AttackProblem, Codes, Floats, Predictor, blocks, distinct_rows

_NEIGHBOURS = 32
_TREE_COLUMNS = 8
_SEARCH_SLACK = 1.0
"""A tree may return neighbours that are this share further off than the true ones."""
_MOST_PRODUCTS = 20_000_000_000
_LANDMARKS = 320

_Search = Callable[[Floats], tuple[Floats, Codes]]
"""A function from rows to the distances and indexes of their neighbours, nearest first."""


def neighbours(task: AttackProblem) -> Predictor:
    """Votes of the nearest rows: one even, and one that the very nearest dominate.

    The second finds what no smooth attacker does: a narrow h still tells repeated inputs apart.
    Where comparing all pairs would cost too much, only the leading columns are searched.
    """
    exhaustive = (
        task.x.shape[1] > _TREE_COLUMNS
        and len(task.x) * len(task.x) * max(task.x.shape[1], 128) <= _MOST_PRODUCTS
    )
    columns = slice(None if exhaustive else _TREE_COLUMNS)
    # Equal rows share a point, so that ties neither slow the search nor drop votes.
    x = np.ascontiguousarray(task.x[:, columns])
    first, point = distinct_rows(x)
    cells, shape = point * task.group_count + task.groups, (len(first), task.group_count)

    @cache
    def fitted(fit: int) -> tuple[Floats, _Search]:
        votes = np.bincount(cells, task.weights[fit] * len(x), prod(shape)).astype(float).reshape(shape)
        seen = votes.any(1)
        return votes[seen], _search(x[first[seen]], exhaustive)

    def predict(fit: int, new: Floats) -> Floats:
        votes, search = fitted(fit)
        distances, nearest = search(new[:, columns])
        relative = distances / distances[:, -1:].clip(1e-12)
        layout = (nearest.ravel(), np.arange(len(new) + 1) * nearest.shape[1])
        says = (np.ones(relative.size), 1 / (relative.ravel() + 0.01))
        tallies = np.stack([csr_array((say, *layout), (len(new), len(votes))) @ votes for say in says])
        return np.log(tallies / tallies.sum(2, keepdims=True) + 0.02)

    return predict


def _search(points: Floats, exhaustive: bool) -> _Search:
    count = min(_NEIGHBOURS, len(points))
    if exhaustive:
        # scikit-learn takes seconds to import, and most trials never need it.
        from sklearn.neighbors import NearestNeighbors

        return NearestNeighbors(n_neighbors=count, algorithm="brute").fit(points).kneighbors
    tree = KDTree(points, leafsize=32, balanced_tree=False)
    return partial(tree.query, k=np.arange(1, count + 1), eps=_SEARCH_SLACK)


def rbf(task: AttackProblem) -> Predictor:
    """Kernel ridge regression on the groups, through Gaussian bumps at randomly chosen rows."""
    landmarks = task.x[task.rng.permutation(len(task.x))[:_LANDMARKS]]
    # Few columns leave room for a finer kernel.
    sharpness = np.float32(max(1, 8 / task.x.shape[1]) / max(2 * task.x.var(0).sum(), 1e-6))

    slopes, offsets = 2 * sharpness * landmarks.T, sharpness * (landmarks**2).sum(1)

    def bumps(x: Floats) -> Floats:
        closeness = np.empty((len(x), len(landmarks)), x.dtype)
        for rows in blocks(*closeness.shape):
            block = np.matmul(x[rows], slopes, out=closeness[rows])
            block -= offsets
            block -= sharpness * (x[rows] ** 2).sum(1, keepdims=True)
            np.exp(block.clip(-20, 0, out=block), out=block)
        return closeness

    features, targets = bumps(task.x), task.targets()
    prior, solutions = bumps(landmarks) + 1e-3 * np.eye(len(landmarks)), []
    for weights in task.weights.astype(np.float32):
        centre, root = weights @ features, np.sqrt(weights)
        scaled = features - centre
        scaled *= root[:, None]
        normal = scaled.T @ scaled + (weights**2).sum() * prior + 1e-6 * np.eye(len(prior))
        heights = solve(normal, (targets * root @ scaled).T, assume_a="sym").astype(np.float32)
        solutions.append((heights, targets @ weights - centre @ heights))
    return lambda fit, new: (bumps(new) @ solutions[fit][0] + solutions[fit][1])[None]

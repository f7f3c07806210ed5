"""Attackers that judge a row by those near it."""

import numpy as np
from scipy.linalg import solve
from scipy.spatial import KDTree
from sklearn.neighbors import NearestNeighbors

from fairfront_train.audit.task import Floats, Predictor, Task

_NEIGHBOURS = 32
_TREE_COLUMNS = 8
_MOST_PRODUCTS = 20_000_000_000
_LANDMARKS = 320


def neighbours(task: Task) -> Predictor:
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
    _, first, point = np.unique(x.view(f"V{x[0].nbytes}").ravel(), return_index=True, return_inverse=True)

    def predict(fit: int, new: Floats) -> Floats:
        votes = np.zeros((len(first), task.group_count), np.float32)
        np.add.at(votes, (point, task.groups), task.weights[fit] * len(x))
        seen = votes.any(1)
        points, votes = x[first[seen]], votes[seen]
        count = min(_NEIGHBOURS, len(points))
        if exhaustive:
            distances, nearest = NearestNeighbors(algorithm="brute").fit(points).kneighbors(new, count)
        else:
            tree = KDTree(points, leafsize=32, balanced_tree=False)
            distances, nearest = tree.query(new[:, columns], k=np.arange(1, count + 1), eps=1.0)
        relative = distances / distances[:, -1:].clip(1e-12)
        tallies = np.zeros((2, len(new), task.group_count))
        for rank in range(count):
            cast = votes[nearest[:, rank]]
            tallies[0] += cast
            tallies[1] += cast / (relative[:, rank, None] + 0.01)
        return np.log(tallies / tallies.sum(2, keepdims=True) + 0.02)

    return predict


def rbf(task: Task) -> Predictor:
    """Kernel ridge regression on the groups, through Gaussian bumps at randomly chosen rows."""
    landmarks = task.x[task.rng.permutation(len(task.x))[:_LANDMARKS]]
    # Few columns leave room for a finer kernel.
    sharpness = np.float32(max(1, 8 / task.x.shape[1]) / max(2 * task.x.var(0).sum(), 1e-6))

    def bumps(x: Floats) -> Floats:
        closeness = x @ (2 * sharpness * landmarks.T)
        closeness -= sharpness * (landmarks**2).sum(1)
        closeness -= sharpness * (x**2).sum(1, keepdims=True)
        return np.exp(closeness.clip(-20, 0, out=closeness), out=closeness)

    features, prior = bumps(task.x), bumps(landmarks) + 1e-3 * np.eye(len(landmarks))
    solutions = []
    for weights in task.weights.astype(np.float32):
        centre, root = weights @ features, np.sqrt(weights)
        scaled = (features - centre) * root[:, None]
        normal = scaled.T @ scaled + (weights**2).sum() * prior + 1e-6 * np.eye(len(prior))
        slopes = solve(normal, (task.targets() * root @ scaled).T, assume_a="sym").astype(np.float32)
        solutions.append((slopes, task.targets() @ weights - centre @ slopes))
    return lambda fit, new: (bumps(new) @ solutions[fit][0] + solutions[fit][1])[None]

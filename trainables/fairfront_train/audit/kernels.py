"""Attackers that judge a row by those near it."""

import numpy as np
from scipy.linalg import solve
from scipy.spatial import KDTree

from fairfront_train.audit.task import Floats, Predictor, Task

_NEIGHBOURS = 32
_TREE_COLUMNS = 8
_LANDMARKS = 384


def neighbours(task: Task) -> Predictor:
    """Votes of the nearest rows in the leading columns: one even, and one that the very nearest dominate.

    The second finds what no smooth attacker does: a narrow h still tells repeated inputs apart.
    """
    # Equal rows share a point, so that ties neither slow the tree nor drop votes.
    leading = np.ascontiguousarray(task.x[:, :_TREE_COLUMNS])
    keys = leading.view(f"V{leading.shape[1] * leading.itemsize}").ravel()
    _, first, point = np.unique(keys, return_index=True, return_inverse=True)
    fitted = []
    for weights in task.weights:
        votes = np.zeros((len(first), task.group_count), np.float32)
        np.add.at(votes, (point, task.groups), weights * np.count_nonzero(weights))
        seen = votes.any(1)
        fitted.append((KDTree(leading[first[seen]], leafsize=32, balanced_tree=False), votes[seen]))

    def predict(fit: int, new: Floats) -> Floats:
        tree, votes = fitted[fit]
        ranks = np.arange(1, min(_NEIGHBOURS, len(votes)) + 1)
        distances, nearest = tree.query(new[:, :_TREE_COLUMNS], k=ranks, eps=1.0)
        relative = distances / distances[:, -1:].clip(1e-12)
        tallies = np.zeros((2, len(new), task.group_count))
        for rank in range(len(ranks)):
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

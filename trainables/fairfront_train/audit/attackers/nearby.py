"""Attackers that judge a row by those near it."""

from functools import cache
from math import prod

import numpy as np
from scipy.linalg import solve
from scipy.sparse import csr_array

from fairfront_train.audit.attackers.nearest import Search, search_among
from fairfront_train.audit.problem import AttackProblem, Predictor, distinct_rows
from fairfront_train.metrics import Floats

_TREE_COLUMNS = 8
_MOST_PRODUCTS = 20_000_000_000
_LANDMARKS = 320
_BLOCK_ROWS = 1024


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
    bins, shape = point * task.group_count + task.groups, (len(first), task.group_count)

    @cache
    def fitted(fit: int) -> tuple[Floats, Search]:
        votes = np.bincount(bins, task.weights[fit] * len(x), prod(shape)).astype(float).reshape(shape)
        seen = votes.any(1)
        return votes[seen], search_among(x[first[seen]], exhaustive)

    def predict(fit: int, new: Floats) -> Floats:
        votes, search = fitted(fit)
        asked, row = distinct_rows(new[:, columns])
        distances, nearest = search(new[asked, columns])
        relative = distances / distances.max(1, keepdims=True).clip(1e-12)
        layout = (nearest.ravel(), np.arange(len(asked) + 1) * nearest.shape[1])
        says = (np.ones(relative.size), 1 / (relative.ravel() + 0.01))
        tallies = np.stack([csr_array((say, *layout), (len(asked), len(votes))) @ votes for say in says])
        return np.log(tallies / tallies.sum(2, keepdims=True) + 0.02)[:, row]

    return predict


def rbf(task: AttackProblem) -> Predictor:
    """Kernel ridge regression on the groups, through Gaussian bumps at randomly chosen rows."""
    landmarks = task.x[task.rng.permutation(len(task.x))[:_LANDMARKS]]
    # Few columns leave room for a finer kernel.
    sharpness = np.float32(max(1, 8 / task.x.shape[1]) / max(2 * task.x.var(0).sum(), 1e-6))

    slopes, offsets = 2 * sharpness * landmarks.T, sharpness * (landmarks**2).sum(1)

    def bumps(x: Floats) -> Floats:
        closeness = x @ slopes
        closeness -= offsets
        closeness -= sharpness * (x**2).sum(1, keepdims=True)
        return np.exp(closeness.clip(-20, 0, out=closeness), out=closeness)

    # Equal rows count as one, and the bumps of only a block of rows exist at a time.
    places, point = distinct_rows(task.x)
    fits, size, targets = len(task.weights), len(landmarks), task.targets()
    masses = np.array([[np.bincount(point, own * group) for group in targets] for own in task.weights], "f")
    prior = bumps(landmarks)
    # Sums about a point near the mean keep their digits in float32.
    origin, normals, sums = prior.mean(0), np.zeros((fits, size, size)), np.zeros((fits, len(targets), size))
    for rows in (slice(first, first + _BLOCK_ROWS) for first in range(0, len(places), _BLOCK_ROWS)):
        features = bumps(task.x[places[rows]])
        features -= origin
        for fit, mass in enumerate(masses[..., rows]):
            scaled = features * np.sqrt(mass.sum(0))[:, None]
            normals[fit] += scaled.T @ scaled
            sums[fit] += mass @ features

    solutions = []
    for weights, normal, own in zip(task.weights, normals, sums, strict=True):
        centre, shares = own.sum(0), targets @ weights
        ridge = (weights**2).sum() * (prior + 1e-3 * np.eye(size)) + 1e-6 * np.eye(size)
        covariances = own.T - np.outer(centre, shares)
        heights = solve(normal - np.outer(centre, centre) + ridge, covariances, assume_a="sym")
        solutions.append((heights.astype(np.float32), shares - (origin + centre) @ heights))

    def predict(fit: int, new: Floats) -> Floats:
        heights, intercepts = solutions[fit]
        parts = np.array_split(new, 1 + len(new) // _BLOCK_ROWS)
        return np.concatenate([bumps(part) @ heights + intercepts for part in parts])[None]

    return predict

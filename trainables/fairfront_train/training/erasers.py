"""Erasers: affine maps, fitted after training, that take the attribute out of h."""

import warnings
from itertools import cycle

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from fairfront_train.models.normalization import Affine
from fairfront_train.training.batches import adversary_weights
from fairfront_train.training.losses import weighted_cross_entropy

_RELATIVE_FLOOR = 1e-13
"""A variance this far below the largest is float32 rounding."""
_LEAST_CORRELATION = 1e-7
_LEAST_DIRECTION = 1e-6
_NEAR_CHANCE = 0.005
_HEAD_ITERATIONS = 100


def fit_leace(h: Tensor, groups: Tensor, weights: Tensor) -> Affine:
    """The least change to h after which all groups have one weighted mean (Belrose et al. 2023)."""
    h, shares = h.double(), (weights.double() / weights.double().sum())[:, None]
    mean = (shares * h).sum(0)
    centred = h - mean
    variances, directions = torch.linalg.eigh(centred.T @ (shares * centred))
    real = variances > _RELATIVE_FLOOR * variances[-1].clamp_min(0)
    directions, deviations = directions[:, real], variances[real].sqrt()
    whiten, unwhiten = directions / deviations, (directions * deviations).T

    cross_covariance = (centred @ whiten).T @ (shares * functional.one_hot(groups))
    basis, strengths, _ = torch.linalg.svd(cross_covariance, full_matrices=False)
    basis = basis[:, strengths > _LEAST_CORRELATION]
    matrix = torch.eye(h.shape[1], dtype=h.dtype, device=h.device) - whiten @ basis @ basis.T @ unwhiten
    return Affine(matrix, mean - mean @ matrix)


def fit_inlp(
    h: Tensor, groups: Tensor, weights: Tensor, iterations: int, strata: Tensor | None = None
) -> Affine:
    """Projects out the directions of one linear SVM after another (Ravfogel et al. 2020).

    With `strata`, each SVM is fitted on the rows of one stratum, and the strata take turns.
    """
    # Only this eraser needs scikit-learn, whose import takes a second.
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.svm import LinearSVC

    samples = _samples(groups, weights, torch.zeros_like(groups) if strata is None else strata)
    # The rows are kept in a basis of what is left, so that no removed direction can come back.
    x, basis = h.double().cpu(), torch.eye(h.shape[1], dtype=torch.float64)
    removed = at_chance = 0
    for rows, targets, shares in cycle(samples):
        if removed == iterations or at_chance == len(samples) or not basis.shape[1]:
            break
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            classifier = LinearSVC(dual=False).fit(x.numpy()[rows], targets, shares)
        if classifier.score(x.numpy()[rows], targets, shares) < 1 / len(classifier.classes_) + _NEAR_CHANCE:
            at_chance += 1
            continue
        _, strengths, directions = torch.linalg.svd(torch.from_numpy(classifier.coef_))
        null_space = directions[int((strengths > _LEAST_DIRECTION * strengths[0]).sum()) :].T
        x, basis, removed, at_chance = x @ null_space, basis @ null_space, removed + 1, 0
    return Affine((basis @ basis.T).to(h.device), h.new_zeros(h.shape[1], dtype=torch.float64))


def _samples(
    groups: Tensor, weights: Tensor, strata: Tensor
) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """The rows, groups and weights of each stratum that has several groups, which then count equally."""
    samples = []
    for stratum in strata.unique():
        rows = torch.nonzero((strata == stratum) & (weights > 0))[:, 0]
        targets = groups[rows].cpu().numpy()
        if len(np.unique(targets)) > 1:
            samples.append(
                (rows.cpu().numpy(), targets, adversary_weights(targets, weights[rows].cpu().numpy()))
            )
    return samples


def refit_head(head: nn.Module, h: Tensor, labels: Tensor, weights: Tensor) -> None:
    """Fits the head on the erased h, since the trained one leans on what was erased."""
    optimizer = torch.optim.LBFGS(head.parameters(), max_iter=_HEAD_ITERATIONS, line_search_fn="strong_wolfe")
    matrices = [parameter for parameter in head.parameters() if parameter.ndim > 1]

    def loss() -> Tensor:
        optimizer.zero_grad()
        value = weighted_cross_entropy(head(h).T[None], labels, weights)
        # A unit Gaussian prior keeps the weights finite where the training rows are separable.
        value = value + sum(matrix.square().sum() for matrix in matrices) / (2 * len(h))
        value.backward()
        return value

    optimizer.step(loss)

"""Erasers: affine maps, fitted after training, that take the attribute out of h."""

import warnings

import torch
from torch import Tensor, nn
from torch.nn import functional

from fairfront_train.losses import weighted_cross_entropy
from fairfront_train.normalization import Affine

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


def fit_inlp(h: Tensor, groups: Tensor, weights: Tensor, iterations: int) -> Affine:
    """Projects out the directions of one linear SVM after another (Ravfogel et al. 2020)."""
    # Only this eraser needs scikit-learn, whose import takes a second.
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.svm import LinearSVC

    known = weights > 0
    x, targets, shares = h[known].double().cpu(), groups[known].cpu().numpy(), weights[known].cpu().numpy()
    chance = 1 / len(set(targets))
    # The rows are kept in a basis of what is left, so that no removed direction can come back.
    basis = torch.eye(h.shape[1], dtype=torch.float64)
    for _ in range(iterations):
        if not basis.shape[1]:
            break
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            classifier = LinearSVC(dual=False).fit(x.numpy(), targets, shares)
        if classifier.score(x.numpy(), targets, shares) < chance + _NEAR_CHANCE:
            break
        _, strengths, directions = torch.linalg.svd(torch.from_numpy(classifier.coef_))
        null_space = directions[int((strengths > _LEAST_DIRECTION * strengths[0]).sum()) :].T
        x, basis = x @ null_space, basis @ null_space
    return Affine((basis @ basis.T).to(h.device), h.new_zeros(h.shape[1], dtype=torch.float64))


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

"""Erasers: affine maps, fitted after training, that take the attribute out of h."""

import torch
from torch import Tensor
from torch.nn import functional

from fairfront_train.normalization import Affine

_RELATIVE_FLOOR = 1e-13
"""A variance this far below the largest is float32 rounding."""
_LEAST_CORRELATION = 1e-7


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

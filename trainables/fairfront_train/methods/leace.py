"""Least-squares concept erasure (LEACE; Belrose et al. 2023)."""

from __future__ import annotations

from typing import TYPE_CHECKING

from fairfront_train.methods.base import Context, Eraser, register

if TYPE_CHECKING:
    from torch import Tensor

    from fairfront_train.nn.fitted import Fitted

_RELATIVE_FLOOR = 1e-13
"""A variance this far below the largest is only float32 rounding error."""
_LEAST_CORRELATION = 1e-7


@register
class Leace(Eraser):
    """Makes the least change to h after which all groups have the same weighted mean."""

    name, title = "leace", "LEACE"

    def fit(self, h: Tensor, labels: Tensor, groups: Tensor, context: Context) -> Fitted:
        import torch

        from fairfront_train.nn.fitted import Affine

        weights = context.weights.double()
        h, shares = h.double(), (weights / weights.sum())[:, None]
        mean = (shares * h).sum(0)
        centred = h - mean
        variances, directions = torch.linalg.eigh(centred.T @ (shares * centred))
        real = variances > _RELATIVE_FLOOR * variances[-1].clamp_min(0)
        directions, deviations = directions[:, real], variances[real].sqrt()
        whiten, unwhiten = directions / deviations, (directions * deviations).T

        cross_covariance = (centred @ whiten).T @ (shares * torch.nn.functional.one_hot(groups.clamp_min(0)))
        basis, strengths, _ = torch.linalg.svd(cross_covariance, full_matrices=False)
        basis = basis[:, strengths > _LEAST_CORRELATION]
        matrix = torch.eye(h.shape[1], dtype=h.dtype, device=h.device) - whiten @ basis @ basis.T @ unwhiten
        return Affine.of(matrix, mean - mean @ matrix)

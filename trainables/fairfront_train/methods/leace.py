"""Least-squares concept erasure (LEACE; Belrose et al. 2023)."""

from __future__ import annotations

from typing import TYPE_CHECKING

from fairfront_train.methods.base import Context, Eraser, register
from fairfront_train.methods.fields import borrowed

if TYPE_CHECKING:
    from torch import Tensor

    from fairfront_train.nn.fitted import Fitted

_LEAST_CORRELATION = 1e-7


@register
class Leace(Eraser):
    """Makes the least change to h after which all groups have the same weighted mean."""

    name, title = "leace", "LEACE"

    rank: int = borrowed(0)

    def fit(self, h: Tensor, labels: Tensor, groups: Tensor, context: Context) -> Fitted:
        import torch

        from fairfront_train.nn.fitted import Affine
        from fairfront_train.nn.regression import RELATIVE_FLOOR, principal_components

        weights = context.weights.double()
        projection = torch.eye(h.shape[1], dtype=torch.float64, device=h.device)
        if self.rank:
            projection = (leading := principal_components(h, self.rank)[2]) @ leading.T
        h, shares = h.double(), (weights / weights.sum())[:, None]
        mean = (shares * h).sum(0)
        centred = (h - mean) @ projection if self.rank else h - mean
        variances, directions = torch.linalg.eigh(centred.T @ (shares * centred))
        real = variances > RELATIVE_FLOOR * variances[-1].clamp_min(0)
        directions, deviations = directions[:, real], variances[real].sqrt()
        whiten, unwhiten = directions / deviations, (directions * deviations).T

        cross_covariance = (centred @ whiten).T @ (shares * torch.nn.functional.one_hot(groups.clamp_min(0)))
        basis, strengths, _ = torch.linalg.svd(cross_covariance, full_matrices=False)
        basis = basis[:, strengths > _LEAST_CORRELATION]
        matrix = projection - whiten @ basis @ basis.T @ unwhiten
        return Affine.of(matrix, mean - mean @ matrix)

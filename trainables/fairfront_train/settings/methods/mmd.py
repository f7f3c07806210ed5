"""The maximum mean discrepancy (MMD) between the groups' distributions of h."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from fairfront_train.settings.fields import number
from fairfront_train.settings.methods.base import Context, Penalty, register

if TYPE_CHECKING:
    from torch import Tensor, device

_FREQUENCIES = 64
_BANDWIDTHS = (0.25, 2.0)
_LEAST_MASS = 1e-6


@register
class Mmd(Penalty):
    """Estimates the MMD from random Fourier features, which are drawn afresh for each batch."""

    name, title = "mmd", "MMD"

    lambda_mmd: float = number(0.0, 0, 1e6)
    """The weight of a kernel penalty on the distance between the groups' distributions of h."""

    def loss(self, h: Tensor, logits: Tensor, labels: Tensor, groups: Tensor, context: Context) -> Tensor:
        import torch

        strata, cells = 1, groups
        if context.within_label:
            strata, cells = context.class_count, labels * context.group_count + groups
        members = cells == torch.arange(strata * context.group_count, device=h.device)[:, None]
        cell_weights = (members * context.weights).view(strata, context.group_count, -1)
        return mmd_loss(h, cell_weights, draw_frequencies(h.shape[1], h.device))


def draw_frequencies(width: int, device: device) -> Tensor:
    """Random Fourier frequencies for a mixture of Gaussian kernels, scaled for an h of unit variance."""
    import torch

    low, high = (math.log2(bandwidth * math.sqrt(width)) for bandwidth in _BANDWIDTHS)
    bandwidths = torch.logspace(low, high, _FREQUENCIES, base=2, device=device)
    return torch.randn(width, _FREQUENCIES, device=device) / bandwidths


def mmd_loss(h: Tensor, cell_weights: Tensor, frequencies: Tensor) -> Tensor:
    """The mean squared kernel distance from each group's h to that of all groups in the same stratum.

    `cell_weights` is strata × groups × rows: a row's weight in its own cell, and 0 in the others.
    """
    import torch

    phases = h @ frequencies
    sums = torch.cat([cell_weights @ phases.cos(), cell_weights @ phases.sin()], 2)
    mass = cell_weights.sum(2, keepdim=True)
    stratum_means = sums.sum(1, keepdim=True) / mass.sum(1, keepdim=True).clamp_min(_LEAST_MASS)
    distances = (sums / mass.clamp_min(_LEAST_MASS) - stratum_means).square()
    return (mass * distances).sum() / (len(h) * frequencies.shape[1])

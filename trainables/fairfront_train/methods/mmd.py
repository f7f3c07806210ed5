"""The maximum mean discrepancy (MMD) between the groups' distributions of h."""

from __future__ import annotations

import math
from functools import cache
from typing import TYPE_CHECKING, Any

from fairfront_train.methods.base import PackContext, Penalty, register
from fairfront_train.methods.fields import number

if TYPE_CHECKING:
    from torch import Tensor

_FREQUENCIES = 64
_BANDWIDTHS = (0.25, 2.0)
_LEAST_MASS = 1e-6


@register
class Mmd(Penalty):
    """Estimates the MMD from random Fourier features, which are drawn afresh for each batch."""

    name, title = "mmd", "MMD"
    packs = True

    lambda_mmd: float = number(0.0, 0, 1e6)
    """The weight of a kernel penalty on the distance between the groups' distributions of h."""

    def pack_loss(self, h: Tensor, context: PackContext) -> Tensor:
        members, _, rows = h.shape
        cell_weights = h.new_zeros(members, context.strata * context.group_count, rows)
        cell_weights.scatter_(1, context.cells[:, None], context.weights[:, None])
        drawn = frequencies(context.normal(_FREQUENCIES).mT, context.widths)
        return mmd_loss(h, cell_weights, drawn, context.strata)


def frequencies(normals: Tensor, widths: Tensor) -> Tensor:
    """Random Fourier frequencies for a mixture of Gaussian kernels, scaled for an h of unit variance."""
    import torch

    low, high = map(math.log2, _BANDWIDTHS)
    bandwidths = torch.logspace(low, high, normals.shape[1], base=2, device=normals.device)
    return normals / (widths.sqrt() * bandwidths[:, None])


def mmd_loss(h: Tensor, cell_weights: Tensor, frequencies: Tensor, strata: int) -> Tensor:
    """For each member, the mean squared kernel distance from each group's h to that of its whole stratum.

    `cell_weights` is members × cells × rows: a row's weight in its own cell, and 0 in the others.
    """
    import torch

    weights = cell_weights.unflatten(1, (strata, -1))
    mass = weights.sum(3, keepdim=True)
    whole = weights.sum(2, keepdim=True) / mass.sum(2, keepdim=True).clamp_min(_LEAST_MASS)
    # Each cell's mean less its stratum's, as weights of the rows. They need no gradient, which saves steps.
    contrasts = (weights / mass.clamp_min(_LEAST_MASS) - whole) * mass.sqrt()
    # On few rows the distance is too large by chance, and h could lower that by collapsing. This cancels it.
    chance = whole * contrasts.square().sum((2, 3), keepdim=True).sqrt()
    distances = _fourier_sums().apply(frequencies.bmm(h), torch.cat([contrasts, chance], 2).flatten(1, 2))
    return (
        distances.square().sum((1, 2)) / frequencies.shape[1] - contrasts.square().sum((1, 2, 3))
    ) / h.shape[2]


@cache
def _fourier_sums() -> Any:
    import torch

    class FourierSums(torch.autograd.Function):
        """Each cell's sums of cosines and sines. Autograd would compute both again, at twice the cost."""

        @staticmethod
        def forward(ctx: Any, phases: Tensor, cell_weights: Tensor) -> Tensor:
            cosines, sines = phases.cos(), phases.sin()
            ctx.save_for_backward(cosines, sines, cell_weights)
            return torch.cat([cell_weights.bmm(cosines.mT), cell_weights.bmm(sines.mT)], 2)

        @staticmethod
        def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
            cosines, sines, cell_weights = ctx.saved_tensors
            by_cosine, by_sine = (half.mT.bmm(cell_weights) for half in gradient.chunk(2, 2))
            return by_sine.mul_(cosines).addcmul_(by_cosine, sines, value=-1), None

    return FourierSums

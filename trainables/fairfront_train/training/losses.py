"""The losses of one batch. None reads a value back from the device."""

import math
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from fairfront_train.settings import DifferenceForm

_NORM_FLOOR = 1e-6
_FREQUENCIES = 64
_BANDWIDTHS = (0.25, 2.0)


def weighted_cross_entropy(logits: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
    """The mean over models and rows, for logits laid out models × classes × rows."""
    models, _, rows = logits.shape
    picked = functional.log_softmax(logits.float(), 1).gather(1, targets.expand(models, 1, rows))
    return (picked * weights).sum() / (-models * rows)


def difference_loss(hidden: Tensor, form: DifferenceForm) -> Tensor:
    """How alike the adversaries' hidden layers (k × units × rows) are, summed over ordered pairs.

    With Hᵢ as rows × units, `printed` is Σ‖HᵢᵀHⱼ‖², and `normalized` is Σ mean((NᵢNⱼᵀ)²), where Nᵢ is Hᵢ with
    rows of unit length.
    """
    if form == "printed":
        # A Gram matrix of rows × rows for each adversary, or one of all the units: whichever is smaller.
        k, units, rows = hidden.shape
        if rows <= k * units:
            return _CrossGram.apply(hidden.mT, False)
        stacked = hidden.flatten(0, 1)
        blocks = (stacked @ stacked.T).float().view(k, units, k, units).square().sum((1, 3))
        return 2 * blocks.triu(1).sum()
    return _CrossGram.apply(hidden, True) / hidden.shape[2] ** 2


class _CrossGram(torch.autograd.Function):
    """Σ over i ≠ j of ⟨Gᵢ, Gⱼ⟩, where Gᵢ = AᵢAᵢᵀ. By symmetry its gradient is one product, not two.

    With `unit_columns`, each column of Aᵢ is first divided by its length, which counts as a constant.
    """

    @staticmethod
    def forward(ctx: Any, stack: Tensor, unit_columns: bool) -> Tensor:
        scales = None
        if unit_columns:
            squares = stack.square()
            scales = squares.sum(1, keepdim=True).sqrt_().add_(_NORM_FLOOR).reciprocal_()
            stack = torch.mul(stack, scales, out=squares)
        grams = torch.bmm(stack, stack.mT).float()
        others = grams.sum(0) - grams
        ctx.save_for_backward(stack, others, scales)
        return torch.dot(grams.flatten(), others.flatten())

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        stack, others, scales = ctx.saved_tensors
        product = torch.bmm((others * (4 * gradient)).to(stack.dtype), stack)
        return product if scales is None else product.mul_(scales), None


def draw_frequencies(width: int, generator: torch.Generator, device: torch.device) -> Tensor:
    """Random Fourier frequencies for a mixture of Gaussian kernels, scaled for an h of unit variance."""
    low, high = (math.log2(bandwidth * math.sqrt(width)) for bandwidth in _BANDWIDTHS)
    bandwidths = torch.logspace(low, high, _FREQUENCIES, base=2, device=device)
    return torch.randn(width, _FREQUENCIES, generator=generator, device=device) / bandwidths


def mmd_loss(h: Tensor, cell_weights: Tensor, frequencies: Tensor) -> Tensor:
    """The mean squared kernel distance from each group's h to that of all groups in the same stratum.

    `cell_weights` is strata × groups × rows: a row's weight in its own cell, and 0 in the others.
    """
    phases = h @ frequencies
    sums = torch.cat([cell_weights @ phases.cos(), cell_weights @ phases.sin()], 2)
    mass = cell_weights.sum(2, keepdim=True)
    stratum_means = sums.sum(1, keepdim=True) / mass.sum(1, keepdim=True).clamp_min(_NORM_FLOOR)
    distances = (sums / mass.clamp_min(_NORM_FLOOR) - stratum_means).square()
    return (mass * distances).sum() / (len(h) * frequencies.shape[1])

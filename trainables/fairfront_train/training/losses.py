"""The task's and the adversaries' losses. None of them makes the host wait for the device."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from fairfront_train.settings import DifferenceForm

_NORM_FLOOR = 1e-6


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
    benchmarks/kernels.py measures this beside plain autograd.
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

"""The task's and the adversaries' losses. None of them makes the host wait for the device."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from fairfront_train.settings import DifferenceForm

Losses = dict[str, Tensor]
"""A value for each member. `adversary_loss` has one for each adversary."""
Terms = list[tuple[Tensor, Tensor]]
"""Losses with their weights."""

NORM_FLOOR = 1e-6


def gradients_of(terms: Terms, parameters: list[Tensor], keep_graph: bool = False) -> list[Any]:
    """Those of the weighted sum. They ignore its value, so a member that diverges harms no other."""
    losses, weights = zip(*(term for term in terms if term[0].requires_grad), strict=True)
    # Given the weights as `grad_outputs`, torch would import SymPy, which takes a worker a second.
    total = torch.cat(losses).float() @ torch.cat(weights)
    return list(torch.autograd.grad(total, parameters, retain_graph=keep_graph, allow_unused=True))


def weighted_cross_entropy(logits: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
    """The mean over models and rows, for logits laid out models × classes × rows."""
    models, _, rows = logits.shape
    picked = functional.log_softmax(logits.float(), 1).gather(1, targets.expand(models, 1, rows))
    return (picked * weights).sum() / (-models * rows)


def weighted_targets(targets: Tensor, weights: Tensor, classes: int) -> Tensor:
    """From models × rows to models × classes × rows: what `stacked_cross_entropy` multiplies by."""
    models, rows = targets.shape
    return weights.new_zeros(models, classes, rows).scatter_(1, targets[:, None], weights[:, None] / -rows)


def stacked_cross_entropy(logits: Tensor, targets: Tensor) -> Tensor:
    """Each model's weighted mean over its rows."""
    return (functional.log_softmax(logits.float(), 1) * targets).sum((1, 2))


def difference_loss(hidden: Tensor, form: DifferenceForm, owners: Tensor, members: int) -> Tensor:
    """For each member, how alike its adversaries' hidden layers are, summed over ordered pairs.

    `hidden` is adversaries × units × rows, and `owners` gives each adversary's member. With Hᵢ as
    rows × units, `printed` is Σ‖HᵢᵀHⱼ‖², and `normalized` is Σ mean((NᵢNⱼᵀ)²), where Nᵢ is Hᵢ with rows of
    unit length.
    """
    if form == "printed":
        # A Gram matrix of rows × rows for each adversary, or one of all the units: whichever is smaller.
        k, units, rows = hidden.shape
        if rows <= k * units or members > 1:
            return _CrossGram.apply(hidden.mT, False, owners, members)
        stacked = hidden.flatten(0, 1)
        blocks = (stacked @ stacked.T).float().view(k, units, k, units).square().sum((1, 3))
        return 2 * blocks.triu(1).sum()[None]
    return _CrossGram.apply(hidden, True, owners, members) / hidden.shape[2] ** 2


class _CrossGram(torch.autograd.Function):
    """Σ over a member's i ≠ j of ⟨Gᵢ, Gⱼ⟩, where Gᵢ = AᵢAᵢᵀ. By symmetry its gradient is one product.

    With `unit_columns`, each column of Aᵢ is first divided by its length, which counts as a constant.
    benchmarks/handwritten.py measures this beside plain autograd.
    """

    @staticmethod
    def forward(ctx: Any, stack: Tensor, unit_columns: bool, owners: Tensor, members: int) -> Tensor:
        scales = None
        if unit_columns:
            squares = stack.square()
            scales = squares.sum(1, keepdim=True).sqrt_().add_(NORM_FLOOR).reciprocal_()
            stack = torch.mul(stack, scales, out=squares)
        grams = torch.bmm(stack, stack.mT).float()
        totals = grams.new_zeros(members, *grams.shape[1:]).index_add_(0, owners, grams)
        others = totals.index_select(0, owners).sub_(grams)
        ctx.save_for_backward(stack, others, scales, owners)
        return grams.new_zeros(members).index_add_(0, owners, grams.mul_(others).sum((1, 2)))

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None, None]:
        stack, others, scales, owners = ctx.saved_tensors
        weights = (4 * gradient).index_select(0, owners)[:, None, None]
        product = torch.bmm((others * weights).to(stack.dtype), stack)
        return product if scales is None else product.mul_(scales), None, None, None

"""The Hilbert-Schmidt independence criterion (HSIC; Gretton et al. 2005) between h and the group."""

from __future__ import annotations

from typing import TYPE_CHECKING

from fairfront_train.methods.base import Context, Penalty, register
from fairfront_train.methods.fields import number

if TYPE_CHECKING:
    from torch import Tensor

_LEAST_VARIANCE = 1e-12


@register
class Hsic(Penalty):
    """The biased estimate tr(KHLH) / n², with a Gaussian kernel on h and equality as the groups' kernel.

    The kernel's variance is the batch's own, so the encoder gains nothing by shrinking h.
    """

    name, title = "hsic", "HSIC"

    lambda_hsic: float = number(0.0, 0, 1e6)
    """The weight of a kernel penalty on the dependence between h and the group."""

    def loss(self, h: Tensor, logits: Tensor, labels: Tensor, groups: Tensor, context: Context) -> Tensor:
        import torch

        strata = context.strata(labels, groups).to(h.dtype)
        weights = context.weights[:, None] * strata
        mass = weights.sum(0)
        within = weights / mass.clamp_min(_LEAST_VARIANCE)

        def mean(values: Tensor) -> Tensor:
            """That of each row's stratum."""
            return strata @ (within.T @ values)

        centred = h - mean(h)
        squares = centred.square().sum(1, keepdim=True)
        distances = (squares + squares.T - 2 * centred @ centred.T).clamp_min(0) * (
            alike := strata @ strata.T
        )
        kernel = (distances / (-2 * mean(squares).clamp_min(_LEAST_VARIANCE))).exp() * alike
        members = (groups[:, None] == torch.arange(context.group_count, device=h.device)).to(h.dtype)
        contrasts = within.sum(1, keepdim=True) * (members - mean(members))
        return (
            (strata @ mass)
            @ (contrasts * (kernel @ contrasts)).sum(1)
            / mass.sum().clamp_min(_LEAST_VARIANCE)
        )

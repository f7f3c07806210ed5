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
        from torch.nn import functional

        total = h.new_zeros(())
        for rows, share in context.strata(labels, groups):
            weights = (context.weights[rows] / context.weights[rows].sum())[:, None]
            centred = h[rows] - (weights * h[rows]).sum(0)
            squares = centred.square().sum(1, keepdim=True)
            distances = squares + squares.T - 2 * centred @ centred.T
            kernel = (distances / (-2 * (weights * squares).sum().clamp_min(_LEAST_VARIANCE))).exp()
            members = functional.one_hot(groups[rows], context.group_count).to(h.dtype)
            contrasts = weights * (members - (weights * members).sum(0))
            total = total + share * (contrasts * (kernel @ contrasts)).sum()
        return total

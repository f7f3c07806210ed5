"""The difference between the groups' losses within each class (Shen et al. 2022)."""

from __future__ import annotations

from typing import TYPE_CHECKING

from fairfront_train.methods.base import Context, Penalty, register
from fairfront_train.methods.fields import number

if TYPE_CHECKING:
    from torch import Tensor

_LEAST_MASS = 1e-12


@register
class GroupDifference(Penalty):
    """Σ |L(y, g) − L(y)| over the cells in the batch, where L is the mean cross-entropy."""

    name, title = "group_difference", "group difference"

    lambda_group_difference: float = number(0.0, 0, 1e6)
    """The weight of a penalty on the differences between the groups' losses within each class."""

    def loss(self, h: Tensor, logits: Tensor, labels: Tensor, groups: Tensor, context: Context) -> Tensor:
        from torch.nn import functional

        classes = functional.one_hot(labels, context.class_count).T * context.weights
        members = functional.one_hot(groups.clamp_min(0), context.group_count).to(classes.dtype)
        mass = classes @ members
        sums = (classes * functional.cross_entropy(logits, labels, reduction="none")) @ members
        class_means = sums.sum(1, keepdim=True) / mass.sum(1, keepdim=True).clamp_min(_LEAST_MASS)
        return ((sums / mass.clamp_min(_LEAST_MASS) - class_means).abs() * (mass > 0)).sum()

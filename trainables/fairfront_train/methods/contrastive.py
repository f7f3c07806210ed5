"""Fair contrastive learning (Shen et al. 2021)."""

from __future__ import annotations

from typing import TYPE_CHECKING

from fairfront_train.methods.base import Context, Penalty, register
from fairfront_train.methods.fields import number

if TYPE_CHECKING:
    from torch import Tensor


@register
class Contrastive(Penalty):
    """Draws the rows of a class together, and pushes the rows of a group apart."""

    name, title = "contrastive", "contrastive"

    lambda_contrastive: float = number(0.0, 0, 1e6)
    """The weight of the classes' supervised contrastive loss less that of the groups."""
    contrastive_temperature: float = number(0.07, 1e-3, 1e3)
    """What the cosines between rows are divided by."""

    def loss(self, h: Tensor, logits: Tensor, labels: Tensor, groups: Tensor, context: Context) -> Tensor:
        from torch.nn import functional

        directions, known = functional.normalize(h), groups >= 0
        total = self._supervised(directions[known], labels[known], context.weights[known])
        for rows, share in context.strata(labels, groups):
            total = total - share * self._supervised(directions[rows], groups[rows], context.weights[rows])
        return total

    def _supervised(self, directions: Tensor, kinds: Tensor, weights: Tensor) -> Tensor:
        """The loss of Khosla et al. (2020). A row that is alone of its kind adds nothing."""
        import torch

        if len(kinds) < 2:
            return directions.new_zeros(())
        itself = torch.eye(len(kinds), dtype=torch.bool, device=kinds.device)
        similarities = directions @ directions.T / self.contrastive_temperature
        surprises = similarities.masked_fill(itself, -torch.inf).logsumexp(1, keepdim=True) - similarities
        alike = (kinds[:, None] == kinds) & ~itself
        return weights @ ((surprises * alike).sum(1) / alike.sum(1).clamp_min(1)) / weights.sum()

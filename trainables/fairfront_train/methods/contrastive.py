"""Fair contrastive learning (Shen et al. 2021)."""

from __future__ import annotations

from typing import TYPE_CHECKING

from fairfront_train.methods.base import Context, Penalty, register
from fairfront_train.methods.fields import number

if TYPE_CHECKING:
    from torch import Tensor

_LEAST_MASS, _NEVER = 1e-12, -1e30


@register
class Contrastive(Penalty):
    """Draws the rows of a class together, and pushes the rows of a group apart."""

    name, title = "contrastive", "contrastive"

    lambda_contrastive: float = number(0.0, 0, 1e6)
    """The weight of the classes' supervised contrastive loss less that of the groups."""
    contrastive_temperature: float = number(0.07, 1e-3, 1e3)
    """What the cosines between rows are divided by."""

    def loss(self, h: Tensor, logits: Tensor, labels: Tensor, groups: Tensor, context: Context) -> Tensor:
        import torch

        directions, strata = torch.nn.functional.normalize(h), context.strata(labels, groups)
        similarities = directions @ directions.T / self.contrastive_temperature
        known, others = groups >= 0, ~torch.eye(len(h), dtype=torch.bool, device=h.device)
        by_class = _supervised(similarities, others & known & known[:, None], labels)
        by_group = _supervised(similarities, others & (strata @ strata.T > 0), groups)
        weights = context.weights.to(h.dtype)
        return weights @ (by_class - by_group) / weights.sum().clamp_min(_LEAST_MASS)


def _supervised(similarities: Tensor, peers: Tensor, kinds: Tensor) -> Tensor:
    """Each row's loss of Khosla et al. (2020) among its peers. A row that is alone of its kind has none."""
    surprises = similarities.masked_fill(~peers, _NEVER).logsumexp(1, keepdim=True) - similarities
    alike = (kinds[:, None] == kinds) & peers
    return (surprises * alike).sum(1) / alike.sum(1).clamp_min(1)

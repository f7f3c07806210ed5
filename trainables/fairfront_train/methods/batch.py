"""Batch normalisation, with no learned scale."""

from __future__ import annotations

from typing import TYPE_CHECKING

from fairfront_train.methods.base import RIDGE, Normalization, register

if TYPE_CHECKING:
    from torch import Tensor


@register
class Batch(Normalization):
    """Gives each unit of h a mean of 0 and a variance of 1."""

    name, title = "batch", "batch normalisation"
    packs = True

    def statistics(self, h: Tensor) -> dict[str, Tensor]:
        mean = h.mean(2, keepdim=True)
        return {"mean": mean, "scale": ((h - mean).square().mean(2, keepdim=True) + RIDGE).rsqrt()}

    def apply(self, h: Tensor, statistics: dict[str, Tensor]) -> Tensor:
        return (h - statistics["mean"]) * statistics["scale"]

"""Whitening, which leaves the attribute no direction of tiny variance to hide in."""

from __future__ import annotations

from typing import TYPE_CHECKING

from fairfront_train.methods.base import RIDGE, Normalization, register

if TYPE_CHECKING:
    from torch import Tensor

_RELATIVE_RIDGE = 1e-12
"""Beside a huge variance `RIDGE` is lost to rounding, and duplicate units would then break Cholesky."""


@register
class Whiten(Normalization):
    """Gives every direction of h a variance of 1, by the inverse of the covariance's Cholesky factor."""

    name, title = "whiten", "whitening"
    packs = True
    rows_per_unit = 4

    def statistics(self, h: Tensor) -> dict[str, Tensor]:
        import torch

        identity = torch.eye(h.shape[1], dtype=torch.float64, device=h.device)
        mean = h.mean(2, keepdim=True, dtype=torch.float64)
        centred = h - mean
        covariance = centred.bmm(centred.mT) * ((1 + _RELATIVE_RIDGE * identity) / h.shape[2])
        # Unlike `cholesky`, this does not wait for the device to report success.
        factor = torch.linalg.cholesky_ex(covariance + RIDGE * identity).L
        matrix = torch.linalg.solve_triangular(factor, identity, upper=False)
        return {"matrix": matrix, "offset": -matrix.bmm(mean)}

    def apply(self, h: Tensor, statistics: dict[str, Tensor]) -> Tensor:
        return statistics["offset"].baddbmm(statistics["matrix"], h.double())

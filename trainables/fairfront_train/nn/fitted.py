"""Modules that are fitted after training, and stored with the model."""

from typing import Any, Self

import torch
from torch import Tensor, nn


class Fitted(nn.Module):
    """It is stored as its `config` and its `state_dict()`, and is built again as `type(self)(**config)`.

    `torch.onnx` traces its `forward`, so that must not branch on a tensor's values.
    """

    def __init__(self, **config: Any) -> None:
        """The values must be JSON."""
        super().__init__()
        self.config = config


class Affine(Fitted):
    """The map h ↦ h @ matrix + offset, computed in float64."""

    matrix: Tensor
    offset: Tensor

    def __init__(self, width: int) -> None:
        super().__init__(width=width)
        self.register_buffer("matrix", torch.zeros(width, width, dtype=torch.float64))
        self.register_buffer("offset", torch.zeros(width, dtype=torch.float64))

    @classmethod
    def of(cls, matrix: Tensor, offset: Tensor) -> Self:
        affine = cls(len(offset))
        affine.matrix, affine.offset = matrix.double(), offset.double()
        return affine

    def forward(self, h: Tensor) -> Tensor:
        return torch.addmm(self.offset, h.double(), self.matrix).to(h.dtype)

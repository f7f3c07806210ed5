"""The encoder of the random baseline."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

_PRIME = 2**31 - 1


@dataclass(frozen=True, kw_only=True)
class RandomConfig:
    inputs: int
    classes: int


class RandomEncoder(nn.Module):
    """A uniform draw for each class, hashed from the row, so that a stored model repeats its predictions."""

    keys: Tensor
    salts: Tensor

    def __init__(self, shape: RandomConfig, generator: torch.Generator) -> None:
        super().__init__()
        self.register_buffer("keys", torch.randint(1, _PRIME, (shape.inputs,), generator=generator))
        self.register_buffer("salts", torch.randint(1, _PRIME, (3, shape.classes), generator=generator))

    def forward(self, features: Tensor, generator: torch.Generator | None = None) -> Tensor:
        bits = features.float().contiguous().view(torch.int32).long()
        draws = (bits * self.keys % _PRIME).sum(1, keepdim=True) % _PRIME
        for salt in self.salts:
            draws = ((draws ^ (draws >> 15)) * salt + salt) % _PRIME
        return draws.float() / _PRIME

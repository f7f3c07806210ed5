"""The encoder of the random baseline."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor, nn

from fairfront_train.models.encoders.base import DataShape, EncoderConfig
from fairfront_train.nn.layers import Linear
from fairfront_train.settings import TrainSettings

_PRIME = 2**31 - 1


@dataclass(frozen=True, kw_only=True)
class RandomConfig(EncoderConfig):
    inputs: int
    classes: int

    @classmethod
    def from_settings(cls, settings: TrainSettings, data: DataShape) -> Self | None:
        return cls(inputs=data.inputs, classes=data.outputs) if settings.model == "random" else None

    @property
    def width(self) -> int:
        return self.classes

    def build(self) -> nn.Module:
        return RandomEncoder(self)

    def initialize_head(self, head: Linear) -> None:
        # The class with the largest draw is the prediction.
        nn.init.eye_(head.weight[0])
        nn.init.zeros_(head.bias)


class RandomEncoder(nn.Module):
    """A uniform draw for each class, hashed from the row, so that a stored model repeats its predictions."""

    keys: Tensor
    salts: Tensor

    def __init__(self, config: RandomConfig) -> None:
        super().__init__()
        self.register_buffer("keys", torch.randint(1, _PRIME, (config.inputs,)))
        self.register_buffer("salts", torch.randint(1, _PRIME, (3, config.classes)))

    def forward(self, features: Tensor) -> Tensor:
        bits = features.float().contiguous().view(torch.int32).long()
        draws = (bits * self.keys % _PRIME).sum(1, keepdim=True) % _PRIME
        for salt in self.salts:
            draws = ((draws ^ (draws >> 15)) * salt + salt) % _PRIME
        return draws.float() / _PRIME

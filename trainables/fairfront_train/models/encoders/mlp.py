"""The encoder of tables and of fixed vectors."""

from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor, nn

from fairfront_train.models.layers import ACTIVATIONS, Linear, drop
from fairfront_train.settings import Activation


@dataclass(frozen=True, kw_only=True)
class MlpConfig:
    sizes: list[int]
    """The number of inputs, then each layer's width. With no layer, h is the input."""
    activation: Activation
    activate_output: bool
    dropout: float
    input_dropout: float


class MlpEncoder(nn.Module):
    def __init__(self, shape: MlpConfig, generator: torch.Generator) -> None:
        super().__init__()
        self.shape = shape
        self.layers = nn.ModuleList(Linear(*sizes, generator) for sizes in pairwise(shape.sizes))

    def forward(self, features: Tensor, generator: torch.Generator | None = None) -> Tensor:
        activate = ACTIVATIONS[self.shape.activation]
        values = drop(features, self.shape.input_dropout, generator)
        if not self.layers:
            return values
        *hidden_layers, output_layer = self.layers
        for layer in hidden_layers:
            values = drop(activate(layer(values)), self.shape.dropout, generator)
        values = output_layer(values)
        return activate(values) if self.shape.activate_output else values

"""The encoder of tables and of fixed vectors."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Self

from torch import Tensor, nn

from fairfront_train.models.encoders.base import DataShape, EncoderConfig, PackedEncoder
from fairfront_train.nn.layers import ACTIVATIONS, Dropout, Linear
from fairfront_train.settings import Activation, TrainSettings


@dataclass(frozen=True, kw_only=True)
class MlpConfig(EncoderConfig):
    sizes: list[int]
    """The number of inputs, then each layer's width. With no layer, h is the input."""
    activation: Activation
    activate_output: bool
    dropout: float
    input_dropout: float

    @classmethod
    def from_settings(cls, settings: TrainSettings, data: DataShape) -> Self | None:
        return cls(
            sizes=[data.inputs, *settings.layer_sizes],
            activation=settings.activation,
            activate_output=settings.normalization == "none",
            dropout=settings.dropout,
            input_dropout=settings.input_dropout,
        )

    @property
    def width(self) -> int:
        return self.sizes[-1]

    def build(self) -> nn.Module:
        return MlpEncoder(self)


class MlpEncoder(PackedEncoder):
    def __init__(self, config: MlpConfig) -> None:
        super().__init__()
        self.config = config
        self.input_dropout = Dropout(config.input_dropout)
        self.layers = nn.ModuleList(Linear(*sizes) for sizes in pairwise(config.sizes))
        self.dropouts = nn.ModuleList(Dropout(config.dropout, units) for units in config.sizes[1:-1])

    def forward(self, inputs: Tensor) -> Tensor:
        if not self.layers:
            return self.input_dropout(inputs)
        activate, values = ACTIVATIONS[self.config.activation], self.input_dropout(inputs).mT
        *hidden_layers, output_layer = self.layers
        for layer, dropout in zip(hidden_layers, self.dropouts, strict=True):
            values = dropout(activate(layer(values)))
        values = output_layer(values)
        return (activate(values) if self.config.activate_output else values).mT

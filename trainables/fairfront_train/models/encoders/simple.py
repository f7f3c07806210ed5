"""The encoders of the simple methods. Their h is their score, or each class's less the first class's."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn

from fairfront_train.datasets.estimates import split_estimates
from fairfront_train.models.encoders.base import DataShape
from fairfront_train.models.encoders.mlp import MlpConfig, MlpEncoder
from fairfront_train.nn.layers import Linear
from fairfront_train.settings import TrainSettings

_LEAST_PROBABILITY = 1e-12
_ONE_LAYER: dict[str, Any] = {
    "activation": "relu",
    "activate_output": False,
    "dropout": 0,
    "input_dropout": 0,
}


@dataclass(frozen=True, kw_only=True)
class LogisticConfig(MlpConfig):
    @classmethod
    def from_settings(cls, settings: TrainSettings, data: DataShape) -> Self | None:
        is_linear = settings.model in ("logistic", "linear")
        return cls(sizes=[data.inputs, max(data.outputs - 1, 1)], **_ONE_LAYER) if is_linear else None

    @torch.no_grad()
    def initialize_head(self, head: Linear) -> None:
        head.weight.zero_()[0, -self.width :].fill_diagonal_(1)
        head.bias.zero_()


@dataclass(frozen=True, kw_only=True)
class RuleConfig(LogisticConfig):
    reads_trees: ClassVar[bool] = True
    is_fair: bool

    @classmethod
    def from_settings(cls, settings: TrainSettings, data: DataShape) -> Self | None:
        if settings.model != "trees":
            return None
        inputs = data.inputs - data.outputs if settings.has_rule else data.outputs
        return cls(sizes=[inputs, max(data.outputs - 1, 1)], is_fair=settings.has_rule, **_ONE_LAYER)

    def build(self) -> nn.Module:
        return RuleEncoder(self)


class RuleEncoder(MlpEncoder):
    config: RuleConfig

    def first_stage(self, features: Tensor) -> Tensor:
        """A fair rule is linear in P(y, s | x). Plain trees read log P(y | x), and nothing of the group."""
        classes = self.config.width + 1
        if self.config.sizes[0] == 1:
            return features[:, :1]
        if not self.config.is_fair:
            return features[:, :classes].clamp_min(_LEAST_PROBABILITY).log()
        label, group = split_estimates(features, classes)
        return (label[:, :, None] * group).flatten(1)

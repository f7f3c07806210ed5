"""Encoders for tables alone. Each has a fixed first stage, fitted on train, before its dense layers."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor, nn

from fairfront_train.datasets.dataset import Split
from fairfront_train.datasets.estimates import cell_shares, split_estimates
from fairfront_train.models.encoders.base import DataShape
from fairfront_train.models.encoders.mlp import MlpConfig, MlpEncoder
from fairfront_train.nn.tensors import shared_tensor
from fairfront_train.settings import TrainSettings

_LEAST_PROBABILITY = 1e-4
_MOST_THRESHOLDS = 31
_MOST_BIN_INPUTS = 2048
_FITTED_ROWS = 100_000


def _dense(settings: TrainSettings, data: DataShape, inputs: int) -> dict[str, Any]:
    return vars(MlpConfig.from_settings(settings, data._replace(inputs=inputs)))


def _sample(train: Split) -> slice:
    return slice(None, None, -(-len(train) // _FITTED_ROWS))


@dataclass(frozen=True, kw_only=True)
class TreesConfig(MlpConfig):
    """The inputs are the estimates of the study's boosted trees, not the table's columns."""

    reads_trees: ClassVar[bool] = True
    classes: int
    """1 for a label that is a number."""
    groups: int

    @classmethod
    def from_settings(cls, settings: TrainSettings, data: DataShape) -> Self | None:
        if settings.table_encoder != "trees":
            return None
        groups = data.inputs // data.outputs - 1
        return cls(**_dense(settings, data, 2 * data.inputs), classes=data.outputs, groups=groups)

    def build(self) -> nn.Module:
        return TreesEncoder(self)

    def fit_first_stage(self, encoder: Any, train: Split) -> None:
        encoder.shares.copy_(torch.from_numpy(cell_shares(train, (self.classes, self.groups))))
        inputs = encoder.derive(shared_tensor(train.features[_sample(train)], encoder.shares.device))
        encoder.mean.copy_(inputs.mean(0))
        encoder.scale.copy_(1 / inputs.std(0, correction=0).clamp_min(1e-3))


class TreesEncoder(MlpEncoder):
    shares: Tensor
    mean: Tensor
    scale: Tensor

    def __init__(self, config: TreesConfig) -> None:
        super().__init__(config)
        self.register_buffer("shares", torch.ones(config.classes, config.groups))
        self.register_buffer("mean", torch.zeros(config.sizes[0]))
        self.register_buffer("scale", torch.ones(config.sizes[0]))

    def derive(self, estimates: Tensor) -> Tensor:
        """The terms in which the best fair decision is linear, and the logit of every estimate."""
        label, group = split_estimates(estimates, len(self.shares))
        disparities = label[:, :, None] * (group / self.shares - 1 / self.shares.sum(1, keepdim=True))
        if len(self.shares) == 1:
            return torch.cat([label, label.square(), group[:, 0], group[:, 0].logit(_LEAST_PROBABILITY)], 1)
        return torch.cat([label, disparities.flatten(1), estimates.logit(_LEAST_PROBABILITY)], 1)

    def first_stage(self, features: Tensor) -> Tensor:
        return (self.derive(features) - self.mean) * self.scale


@dataclass(frozen=True, kw_only=True)
class BinsConfig(MlpConfig):
    """Beside the columns, the dense layers are told which of some thresholds each number is above."""

    numbers: list[int]
    thresholds: int

    @classmethod
    def from_settings(cls, settings: TrainSettings, data: DataShape) -> Self | None:
        if settings.table_encoder != "bins" or data.table is None:
            return None
        numbers = data.table.numbers
        each = int(np.clip(_MOST_BIN_INPUTS // max(len(numbers), 1), 1, _MOST_THRESHOLDS))
        return cls(
            **_dense(settings, data, data.inputs + each * len(numbers)), numbers=numbers, thresholds=each
        )

    def build(self) -> nn.Module:
        return BinsEncoder(self)

    def fit_first_stage(self, encoder: Any, train: Split) -> None:
        """A tree chooses each number's thresholds for the label. It never sees the group."""
        from sklearn.tree import DecisionTreeClassifier

        rows = _sample(train)
        for cuts, column in zip(encoder.cuts, self.numbers, strict=True):
            fitter = DecisionTreeClassifier(
                criterion="entropy", max_leaf_nodes=self.thresholds + 1, min_samples_leaf=20, random_state=0
            )
            tree = fitter.fit(train.features[rows, [column]], train.labels[rows]).tree_
            found = np.sort(tree.threshold[tree.children_left >= 0])
            cuts[: len(found)] = torch.from_numpy(found)


class BinsEncoder(MlpEncoder):
    cuts: Tensor

    def __init__(self, config: BinsConfig) -> None:
        super().__init__(config)
        self._numbers = config.numbers
        # No value is above a threshold that goes unused.
        self.register_buffer("cuts", torch.full((len(config.numbers), config.thresholds), torch.inf))

    def first_stage(self, features: Tensor) -> Tensor:
        above = features[:, self._numbers, None] > self.cuts
        return torch.cat([features, above.flatten(1).to(features.dtype)], 1)

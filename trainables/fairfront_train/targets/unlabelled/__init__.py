"""No label: a model's h stands in for its input, and is judged by what it keeps."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from fairfront_train.datasets.dataset import UNLABELLED
from fairfront_train.metrics import FRACTION, KEPT_METRICS, LEAKAGE_METRICS, Floats, Metric, MetricTable
from fairfront_train.targets.base import Target

if TYPE_CHECKING:
    from torch import Tensor

    from fairfront_train.datasets.dataset import Dataset, Schema, Split
    from fairfront_train.evidence.base import Evidence
    from fairfront_train.nn.fitted import Fitted
    from fairfront_train.nn.layers import Head
    from fairfront_train.settings import TrainSettings

_RECONSTRUCTED = Metric(
    *("leakage_reconstruction", "reconstruction leakage", "minimize", FRACTION),
    lambda e: e.attacks.on_output(),
    needs="attackers",
    compares="groups",
)
_OF_H = [own for own in LEAKAGE_METRICS if own.name in ("leakage", "leakage_linear", "exposed")]


class Unlabelled(Target):
    """All rows are in one class. Nothing takes steps on a loss, since only an eraser is fitted."""

    name = UNLABELLED
    stopping_curve = "dev_loss"
    leading_curves = {"dev_adversary_accuracy": "dev adversary accuracy"}  # noqa: RUF012
    headline = ("retained", "leakage", "neighbours")
    skill = "retained"
    least_skill = 0.05

    @property
    def metrics(self) -> MetricTable:
        return {metric.name: metric for metric in (*KEPT_METRICS, *_OF_H, _RECONSTRUCTED)}

    @staticmethod
    def chance(summary: Mapping[str, Any]) -> dict[str, float]:
        return {"retained": 0.0}

    def outputs(self, schema: Schema) -> int:
        return 1

    def loss(self, scores: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
        raise TypeError("With no label there is no loss to train on.")

    def curves(self, scores: Floats, dev: Split, weights: Floats) -> dict[str, float]:
        raise TypeError("With no label there are no scores to follow.")

    def output_module(self) -> type[Fitted]:
        from fairfront_train.targets.unlabelled.output import VectorOutput

        return VectorOutput

    def fit_output(
        self, head: Head, h_of: Callable[[str], Tensor], dataset: Dataset, settings: TrainSettings
    ) -> Fitted:
        return self.output_module()(levels=0)

    def evidence_class(self) -> type[Evidence]:
        from fairfront_train.targets.unlabelled.evidence import VectorEvidence

        return VectorEvidence

"""A label with classes."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from fairfront_train.metrics import Floats
from fairfront_train.targets.base import Target
from fairfront_train.targets.classes.metrics import METRICS

if TYPE_CHECKING:
    from torch import Tensor

    from fairfront_train.datasets.dataset import Dataset, Schema, Split
    from fairfront_train.evidence.base import Evidence
    from fairfront_train.nn.fitted import Fitted
    from fairfront_train.nn.layers import Head
    from fairfront_train.settings import TrainSettings


class Classes(Target):
    name = "classes"
    metrics = METRICS
    # Cross-entropy rises with overconfidence while accuracy still improves, and so picks a weak model.
    # Accuracy itself is noisy, and flat while a rare class is being learned.
    stopping_curve = "dev_brier"
    headline = ("accuracy", "gap", "leakage")
    skill = "balanced_accuracy"

    @staticmethod
    def chance(summary: Mapping[str, Any]) -> dict[str, float]:
        """The scores of always predicting the commonest class."""
        counts = [sum(groups.values()) for groups in summary["counts"].values()]
        sizes = summary.get("weighted_shares") or counts
        return {"accuracy": max(sizes) / sum(sizes), "balanced_accuracy": 1 / len(counts), "auc": 0.5}

    def outputs(self, schema: Schema) -> int:
        return len(schema.classes)

    def loss(self, scores: Tensor, labels: Tensor, weights: Tensor) -> Tensor:
        from fairfront_train.nn.losses import cross_entropy

        return cross_entropy(scores, labels, weights)

    def curves(self, scores: Floats, dev: Split, weights: Floats) -> dict[str, float]:
        from fairfront_train.targets.classes.curves import dev_curves

        return dev_curves(scores, dev, weights)

    def output_module(self) -> type[Fitted]:
        from fairfront_train.targets.classes.output import ClassOutput

        return ClassOutput

    def fit_output(
        self, head: Head, h_of: Callable[[str], Tensor], dataset: Dataset, settings: TrainSettings
    ) -> Fitted:
        from fairfront_train.targets.classes.output import fit_output

        return fit_output(head, h_of, dataset, settings)

    def evidence_class(self) -> type[Evidence]:
        from fairfront_train.targets.classes.evidence import ClassEvidence

        return ClassEvidence

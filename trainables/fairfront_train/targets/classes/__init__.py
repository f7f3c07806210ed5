"""A label with classes."""

from __future__ import annotations

import math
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
    leading_curves = {"dev_accuracy": "dev accuracy", "dev_gap": "dev gap"}  # noqa: RUF012
    headline = ("accuracy", "gap", "leakage")
    skill = "balanced_accuracy"
    least_skill = 0.05

    @staticmethod
    def chance(summary: Mapping[str, Any]) -> dict[str, float]:
        """The scores of always predicting the commonest class, with the classes' shares as probabilities."""
        counts = summary["counts"]
        sizes = summary.get("weighted_shares") or [sum(groups.values()) for groups in counts.values()]
        shares = dict(zip(counts, (size / sum(sizes) for size in sizes), strict=True))
        common = max(shares, key=shares.__getitem__)
        in_groups = [
            n / sum(own.get(g, 0) for own in counts.values()) for g, n in counts[common].items() if n
        ]
        found = {
            "accuracy": shares[common],
            "balanced_accuracy": 1 / len(counts),
            "macro_f1": 2 * shares[common] / (1 + shares[common]) / len(counts),
            "auc": 0.5,
            "worst_group_accuracy": min(in_groups, default=0.0),
            "brier": (1 - sum(share**2 for share in shares.values())) / (2 if len(counts) == 2 else 1),
            "log_loss": -sum(share * math.log(share) for share in shares.values() if share),
        }
        if (positive := shares.get(summary.get("positive"))) is not None:
            # Those of selecting rows at random, as many as are positive.
            found |= dict.fromkeys(("average_precision", "precision", "recall"), positive)
        return found

    def outputs(self, schema: Schema) -> int:
        return len(schema.classes)

    def loss(self, scores: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
        from fairfront_train.nn.losses import cross_entropy

        return cross_entropy(scores, targets, weights)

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

"""A label with classes."""

from collections.abc import Mapping
from typing import Any

from fairfront_train.targets.base import Target
from fairfront_train.targets.classes.metrics import METRICS


class Classes(Target):
    name = "classes"
    metrics = METRICS
    headline = ("accuracy", "gap", "leakage")
    skill = "balanced_accuracy"

    @staticmethod
    def chance(summary: Mapping[str, Any]) -> dict[str, float]:
        """The scores of always predicting the commonest class."""
        counts = [sum(groups.values()) for groups in summary["counts"].values()]
        sizes = summary.get("weighted_shares") or counts
        return {"accuracy": max(sizes) / sum(sizes), "balanced_accuracy": 1 / len(counts), "auc": 0.5}

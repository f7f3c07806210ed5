"""The names of the metrics and the shape of a model's scores. Light to import."""

from dataclasses import dataclass, field
from typing import Literal

Suite = Literal["quick", "full"]

HIGHER_IS_BETTER = ("accuracy", "balanced_accuracy", "macro_f1", "auc", "worst_group_accuracy")
LOWER_IS_BETTER = (
    "gap",
    "tpr_gap",
    "tnr_gap",
    "eo_gap",
    "dp_gap",
    "leakage",
    "leakage_output",
    "leakage_within_label",
    "leakage_linear",
    "leakage_hidden",
    "adversary_accuracy",
)
METRICS = HIGHER_IS_BETTER + LOWER_IS_BETTER
BINARY_METRICS = ("tpr_gap", "tnr_gap")
ADVERSARY_METRICS = ("adversary_accuracy", "leakage_hidden")
"""Absent from the scores of a model trained with no adversary."""
REFERENCES = ("leakage_chance", "leakage_shuffled", "leakage_label", "leakage_input")


@dataclass(frozen=True)
class Scores:
    """One model on one split. Every field is plain JSON, and every figure a fraction between 0 and 1."""

    suite: Suite
    metrics: dict[str, float]
    intervals: dict[str, list[float]] = field(default_factory=dict)
    """The 95% bootstrap interval of each metric, from the full suite."""
    attackers: dict[str, float] = field(default_factory=dict)
    """Each attacker's balanced accuracy on h."""
    by_group: dict[str, dict[str, float]] = field(default_factory=dict)
    """For each group: `rows`, `accuracy`, and `recall:CLASS` and `rate:CLASS` for each class."""
    by_attribute: dict[str, dict[str, float]] = field(default_factory=dict)
    """With several protected columns: each one's own `gap`, `leakage` and `leakage_chance`."""
    one_class: bool = False
    """Whether the model predicts the same class for every row."""

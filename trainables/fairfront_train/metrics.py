"""The names of the metrics. Light to import."""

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


UNGLANCED = ("leakage_output", "leakage_within_label", "leakage_linear")
"""The objectives that a rung cannot estimate."""

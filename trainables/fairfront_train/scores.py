"""The shape of a model's scores. It imports nothing heavy, since every command reads it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

from fairfront_train.metrics import Estimate

Suite = Literal["none", "quick", "full"]
"""Which attackers have run. With `none`, there are only the metrics that need no attacker."""

# Student's t for the hundred draws that are stored.
_QUANTILE = 1.984


@dataclass(frozen=True)
class Scores:
    """One model on one split. Every field is plain JSON, and no figure is scaled to percent."""

    suite: Suite
    metrics: dict[str, float]
    intervals: dict[str, list[float]] = field(default_factory=dict)
    """The 95% bootstrap interval of each metric, from the full suite."""
    attackers: dict[str, float] = field(default_factory=dict)
    """Each attacker's balanced accuracy on h."""
    by_group: dict[str, dict[str, float]] = field(default_factory=dict)
    """For each group: `rows`, `accuracy`, and `recall:CLASS` and `rate:CLASS` for each class.

    The full suite adds `auc`, and the ends of each figure's interval under its `end_names`.
    """
    by_attribute: dict[str, dict[str, float]] = field(default_factory=dict)
    """With several protected columns: each one's own `per_attribute` metrics, and `leakage_chance`.

    The full suite adds the ends of their intervals, as it does in `by_group`.
    """
    one_class: bool = False
    """Whether the model predicts the same class for every row."""
    draws: dict[str, list[float]] = field(default_factory=dict)
    """From the full suite: each metric under resamples that all models of a study share.

    They serve `paired_difference`. A gap's draws are not folded back at 0, so they can be negative.
    """
    shuffled: dict[str, float] = field(default_factory=dict)
    """From the full suite: each gap's mean when the groups are shuffled, which is sampling noise alone."""
    by_attribute_group: dict[str, dict[str, dict[str, float]]] = field(default_factory=dict)
    """From the full suite, with several protected columns: `by_group` for each one's own groups."""
    selection_rate: float | None = None
    """The share of rows predicted as the positive class, where there is one."""
    small_cells: list[list[str]] = field(default_factory=list)
    """The label and the group of each cell that has some rows, but too few to judge."""
    judged: dict[str, dict[str, Any]] = field(default_factory=dict)
    """On dev rows with `small_cells`: the `metrics`, `draws` and `shuffled` that change without them."""
    switched: dict[str, dict[str, int]] = field(default_factory=dict)
    """On test rows, with an incumbent: each group's `rows`, and how many `gain` and `lose` by this model."""

    @cached_property
    def steering(self) -> "Scores":
        """What the search and the recommendation read, so that a few rows cannot steer either."""
        return replace(self, **{name: getattr(self, name) | own for name, own in self.judged.items()})

    @property
    def is_counted(self) -> bool:
        """Whether h has so few levels that the audit counted them, in place of training attackers."""
        return "smoothed_lookup/raw/unseen" in self.attackers


def end_names(name: str) -> list[str]:
    """The keys of a figure's interval in a `by_group` or `by_attribute` entry.

    They are `auc_low` for `auc`, and `rate_low:CLASS` for `rate:CLASS`, since a class may have any name.
    """
    kind, colon, label = name.partition(":")
    return [f"{kind}_{end}{colon}{label}" for end in ("low", "high")]


def interval_in(figures: Mapping[str, float], name: str) -> list[float]:
    """A figure's interval in such an entry. It is empty if there is none."""
    return [figures[key] for key in end_names(name) if key in figures]


def paired_difference(first: Scores, second: Scores, metric: str) -> Estimate | None:
    """First minus second, for two models scored on the same rows. It is None if either has no draws."""
    ours, theirs = first.draws.get(metric), second.draws.get(metric)
    if not ours or not theirs:
        return None
    value = first.metrics[metric] - second.metrics[metric]
    # Errors are taken from the estimate, not the draws' mean, so that the bias of a gap or a maximum counts.
    squares = [(a - b - value) ** 2 for a, b in zip(ours, theirs, strict=False)]
    reach = _QUANTILE * math.sqrt(sum(squares) / len(squares))
    return Estimate(value, [value - reach, value + reach])

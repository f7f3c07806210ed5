"""The shape of a model's scores. It imports nothing heavy, since every command reads it."""

from dataclasses import dataclass, field
from typing import Literal

Suite = Literal["quick", "full"]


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
    """For each group: `rows`, `accuracy`, and `recall:CLASS` and `rate:CLASS` for each class."""
    by_attribute: dict[str, dict[str, float]] = field(default_factory=dict)
    """With several protected columns: each one's own `gap`, `leakage` and `leakage_chance`."""
    one_class: bool = False
    """Whether the model predicts the same class for every row."""

"""What a metric is, and the metrics of leakage. Each kind of target has a table that adds its own.

`fairfront status` imports the tables, so a function that needs a heavy library imports it when it is called.
"""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Codes = NDArray[np.int64]
Draws = Floats
"""A figure on the rows as they are, and then under each bootstrap resample, along the last axis."""


@dataclass(frozen=True)
class Unit:
    """The range of a metric's values, and how they are shown to people. Programs get the plain values."""

    low: float = -math.inf
    high: float = math.inf
    scale: float = 1
    """A value is multiplied by this before it is shown."""
    symbol: str = ""
    decimals: int = 3
    point: float = 0.01
    """The smallest difference that matters in practice."""
    of_label: bool = False
    """Whether its size follows from the label's, and so from the rows that it is measured on."""

    def number(self, value: float) -> str:
        """The value as a table shows it, with no symbol."""
        return f"{self.scale * value:z.{self.decimals}f}"

    def text(self, value: float) -> str:
        """The value as a sentence shows it."""
        return self.number(value) + self.symbol


FRACTION = Unit(0, 1, scale=100, symbol="%", decimals=1)
RATIO = Unit(0, 1)
LOSS = Unit(low=0)
SQUARED_ERROR = Unit(0, 2, point=0.005)


@dataclass(frozen=True)
class Estimate:
    value: float
    interval: list[float]
    """The 95% interval. It has no width if there was no resampling."""
    draws: Draws | None = field(default=None, compare=False, repr=False)
    """What paired comparisons are made from."""


@dataclass(frozen=True)
class Metric:
    name: str
    """The name in specs, JSON, CSV and MLflow."""
    title: str
    """The name in a sentence."""
    direction: Literal["maximize", "minimize"]
    unit: Unit
    function: Callable[[Any], Draws | Estimate]
    """It reads the target's `Evidence`. Draws get a percentile interval, and an `Estimate` keeps its own."""
    task: bool = False
    """Whether it measures skill at the task. Charts put such a metric upright, and `export` ranks by it."""
    binary: bool = False
    """Whether it exists only for a label with two classes."""
    needs: Literal["predictions", "attackers", "adversaries", "levels", "code", "kept"] = "predictions"
    """Only a model that gives out one of a few values has `levels`. Such a metric has no interval.

    A user's metric needs `code`, so only the study that brought it measures it. What h has `kept` of its
    input is measured in a study that has no label, or that asks for it.
    """
    approximated: bool = False
    """Whether `training.intermediate` approximates it, although it needs attackers."""
    test_only: bool = False
    """Whether it exists only on test rows, so that nothing can be chosen by it."""
    per_attribute: bool = False
    """Whether each of several protected columns gets one of its own, as in `sex.dp_gap`."""
    compares: Literal["groups", "cells"] | None = None
    """What it sets against each other: whole groups, or the groups within each label."""
    of_probabilities: bool = False
    """Whether it has no meaning for scores that are not probabilities."""
    reads_label: bool = False
    """Whether it needs a label although it measures no skill."""
    ideal: float | None = None
    """The best value, if that lies within its range. Such a metric cannot be an objective."""

    @property
    def higher_is_better(self) -> bool:
        return self.direction == "maximize"

    @property
    def needs_label(self) -> bool:
        return self.task or self.of_probabilities or self.reads_label or self.compares == "cells"

    @property
    def known_in_training(self) -> bool:
        """Whether a trial can be pruned by it."""
        return not self.test_only and (self.needs == "predictions" or self.approximated)


MetricTable = Mapping[str, Metric]
"""The metrics of one study by name, in the order in which they are shown."""

# fmt: off
LEAKAGE_METRICS = (
    Metric("leakage", "leakage", "minimize", FRACTION,
           lambda e: e.attacks.on_representation(), needs="attackers", compares="groups",
           approximated=True, per_attribute=True),
    Metric("leakage_output", "output leakage", "minimize", FRACTION,
           lambda e: e.attacks.on_output(), needs="attackers", compares="groups"),
    Metric("leakage_within_label", "within-label leakage", "minimize", FRACTION,
           lambda e: e.attacks.within_label(), needs="attackers", compares="cells"),
    Metric("leakage_linear", "linear leakage", "minimize", FRACTION,
           lambda e: e.attacks.linear(), needs="attackers", compares="groups"),
    Metric("exposed", "exposed share", "minimize", FRACTION,
           lambda e: e.attacks.exposed(), needs="attackers", per_attribute=True),
    Metric("leakage_bound", "leakage bound", "minimize", FRACTION,
           lambda e: e.leakage_bound(), needs="levels", test_only=True),
    Metric("leakage_hidden", "hidden leakage", "minimize", FRACTION,
           lambda e: e.attacks.beyond_adversaries(), needs="adversaries"),
    Metric("adversary_accuracy", "adversary accuracy", "minimize", FRACTION,
           lambda e: e.attacks.by_adversaries(), needs="adversaries"),
)
# fmt: on
"""These are the same for every kind of target."""

KEPT_METRICS = (
    Metric(
        "retained", "retained variance", "maximize", FRACTION, lambda e: e.retained(), task=True, needs="kept"
    ),
    Metric(
        "neighbours",
        "neighbours kept",
        "maximize",
        FRACTION,
        lambda e: e.kept_share(2),
        task=True,
        needs="kept",
    ),
)


def probe_metrics(columns: Sequence[str]) -> list[Metric]:
    """The accuracy of a linear probe of each column."""

    def metric(column: str, place: int) -> Metric:
        name = "probe_" + re.sub(r"[\W_]+", "_", column.casefold()).strip("_")
        title = f"{column} probe"
        return Metric(
            name, title, "maximize", FRACTION, lambda e: e.kept_share(place), task=True, needs="kept"
        )

    return [metric(column, place) for place, column in enumerate(columns, 3)]


REFERENCES = {
    "leakage_chance": "chance",
    "leakage_shuffled": "shuffled groups",
    "leakage_label": "label alone",
    "leakage_input": "raw input",
}
"""The name and title of each line that leakage is read against. They belong to the data, not to a model."""

"""A user's own metrics. Reading a study needs only their names and directions, and never their code."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from fairfront_train.errors import InputError
from fairfront_train.metrics import Draws, Metric, Unit
from fairfront_train.targets.classes.metrics import METRICS
from fairfront_train.user_code.source import Source

Direction = Literal["maximize", "minimize"]

# A name is also a part of columns' names, and of constraints.
_NAME = re.compile(r"(?!(and|rows|leakage.*|.*_low|.*_high)$)[a-z][a-z0-9_]{0,39}")


@dataclass(frozen=True)
class UserMetric:
    name: str
    direction: Direction
    source: Source

    def row(self) -> Metric:
        """Its row of the table of metrics, with the function that measures it."""
        return replace(_declare(self.name, self.direction), needs="predictions", function=self._draws)

    def value(self, *arrays: Any) -> float:
        # Copies, so that the function cannot change what the other metrics read.
        value = self.source.load()(*(np.array(array) for array in arrays))
        if value is None or np.size(value) != 1:
            raise InputError(f"{self.source} must return one number, not {value!r:.60}.")
        return float(np.asarray(value).item())

    def _draws(self, evidence: Any) -> Draws:
        rows = evidence.labels, evidence.decisions, evidence.probabilities, evidence.groups
        return np.array([self.value(*rows, weights.astype(np.float64)) for weights in evidence.weights.T])


def declare_metrics(metrics: Mapping[str, Iterable[Direction]]) -> None:
    """Add a spec's metrics to the table, so that they can be ranked and shown."""
    for name, entry in metrics.items():
        for direction in entry:
            _declare(name, direction)


def _declare(name: str, direction: Direction) -> Metric:
    row = Metric(
        name, name.replace("_", " "), direction, Unit(), _unmeasured, needs="code", approximated=True
    )
    if name in METRICS and METRICS[name].needs != "code":
        raise InputError(f"{name!r} is one of fairfront's metrics. Give yours another name.")
    if not _NAME.fullmatch(name):
        raise InputError(
            f"A metric cannot be named {name!r}. Use up to 40 small letters, digits and underscores, with no "
            "`leakage` at the start and no `_low` or `_high` at the end."
        )
    if METRICS.setdefault(name, row) != row:
        # The studies that are already open would be ranked upside down.
        raise InputError(
            f"This Python process already has a metric {name!r} to {METRICS[name].direction}. "
            "Give this one another name, or start a new process."
        )
    return row


def _unmeasured(evidence: Any) -> Draws:
    raise TypeError("A user's metric is measured by the row that its own study gives.")

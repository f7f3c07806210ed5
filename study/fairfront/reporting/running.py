"""How far the trials that have not ended have come."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from fairfront.core.results import Results
from fairfront.reporting.formats import percent
from fairfront_train.targets import target_of

_MOST_POINTS = 60


@dataclass(frozen=True)
class RunningTrial:
    number: int
    method: str
    most_epochs: int | None
    """Early stopping and pruning can end it sooner."""
    curves: dict[str, list[float]]
    titles: dict[str, str]
    """Of the curves that are shown."""

    @property
    def epoch(self) -> int:
        return max(map(len, self.curves.values()), default=0)

    @property
    def latest(self) -> dict[str, float]:
        return {name: v[-1] for name, v in self.curves.items() if v and math.isfinite(v[-1])}

    @property
    def progress(self) -> str:
        if not self.epoch:
            return "no epoch yet"
        return f"epoch {self.epoch:,}" + (f" of {self.most_epochs:,}" if self.most_epochs else "")

    def figure(self, curve: str) -> str | None:
        if (value := self.latest.get(curve)) is None:
            return None
        return f"{value:.3f}" if not curve.endswith(("accuracy", "dev_gap")) else f"{percent(value)}%"

    def __str__(self) -> str:
        figures = [f"{title} {text}" for name, title in self.titles.items() if (text := self.figure(name))]
        return ", ".join([f"trial {self.number} ({self.method}): {self.progress}", *figures])


def shown_curves(results: Results) -> dict[str, str]:
    loss = {"task_loss": "task loss"} if results.has_label else {"adversary_loss": "adversary loss"}
    return loss | dict(target_of(results).leading_curves)


def running_trials(results: Results) -> list[RunningTrial]:
    """In an interrupted study, these are the trials that `resume` goes on with."""
    return [
        RunningTrial(
            trial.number,
            trial.method,
            _most_epochs(results.settings(trial)),
            trial.curves,
            shown_curves(results),
        )
        for trial in results.trials
        if trial.state == "running"
    ]


def _most_epochs(settings: Mapping[str, Any]) -> int | None:
    return settings.get("rounds" if settings.get("model") == "input" else "epochs")


def sparkline(values: Sequence[float]) -> str:
    """The points of an SVG polyline in a box of 100 by 100. It ends at the newest value."""
    step = max(math.ceil(len(values) / _MOST_POINTS), 1)
    points = [(i, values[i]) for i in reversed(range(len(values) - 1, -1, -step)) if math.isfinite(values[i])]
    if len(points) < 2:
        return ""
    low, high = min(value for _, value in points), max(value for _, value in points)
    return " ".join(
        f"{100 * i / (len(values) - 1):.1f},{100 * (high - value) / (high - low) if high > low else 50:.1f}"
        for i, value in points
    )

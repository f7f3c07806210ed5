"""The names, colours and number formats that the report, the tables and the figures share."""

from collections.abc import Iterable, Sequence
from itertools import combinations
from statistics import fmean, stdev
from typing import Literal, NamedTuple

from fairfront.core.results import Trial
from fairfront_train.metrics import FRACTION, METRICS, Unit
from fairfront_train.scores import Scores

Split = Literal["dev", "test"]


class Style(NamedTuple):
    colour: str
    plotly_symbol: str
    matplotlib_marker: str


# Okabe and Ito's colours, each with a shape of its own so that colour never carries the meaning alone.
STYLES = (
    Style("#0072B2", "circle", "o"),
    Style("#E69F00", "triangle-up", "^"),
    Style("#009E73", "diamond", "D"),
    Style("#3D4450", "square", "s"),
    Style("#CC79A7", "pentagon", "p"),
    Style("#56B4E9", "triangle-down", "v"),
    Style("#D55E00", "hexagon", "h"),
)
_METHODS = ("adversary + MMD", "single adversary", "ensemble", "no adversary", "diverse ensemble")
_RARER_STYLES = (
    Style("#8C564B", "cross", "P"),
    Style("#6F4FB5", "star", "*"),
    Style("#8A8F00", "x", "X"),
    Style("#00707A", "triangle-left", "<"),
    Style("#9E1B42", "triangle-right", ">"),
)


def method_styles(trials: Sequence[Trial]) -> dict[str, Style]:
    """A style for each method that occurs. The usual methods look the same in every study."""
    used = {trial.method for trial in trials}
    methods = [*_METHODS, *sorted(used.difference(_METHODS))]
    styles = STYLES + _RARER_STYLES
    return {method: styles[i % len(styles)] for i, method in enumerate(methods) if method in used}


def title(metric: str) -> str:
    name = METRICS[metric].title
    return name[0].upper() + name[1:]


def headline_metrics(objectives: Sequence[str]) -> list[str]:
    """The objectives, and accuracy, gap and leakage always: what a search ignores may be what it spoils."""
    return list(dict.fromkeys([*objectives, "accuracy", "gap", "leakage"]))


def axis_pairs(objectives: Sequence[str]) -> list[tuple[str, str]]:
    """The (x, y) metrics of each chart of a front, those with leakage first."""
    metrics = objectives if len(objectives) > 1 else headline_metrics(objectives)
    pairs = [(y, x) if METRICS[x].task else (x, y) for y, x in combinations(metrics, 2)]
    return sorted(pairs, key=lambda pair: (not METRICS[pair[1]].task, pair[0] != "leakage"))


def scores_on(trial: Trial | None, split: Split) -> Scores | None:
    if trial is None:
        return None
    return trial.test_scores if split == "test" else trial.dev_scores


def percent(fraction: float) -> str:
    """In percent, to one decimal, without the sign."""
    return FRACTION.number(fraction)


def number(metric: str, value: float) -> str:
    """A value in its metric's unit, without the symbol."""
    return METRICS[metric].unit.number(value)


def interval_text(metric: str, interval: Sequence[float], separator: str = "–") -> str:
    return separator.join(number(metric, end) for end in interval)


def percent_exceptions(metrics: Iterable[str]) -> str:
    """What a caption that says "percent" must add for the metrics that have another unit."""
    others = [METRICS[name].title for name in metrics if METRICS[name].unit != FRACTION]
    return f" (except {listed(others)})" if others else ""


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(parts: Sequence[str]) -> str:
    return f"{', '.join(parts[:-1])} and {parts[-1]}" if len(parts) > 1 else "".join(parts)


class Spread(NamedTuple):
    """A metric over the retrainings of one trial."""

    mean: float
    deviation: float | None
    """The sample standard deviation; one seed has none."""
    unit: Unit = FRACTION

    def __str__(self) -> str:
        return self.unit.number(self.mean) + (
            "" if self.deviation is None else f" ± {self.unit.number(self.deviation)}"
        )


def retrained_spread(trial: Trial, metric: str) -> Spread | None:
    values = [metrics[metric] for metrics in trial.retrained if metric in metrics]
    if not values:
        return None
    return Spread(fmean(values), stdev(values) if len(values) > 1 else None, METRICS[metric].unit)

"""A model's figures, each with its metric and with what is known of its noise."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean, stdev

from fairfront.core.results import Model, Split, Trial
from fairfront_train.metrics import Metric, MetricTable
from fairfront_train.scores import interval_in


@dataclass(frozen=True)
class Measurement:
    metric: Metric
    value: float
    interval: Sequence[float] = ()
    deviation: float | None = None
    """The sample standard deviation, if the value is a mean over several seeds."""


def measured(model: Model | None, split: Split, metrics: Iterable[Metric]) -> dict[str, Measurement]:
    """Those of the metrics that the model has on that split, by name."""
    if model is None or (scores := model.scores(split)) is None:
        return {}
    spread = model.spread.get(split, {})
    return {
        name: Measurement(metric, scores.metrics[name], scores.intervals.get(name, ()), spread.get(name))
        for metric in metrics
        if (name := metric.name) in scores.metrics
    }


def in_column(own: Mapping[str, float], table: MetricTable) -> dict[str, Measurement]:
    """The metrics of one of several protected columns, given its entry of `by_attribute`."""
    return {
        name: Measurement(table[name], own[name], interval_in(own, name)) for name in own if name in table
    }


def retrained(trial: Trial, metrics: Iterable[Metric]) -> dict[str, Measurement]:
    """The test means of a finalist's settings under fresh seeds, by name."""
    return {
        metric.name: Measurement(metric, fmean(values), deviation=stdev(values) if values[1:] else None)
        for metric in metrics
        if (values := [run[metric.name] for run in trial.retrained if metric.name in run])
    }

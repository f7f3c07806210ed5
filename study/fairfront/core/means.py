"""Means and spreads of scores over the seeds under which one setting was trained."""

from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from math import fsum, sqrt
from typing import Any, get_args

from fairfront.core.results import BOUND
from fairfront_train.scores import Scores, Suite


def mean_scores(seeds: Sequence[Scores]) -> Scores:
    """Each figure that all the seeds have, averaged.

    The seeds share their resamples of the rows, so the mean of their draws is a draw of their mean. The mean
    of their intervals is, if anything, too wide for it.
    """
    mean = Scores(**{f.name: _mean([getattr(scores, f.name) for scores in seeds]) for f in fields(Scores)})
    if BOUND in mean.metrics:
        # A mean of bounds would not hold for every seed, and so perhaps not for the one that is exported.
        mean.metrics[BOUND] = max(scores.metrics[BOUND] for scores in seeds)
    return replace(mean, suite=min((scores.suite for scores in seeds), key=get_args(Suite).index))


def mean_metrics(seeds: Sequence[Mapping[str, float]]) -> dict[str, float]:
    return {name: _mean([metrics[name] for metrics in seeds]) for name in _shared(seeds)}


def deviations(seeds: Sequence[Mapping[str, float]]) -> dict[str, float]:
    """Each metric's sample standard deviation."""
    return {
        name: sqrt(fsum((metrics[name] - mean) ** 2 for metrics in seeds) / (len(seeds) - 1))
        for name, mean in mean_metrics(seeds).items()
        if name != BOUND
    }


def _shared(mappings: Sequence[Mapping[str, Any]]) -> list[str]:
    return [key for key in mappings[0] if all(key in mapping for mapping in mappings)]


def _mean(values: Sequence[Any]) -> Any:
    first = values[0]
    # Counts of rows stay whole, and a figure that all seeds agree on stays exact.
    if values.count(first) == len(values) and not isinstance(first, dict):
        return first
    if any(value is None for value in values):
        return None
    if isinstance(first, bool):
        return any(values)
    if isinstance(first, int | float):
        return fsum(values) / len(values)
    if isinstance(first, dict):
        return {key: _mean([value[key] for value in values]) for key in _shared(values)}
    if isinstance(first, list):
        return [_mean(column) for column in zip(*values, strict=False)]
    return first

"""Which model to take: the fairest that costs little skill, unless a simpler one is as fair."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fairfront.core import pareto
from fairfront_train.metrics import Metric
from fairfront_train.scores import Scores

MAX_COST = 0.1
_NORMAL_QUANTILE = 1.96
_RANGE_POINTS = 10


@dataclass(frozen=True)
class Skill:
    """A metric of the task, and what it reads with no model."""

    metric: Metric
    chance: float
    least: float = 0.05
    """The share of the way from chance to a perfect score under which a model is near chance."""

    def of(self, metrics: pareto.Metrics) -> float:
        """How much better than no model."""
        value = metrics.get(self.metric.name, self.chance)
        return pareto.cost(self.metric, self.chance) - pareto.cost(self.metric, value)

    def near_chance(self, metrics: pareto.Metrics) -> bool:
        """Whether a model has hardly learnt the task. It then looks fair, and may even look accurate."""
        return self.of(metrics) < self.least * pareto.cost(self.metric, self.chance)


@dataclass(frozen=True)
class _Figure:
    """A cost in points, and its errors under the resamples that all models share. Unaudited, it has none."""

    value: float
    errors: np.ndarray

    def is_above(self, other: "_Figure", standard_errors: float) -> bool:
        count = min(len(self.errors), len(other.errors))
        noise = math.sqrt(np.mean((self.errors[:count] - other.errors[:count]) ** 2)) if count else 0.0
        return self.value - other.value > standard_errors * noise


@dataclass(frozen=True)
class Candidate:
    scores: Scores
    is_simple: bool
    """Whether it is a simple method, and not a network."""
    parts: int
    """How many act on the attribute."""


def recommend(models: Sequence[Candidate], skill: Skill, goals: Sequence[Metric], max_cost: float) -> int:
    """The index of a point of the front or of a simple method."""
    skills = [skill.of(own.scores.metrics) for own in models]

    def within_noise(among: Sequence[int], metrics: Sequence[Metric]) -> list[int]:
        figures = dict(zip(among, _summed([models[index].scores for index in among], metrics), strict=True))
        best = min(figures.values(), key=lambda figure: figure.value)
        # A network is picked from many, which flatters it, so a simple method gets more room.
        return [
            i for i in among if not figures[i].is_above(best, _NORMAL_QUANTILE if models[i].is_simple else 1)
        ]

    # On few dev rows, one lucky network would otherwise set a bar that no other model can reach.
    tied = within_noise(range(len(models)), [skill.metric]) if max_cost else []
    best = max((skills[index] for index in tied if models[index].is_simple), default=max(skills))
    left = [index for index, own in enumerate(skills) if own >= best - max_cost * max(best, 0)]
    left = [i for i in left if not models[i].is_simple or _stands(models[i], models, goals)]
    for metrics in ([goal for goal in goals if goal is not skill.metric], [skill.metric]):
        left = within_noise(left, metrics)
    return min(left, key=lambda index: (not models[index].is_simple, models[index].parts, -skills[index]))


def _stands(own: Candidate, rivals: Sequence[Candidate], goals: Sequence[Metric]) -> bool:
    """Whether it is beaten, if at all, only by networks and only within noise.

    The best of many networks is ahead on dev rows by luck alone, which must not rule out a simple method.
    Leads that are each unclear may be clear together, so their sum is judged too.
    """
    for rival in rivals:
        pair = [own.scores, rival.scores]
        if 0 not in pareto.non_dominated([each.metrics for each in pair], goals):
            figures = [_summed(pair, goals), *(_summed(pair, [goal]) for goal in goals)]
            if rival.is_simple or any(ours.is_above(theirs, _NORMAL_QUANTILE) for ours, theirs in figures):
                return False
    return True


def _summed(models: Sequence[Scores], metrics: Sequence[Metric]) -> list[_Figure]:
    """Each model's costs, added up. A gap counts as no less than what shuffled groups give."""
    values, errors = np.zeros(len(models)), [list[np.ndarray]() for _ in models]
    for metric in metrics:
        name, unit = metric.name, metric.unit
        costs = [pareto.cost(metric, own.metrics[name]) for own in models]
        # A metric in units of its own is scaled by its range.
        is_sized = unit.of_label or math.isfinite(unit.high - unit.low)
        point = unit.point if is_sized else np.ptp(costs) / _RANGE_POINTS or 1.0
        floors = [pareto.cost(metric, own.shuffled[name]) for own in models if name in own.shuffled]
        values += np.maximum(costs, np.mean(floors) if floors else -np.inf) / point
        for own, scores in zip(errors, models, strict=True):
            if draws := scores.draws.get(name):
                own.append(
                    (pareto.cost(metric, np.array(draws)) - pareto.cost(metric, scores.metrics[name])) / point
                )
    return [
        _Figure(value, np.sum(own, axis=0) if own else np.empty(0))
        for value, own in zip(values, errors, strict=True)
    ]

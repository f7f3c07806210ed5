"""Which of several studies' fronts is better, judged by hypervolume on the test rows that they share."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from statistics import fmean

import numpy as np
from numpy.typing import NDArray

from fairfront.core import pareto
from fairfront.core.results import Results
from fairfront_train.metrics import Metric
from fairfront_train.scores import Scores

_RISK = 0.05
# The best of several equal models reads too well by some b. With k times their noise added, that becomes
# √(1 + k²) b. At k = 1 the estimate of b is lowest just when the luck is greatest, so k is larger.
_AMPLIFIED = 4


@dataclass(frozen=True)
class Volume:
    """A front's test hypervolume."""

    value: float
    draws: NDArray[np.float64]
    luck: float
    """How much of the value may come from having many models, some of which drew good test rows."""


@dataclass(frozen=True)
class Lead:
    """One study's test hypervolume minus another's."""

    study: str
    over: str
    value: float
    interval: list[float]

    @property
    def clear(self) -> bool:
        return self.interval[0] > 0


@dataclass(frozen=True)
class Ranking:
    leads: list[Lead]
    """The study with the largest hypervolume against each of the others."""
    unbeaten: dict[str, tuple[int, int]]
    """For each other study: how many of its models the leader's do not beat, and how many it has."""
    idle: int
    """How many models are left out because they hardly learnt the task."""

    @property
    def best(self) -> str | None:
        """The study whose front is clearly better than every other."""
        return self.leads[0].study if all(lead.clear for lead in self.leads) else None


class Obstacle(Enum):
    DATA = auto()
    OBJECTIVES = auto()
    CONSTRAINTS = auto()
    VERSIONS = auto()
    UNFINISHED = auto()
    NO_TEST_SCORES = auto()
    NO_SKILL = auto()
    UNMEASURED = auto()
    NO_RESAMPLES = auto()


@dataclass(frozen=True)
class Unranked:
    obstacle: Obstacle
    study: str


def rank(studies: dict[str, Results]) -> Ranking | Unranked:
    """The keys are the studies' labels."""
    first = next(iter(studies.values()))
    faults = {label: _faults(study, first) for label, study in studies.items()}
    for obstacle in Obstacle:
        for label in (label for label in studies if faults[label][obstacle]):
            return Unranked(obstacle, label)
    fronts = {label: _useful_front(study) for label, study in studies.items()}
    volumes = {label: resampled_volume(front, first.goals) for label, front in fronts.items()}
    leader, *others = sorted(volumes, key=lambda label: -volumes[label].value)
    pairs = math.comb(len(studies), 2)
    return Ranking(
        [Lead(leader, other, *paired_lead(volumes[leader], volumes[other], pairs)) for other in others],
        {o: (_unbeaten(fronts[o], fronts[leader], first.goals), len(fronts[o])) for o in others},
        sum(len(study.front) - len(fronts[label]) for label, study in studies.items()),
    )


def resampled_volume(front: Sequence[Scores], objectives: Sequence[Metric]) -> Volume:
    names = [metric.name for metric in objectives]

    def volume(figures: NDArray[np.float64]) -> float:
        return pareto.hypervolume([dict(zip(names, row, strict=True)) for row in figures], objectives)

    measured = np.array([[model.metrics[name] for name in names] for model in front])
    draws = np.array([[model.draws[name] for name in names] for model in front]).transpose(2, 0, 1)
    value = volume(measured)
    noisier = fmean(map(volume, measured + _AMPLIFIED * (draws - measured)))
    luck = (noisier - value) / (math.hypot(1, _AMPLIFIED) - 1)
    return Volume(value, np.array([volume(draw) for draw in draws]), luck)


def paired_lead(first: Volume, second: Volume, pairs: int = 1) -> tuple[float, list[float]]:
    """First minus second, with a 95% interval that holds for so many pairs at once.

    The audit resamples the same rows in the same way in every study, so the draws are paired.
    """
    from scipy.special import stdtrit

    value, draws = first.value - second.value, first.draws - second.draws
    quantile = stdtrit(len(draws) - 1, 1 - _RISK / 2 / pairs)
    reach = float(quantile * draws.std(ddof=1) + abs(first.luck - second.luck))
    return value, [value - reach, value + reach]


def _faults(study: Results, first: Results) -> dict[Obstacle, bool]:
    front = _useful_front(study)
    return {
        Obstacle.DATA: study.fingerprint != first.fingerprint,
        Obstacle.OBJECTIVES: set(study.goals) != set(first.goals),
        Obstacle.CONSTRAINTS: set(study.constraints) != set(first.constraints),
        Obstacle.VERSIONS: study.versions.get("fairfront") != first.versions.get("fairfront"),
        Obstacle.UNFINISHED: study.state != "finished",
        Obstacle.NO_TEST_SCORES: not all(trial.test_scores for trial in study.front),
        Obstacle.NO_SKILL: not front,
        Obstacle.UNMEASURED: not all(name in own.metrics for own in front for name in study.objectives),
        Obstacle.NO_RESAMPLES: not all(own.draws.get(name) for own in front for name in study.objectives),
    }


def _useful_front(study: Results) -> list[Scores]:
    """A model near chance has no gap and no leakage, and would win a large volume for nothing."""
    useful = (trial for trial in study.front if not study.skill.near_chance(trial.dev))
    return [trial.test_scores for trial in useful if trial.test_scores]


def _unbeaten(front: list[Scores], rivals: list[Scores], objectives: Sequence[Metric]) -> int:
    ours, theirs = (pareto.costs([model.metrics for model in each], objectives) for each in (front, rivals))
    return sum(not (theirs <= costs).all(1).any() for costs in ours)

"""What the search as a whole shows: whether more trials would help, and whether adversaries were fooled."""

from dataclasses import dataclass
from enum import Enum, auto
from statistics import median

from fairfront.core.results import Results

FOOLED_BY = 0.05
_FEWEST_TRIALS_FOR_TREND = 16
_STILL_RISING = 0.05
"""The share of all the hypervolume gained that the last quarter of the trials must have brought."""


class Trend(Enum):
    GRID = auto()
    TOO_FEW = auto()
    FLAT = auto()
    LEVELLING = auto()
    RISING = auto()


@dataclass(frozen=True)
class LateGain:
    """What the last quarter of the trials did to the dev hypervolume."""

    trend: Trend
    trials: int = 0
    before: float = 0.0
    after: float = 0.0


@dataclass(frozen=True)
class AttackersLead:
    """How far attackers beat the training adversary on dev rows, over the points that have one."""

    points: int
    fooled: int
    median: float


def late_gain(results: Results) -> LateGain:
    volumes = [volume for volume in results.hypervolume_by_trial.values() if volume > 0]
    if results.spec.get("sampler") == "grid":
        return LateGain(Trend.GRID)
    if len(volumes) < _FEWEST_TRIALS_FOR_TREND:
        return LateGain(Trend.TOO_FEW)
    late = len(volumes) // 4
    before, after = volumes[-late - 1], volumes[-1]
    trend = Trend.RISING if after - before > _STILL_RISING * (after - volumes[0]) else Trend.LEVELLING
    return LateGain(Trend.FLAT if after == before else trend, late * results.repeats, before, after)


def attackers_lead(results: Results) -> AttackersLead | None:
    scores = [trial.dev for trial in results.usable if "adversary_accuracy" in trial.dev]
    if not (leads := [dev["leakage"] - dev["adversary_accuracy"] for dev in scores]):
        return None
    return AttackersLead(len(leads), sum(lead > FOOLED_BY for lead in leads), median(leads))

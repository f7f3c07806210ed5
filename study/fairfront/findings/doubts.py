"""The ways in which a point's own figures flatter it, beyond what sampling explains."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from fairfront.core.pareto import Constraint, cost
from fairfront.core.results import SPLITS, Results, Split, Trial
from fairfront.findings.measurements import retrained
from fairfront_train.metrics import Metric
from fairfront_train.scores import Scores

_WORST_CALIBRATION = 0.05


@dataclass(frozen=True)
class OneClass:
    split: Split


@dataclass(frozen=True)
class NearChance:
    metric: Metric
    value: float


@dataclass(frozen=True)
class SeedsNearChance:
    weak: int
    seeds: int


@dataclass(frozen=True)
class MissedRate:
    wanted: float
    selected: float | None


@dataclass(frozen=True)
class Breach:
    """A constraint that the point meets on dev rows and breaks on test rows."""

    constraint: Constraint
    metric: Metric
    value: float


@dataclass(frozen=True)
class ColumnBreach:
    """One of several protected columns alone breaks a limit on the leakage of their intersection."""

    constraint: Constraint
    column: str
    split: Split
    leakage: float
    chance: float


@dataclass(frozen=True)
class Unmeasured:
    """The test rows cannot show a figure that the point was chosen by."""

    name: str


@dataclass(frozen=True)
class Miscalibrated:
    error: float


@dataclass(frozen=True)
class Decline:
    """An objective is worse on test rows than on dev rows, or with `fresh_seeds` worse again."""

    metric: Metric
    before: float
    after: float
    fresh_seeds: bool = False


@dataclass(frozen=True)
class FailedCheck:
    reason: str
    fresh_seed: bool = False


_OfSkill = OneClass | NearChance | SeedsNearChance | MissedRate | Miscalibrated
Doubt = _OfSkill | Breach | ColumnBreach | Unmeasured | Decline | FailedCheck


def doubts(results: Results, trial: Trial) -> list[Doubt]:
    """A point has none until its audit has ended."""
    found = list(_of_scores(results, trial, trial.test_scores)) if trial.test_scores else []
    failed = [FailedCheck(reason, task.kind == "retrain") for task, reason in results.failed_checks_of(trial)]
    return [*found, *dict.fromkeys([each for each in failed if not each.fresh_seed] or failed)]


def column_breaches(trial: Trial, constraints: Iterable[Constraint]) -> list[ColumnBreach]:
    bounds = [c for c in constraints if c.key == "leakage" and c.comparison in ("<", "<=")]
    found: dict[tuple[Constraint, str], ColumnBreach] = {}
    for split in reversed(SPLITS):
        for column, own in trial.columns(split).items():
            for bound in (bound for bound in bounds if "leakage" in own and not bound.holds(own)):
                breach = ColumnBreach(bound, column, split, own["leakage"], own["leakage_chance"])
                found.setdefault((bound, column), breach)
    return list(found.values())


def _of_scores(results: Results, trial: Trial, test: Scores) -> Iterator[Doubt]:
    skill = results.skill
    if test.one_class:
        yield OneClass("test")
    if skill.near_chance(trial.dev):
        yield NearChance(skill.metric, trial.dev[skill.metric.name])
    elif weak := sum(skill.near_chance(seed.dev) for seed in results.seeds_of(trial)):
        yield SeedsNearChance(weak, len(trial.repeats))
    if results.misses_rate(trial):
        yield MissedRate(results.spec["select_rate"], test.selection_rate)
    figures, chosen_by = trial.figures("test"), [*results.objectives, *(c.key for c in results.constraints)]
    lost = trial.figures("dev").keys() - figures
    yield from (Unmeasured(name) for name in dict.fromkeys(chosen_by) if name in lost)
    for bound in results.constraints:
        if bound.key in figures and trial.meets([bound]) and not bound.holds(figures):
            yield Breach(bound, results.metrics[bound.metric], figures[bound.key])
    yield from column_breaches(trial, results.constraints)
    if test.intervals.get("ece", [0])[0] > _WORST_CALIBRATION:
        yield Miscalibrated(test.metrics["ece"])
    sizes, fresh = results.data["splits"], retrained(trial, results.goals)
    # Dev is a sample too, so the difference of the two varies √2 times as much as either.
    # Folds hold more rows, and so add less.
    spread = math.sqrt(1 + (sizes["test"] / (sizes["train"] + sizes["dev"]) if results.folds else 1))
    for goal in (goal for goal in results.goals if goal.name in trial.dev and goal.name in test.metrics):
        dev, value, (low, high) = trial.dev[goal.name], test.metrics[goal.name], test.intervals[goal.name]
        # A difference of less than one point is no reason for doubt, however narrow the interval.
        margin, least = (high - low) / 2, goal.unit.point
        if cost(goal, value) - cost(goal, dev) > max(spread * margin, least):
            yield Decline(goal, dev, value)
        if (mean := fresh.get(goal.name)) and cost(goal, mean.value) - cost(goal, value) > max(margin, least):
            yield Decline(goal, value, mean.value, fresh_seeds=True)

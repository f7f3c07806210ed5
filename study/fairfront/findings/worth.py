"""Whether a model, or any of its study, is worth having: better than chance, and fairer than a plain one."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import Enum, auto

from fairfront.core.results import Results, Trial
from fairfront.findings.differences import Difference, Verdict, differences


class Shortfall(Enum):
    NO_MODEL_HAS_SKILL = auto()
    NO_SKILL = auto()
    NO_MODEL_IS_FAIRER = auto()
    NOT_FAIRER = auto()
    IS_PLAIN = auto()


@dataclass(frozen=True)
class Beaten:
    """On test rows a simple method is clearly better in one objective, and worse in none."""

    number: int
    method: str


def shortfalls(results: Results, point: Trial) -> Iterator[Shortfall | Beaten]:
    """They are judged on test rows, so a point has none until its audit has ended."""
    if point is results.plain:
        yield Shortfall.IS_PLAIN
    if not point.test:
        return
    others = [trial for trial in results.front if trial is not point and trial.test]

    def any_clear(leads: Callable[[Results, Trial], list[Difference]], trials: list[Trial]) -> bool:
        # Among many models, one would seem clear by luck.
        found = (each.widened(len(trials)) for trial in trials for each in leads(results, trial))
        return any(each.verdict is Verdict.BETTER for each in found)

    if _over_chance(results, point) and not any_clear(_over_chance, [point]):
        yield Shortfall.NO_SKILL if any_clear(_over_chance, others) else Shortfall.NO_MODEL_HAS_SKILL
    if _over_plain(results, point) and not any_clear(_over_plain, [point]):
        if not any_clear(_over_plain, [t for t in others if not results.skill.near_chance(t.dev)]):
            yield Shortfall.NO_MODEL_IS_FAIRER
        elif point is not results.plain:
            yield Shortfall.NOT_FAIRER
    for simple in results.simple:
        found = differences(simple, point, results.goals)
        never_worse = len(found) == len(results.goals) and all(
            each.value == 0 or each.is_gain for each in found
        )
        if never_worse and any(each.verdict is Verdict.BETTER for each in found):
            yield Beaten(simple.number, simple.method)


def _over_chance(results: Results, trial: Trial) -> list[Difference]:
    intervals = trial.test_scores.intervals if trial.test_scores else {}
    return [
        Difference(own.metric, trial.test[name] - own.chance, [end - own.chance for end in intervals[name]])
        for own in (results.skill, results.paid_in)
        if (name := own.metric.name) in intervals and not own.metric.unit.of_label
    ]


def _over_plain(results: Results, trial: Trial) -> list[Difference]:
    return differences(trial, results.plain, results.fairness)

"""Whether a study has found a less discriminatory alternative to the incumbent."""

from dataclasses import dataclass
from enum import Enum, auto

from fairfront.core.pareto import cost
from fairfront.core.results import INCUMBENT, Results, Trial
from fairfront.findings.differences import Difference, Verdict, differences


class Answer(Enum):
    YES = auto()
    AT_A_COST = auto()
    NOT_SHOWN = auto()


@dataclass(frozen=True)
class Alternative:
    trial: Trial
    answer: Answer
    fairer: list[Difference]
    """The gaps in which it is clearly better on test rows."""
    skill: Difference


def alternative(results: Results, trial: Trial | None = None) -> Alternative | None:
    """For one model, or else for the fairest of those that are as skilful as the incumbent on dev rows."""
    incumbent, skill = results.reference_model(INCUMBENT), results.paid_in
    # A low leakage changes nobody's outcome.
    gaps = [
        own for own in (*results.fairness, *results.headline) if own.compares and own.needs == "predictions"
    ]
    if incumbent is None or not gaps:
        return None
    rivals = [
        t for t in results.front if gaps[0].name in t.steering and skill.of(t.dev) >= skill.of(incumbent.dev)
    ]
    trial = trial or min(
        rivals, key=lambda t: cost(gaps[0], t.steering[gaps[0].name]), default=results.recommended
    )
    if trial is None or not (paid := differences(trial, incumbent, [skill.metric])):
        return None
    found = differences(trial, incumbent, list({own.name: own for own in gaps}.values()))
    fairer = [each for each in found if each.verdict is Verdict.BETTER]
    if not fairer or any(each.verdict is Verdict.WORSE for each in found):
        return Alternative(trial, Answer.NOT_SHOWN, fairer, paid[0])
    return Alternative(
        trial, Answer.AT_A_COST if paid[0].verdict is Verdict.WORSE else Answer.YES, fairer, paid[0]
    )

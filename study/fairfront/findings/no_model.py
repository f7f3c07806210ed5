"""Why no model can be chosen."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto

from fairfront.core.pareto import Constraint
from fairfront.core.results import Results, Trial
from fairfront.findings.leakage import LeakageScale, leakage_scale


class Unusable(Enum):
    NONE_COMPLETE = auto()
    ONE_CLASS = auto()
    UNDER_SOME_SEED = auto()


@dataclass(frozen=True)
class Unmet:
    constraints: Sequence[Constraint]
    nearest: Trial
    figures: dict[str, float]
    """The nearest point's skill on dev rows, and its figures that the constraints bound."""
    scale: LeakageScale | None
    """It is given if a constraint's chance level depends on the number of groups."""
    few_attacked: bool
    """Whether a constraint needs attackers, which only the audited models have met."""


def why_no_model(results: Results, constraints: Sequence[Constraint]) -> Unusable | Unmet:
    if not results.usable:
        if results.repeats > 1:
            return Unusable.UNDER_SOME_SEED
        is_any_complete = any(trial.state == "complete" for trial in results.trials)
        return Unusable.ONE_CLASS if is_any_complete else Unusable.NONE_COMPLETE
    nearest = min(results.usable, key=lambda trial: trial.violation(constraints))
    dev, names = nearest.figures("dev"), [results.task_metric.name, *(each.key for each in constraints)]
    on_leakage = any(c.metric.startswith("leakage") and c.metric != "leakage_hidden" for c in constraints)
    scale = leakage_scale(results, nearest, "dev") if on_leakage else None
    on_attacks = any(results.metrics[each.metric].needs == "attackers" for each in constraints)
    figures = {name: dev[name] for name in names if name in dev}
    return Unmet(constraints, nearest, figures, scale, on_attacks and not results.attacks_every_trial)

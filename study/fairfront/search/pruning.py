"""Which trials to stop early, by their Pareto rank among earlier trials at the same point of training."""

import math
from collections.abc import Mapping, Sequence

from fairfront.core.pareto import Constraint, Metrics, non_dominated, with_attributes
from fairfront.core.tasks import Outcome, PruningReference
from fairfront_train.metrics import Metric

RUNGS = (0.5, 1.0)
"""The shares of its epochs after which a trial is judged. Stopping at the last saves the audit."""


def rung_epochs(epochs: int) -> list[int]:
    return [math.ceil(round(share * epochs, 6)) for share in RUNGS]


def choose_reference_trials(
    outcomes: Mapping[int, Outcome], objectives: list[Metric], constraints: list[Constraint]
) -> list[int]:
    """Of the trials that could stand on the front, those of the first Pareto rank at some rung."""
    numbers = [
        number
        for number, outcome in outcomes.items()
        if is_comparable(outcome, objectives) and _is_eligible(outcome, constraints)
    ]
    chosen: set[int] = set()
    for rung in range(len(RUNGS)):
        best = non_dominated([outcomes[number].intermediate_metrics[rung] for number in numbers], objectives)
        chosen.update(numbers[index] for index in best)
    return sorted(chosen)


def is_comparable(outcome: Outcome, objectives: list[Metric]) -> bool:
    """A trial's rungs hold only the objectives of its day, which may since have changed."""
    rungs = outcome.intermediate_metrics
    return bool(rungs) and all(metric.name in rung for metric in objectives for rung in rungs)


def reference_for(objectives: list[Metric], rungs: list[list[dict[str, float]]]) -> PruningReference:
    # A rung's scores are rough, and the order of close trials still changes after it.
    margins = {each.name: each.unit.point * (1 if each.higher_is_better else -1) for each in objectives}
    return PruningReference(margins=margins, intermediate_metrics=rungs)


def should_prune(intermediate_metrics: Sequence[Metrics], reference: PruningReference) -> bool:
    """Whether, at its latest rung, one reference trial is clearly better in every objective at once."""
    ours, margins = intermediate_metrics[-1], reference["margins"].items()
    if any(name not in ours for name, _ in margins):
        return False
    others = (trial[len(intermediate_metrics) - 1] for trial in reference["intermediate_metrics"])
    return any(all((other[name] - ours[name]) / margin > 1 for name, margin in margins) for other in others)


def _is_eligible(outcome: Outcome, constraints: list[Constraint]) -> bool:
    if not outcome.scores:
        return False
    dev = outcome.scores["dev"]
    figures = with_attributes(dev["metrics"], dev.get("by_attribute", {}))
    return not dev["one_class"] and all(constraint.holds(figures) for constraint in constraints)

"""Which trials to stop early, by their Pareto rank among earlier trials at the same point of training."""

import math
from collections.abc import Mapping, Sequence

from fairfront.core.pareto import Constraint, Metrics, costs, non_dominated, with_attributes
from fairfront.core.tasks import Outcome, PruningReference
from fairfront_train.targets.classes.metrics import METRICS

RUNGS = (0.5, 1.0)
"""The shares of its epochs after which a trial is judged. Stopping at the last saves the audit."""


def rung_epochs(epochs: int) -> list[int]:
    return [math.ceil(round(share * epochs, 6)) for share in RUNGS]


def choose_reference_trials(
    outcomes: Mapping[int, Outcome], objectives: list[str], constraints: list[Constraint]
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


def is_comparable(outcome: Outcome, objectives: list[str]) -> bool:
    """A trial's rungs hold only the objectives of its day, which may since have changed."""
    return bool(outcome.intermediate_metrics) and outcome.intermediate_metrics[0].keys() >= set(objectives)


def should_prune(intermediate_metrics: Sequence[Metrics], reference: PruningReference) -> bool:
    """Whether, at its latest rung, one reference trial is clearly better in every objective at once."""
    others = costs(
        [trial[len(intermediate_metrics) - 1] for trial in reference["intermediate_metrics"]],
        reference["objectives"],
    )
    # A rung's scores are rough, and the order of close trials still changes after it.
    margins = [METRICS[name].unit.point for name in reference["objectives"]]
    hoped_for = costs([intermediate_metrics[-1]], reference["objectives"]) - margins
    return bool((others < hoped_for).all(1).any())


def _is_eligible(outcome: Outcome, constraints: list[Constraint]) -> bool:
    if not outcome.scores:
        return False
    dev = outcome.scores["dev"]
    figures = with_attributes(dev["metrics"], dev.get("by_attribute", {}))
    return not dev["one_class"] and all(constraint.holds(figures) for constraint in constraints)

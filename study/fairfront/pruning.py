"""Which trials are hopeless, by their Pareto rank among earlier trials at the same point of training."""

import math
from collections.abc import Mapping, Sequence

import moocore
import numpy as np

from fairfront.pareto import Limit, Metrics, costs
from fairfront.tasks import Outcome, Rivals

RUNGS = (0.3, 0.5, 0.7, 1.0)
"""The shares of its epochs after which a trial is judged. Stopping at the last saves the audit."""
UNGLANCED = ("leakage_output", "leakage_within_label", "leakage_linear")
"""The objectives that a rung cannot estimate."""
_LEAST_RANK = 1
_MARGIN = 0.01


def rung_epochs(epochs: int) -> list[int]:
    return [math.ceil(round(share * epochs, 6)) for share in RUNGS]


def choose_rivals(outcomes: Mapping[int, Outcome], objectives: list[str], limits: list[Limit]) -> list[int]:
    """Of the trials that could stand on the front, those that rank high enough at a rung to matter."""
    numbers = [number for number, outcome in outcomes.items() if _is_eligible(outcome, limits)]
    chosen: set[int] = set()
    for rung in range(len(RUNGS) if numbers else 0):
        ranks = _ranks(costs([outcomes[number].glances[rung] for number in numbers], objectives))
        chosen.update(number for number, rank in zip(numbers, ranks, strict=True) if rank < _LEAST_RANK)
    return sorted(chosen)


def is_hopeless(glances: Sequence[Metrics], rivals: Rivals) -> bool:
    """At its latest rung. A trial that no rival beats in every objective at once always goes on."""
    if not rivals["glances"]:
        return False
    others = costs([rival[len(glances) - 1] for rival in rivals["glances"]], rivals["objectives"])
    hoped_for = costs([glances[-1]], rivals["objectives"]) - _MARGIN
    return bool(_ranks(np.vstack([hoped_for, others]))[0] >= _LEAST_RANK)


def _is_eligible(outcome: Outcome, limits: list[Limit]) -> bool:
    if not (outcome.scores and outcome.glances):
        return False
    dev = outcome.scores["dev"]
    return not dev["one_class"] and all(limit.holds(dev["metrics"]) for limit in limits)


def _ranks(matrix: np.ndarray) -> np.ndarray:
    """0 for the points that nothing beats, 1 for those beaten only by them, and so on."""
    if matrix.shape[1] == 1:
        return np.unique(matrix[:, 0], return_inverse=True)[1]
    ranks = moocore.pareto_rank(matrix)
    return np.asarray(ranks - ranks.min())

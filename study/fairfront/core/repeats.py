"""With `repeats`, a setting is judged by the mean of its seeds, and never by one of them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from fairfront.core.means import deviations, mean_scores
from fairfront.core.pareto import Constraint
from fairfront.core.results import SPLITS, Model, Results, Trial


def mean_trials(results: Results) -> list[Trial]:
    """One for each setting that has begun."""
    size = results.repeats
    firsts = range(0, len(results.trials), size) if size > 1 else ()
    return [_mean_trial(results.trials[first : first + size], results) for first in firsts]


def first_meeting(seeds: Sequence[Trial], constraints: Sequence[Constraint]) -> Trial | None:
    """The seed whose model is given out. It is the first that will do, and not the best."""
    return next((seed for seed in seeds if seed.meets(constraints)), None)


def averaged(seeds: Sequence[Model]) -> dict[str, Any]:
    """The fields of a model that stands for them all. A split has figures only once every seed has."""
    fields: dict[str, Any] = {"spread": {}}
    for split in SPLITS:
        scores = [own for seed in seeds if (own := seed.scores(split))]
        fields[f"{split}_scores"] = None
        if len(scores) == len(seeds):
            fields[f"{split}_scores"] = mean_scores(scores)
            fields["spread"][split] = deviations([each.metrics for each in scores])
    return fields | {"seed_tests": [seed.test for seed in seeds] if fields["test_scores"] else []}


def _mean_trial(seeds: Sequence[Trial], results: Results) -> Trial:
    numbers = list(range(seeds[0].number, seeds[0].number + results.repeats))
    unscored: dict[str, Any] = {"repeats": numbers, "dev_scores": None, "test_scores": None}
    # The mean of the seeds that survived would be a lucky one.
    if failed := next((seed for seed in seeds if seed.state == "failed"), None):
        return replace(failed, **unscored)
    if len(seeds) < results.repeats or any(seed.state != "complete" for seed in seeds):
        return replace(seeds[0], state="running", **unscored)
    model = first_meeting(seeds, results.constraints) or seeds[0]
    return replace(model, **unscored | averaged(seeds))

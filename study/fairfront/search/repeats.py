"""The history as a sampler sees it when each setting is trained under several seeds."""

from collections.abc import Sequence
from dataclasses import replace

from fairfront.core.means import mean_metrics
from fairfront.core.pareto import with_attributes
from fairfront.core.tasks import Outcome
from fairfront.store.schema import TrialRecord


def by_setting(history: Sequence[TrialRecord], repeats: int) -> Sequence[TrialRecord]:
    """One record for each setting, numbered from 0, with the mean of its seeds' dev metrics."""
    if repeats == 1:
        return history
    groups = (history[first : first + repeats] for first in range(0, len(history), repeats))
    return [
        TrialRecord(replace(seeds[0].plan, number=number), _together([seed.outcome for seed in seeds]))
        for number, seeds in enumerate(groups)
    ]


def _together(outcomes: list[Outcome | None]) -> Outcome | None:
    ended = [outcome for outcome in outcomes if outcome]
    if len(ended) < len(outcomes):
        return None
    if failed := [outcome for outcome in ended if outcome.failure is not None]:
        # The settings are to blame if they are for any one of the failures.
        return min(failed, key=lambda outcome: outcome.infrastructure_failure)
    dev = [outcome.scores["dev"] for outcome in ended]
    metrics = mean_metrics([with_attributes(own["metrics"], own.get("by_attribute", {})) for own in dev])
    judged = {"metrics": mean_metrics([own.get("judged", {}).get("metrics", {}) for own in dev])}
    return Outcome(
        {"dev": {"metrics": metrics, "judged": judged, "one_class": any(own["one_class"] for own in dev)}}
    )

"""Which models are held against the plain one, to see whether their decisions follow a suggested group."""

from collections.abc import Iterable, Mapping
from typing import Any
from zlib import crc32

from fairfront.core.results import Results, Trial
from fairfront.core.tasks import Outcome, Task


def task_for(results: Results, trials: Iterable[Trial]) -> list[Task]:
    """One task, if any of these lacks the figure. It fits an attacker on the inputs once for them all."""
    if (plain := results.stored_plain) is None or not results.has_label:
        return []
    numbers = sorted({trial.number for trial in trials} - {plain.number, *results.proxies})
    return [Task("proxies", plain.number, crc32(repr(numbers).encode()), trials=numbers)] if numbers else []


def wanted(results: Results) -> list[Task]:
    # A finished older study stays finished.
    if not results.spec.get("reference_models") or results.spec.get("max_cost") is None:
        return []
    return task_for(results, results.shown)


def measured(results: Results, done: Mapping[str, Outcome]) -> dict[int, dict[str, Any]]:
    outcomes = [outcome for key, outcome in done.items() if key.startswith("proxies-")]
    against = str(results.stored_plain.number) if outcomes and results.stored_plain else None
    found = (own.scores[against] for own in outcomes if against in own.scores)
    return {int(number): figures for own in found for number, figures in own.items()}

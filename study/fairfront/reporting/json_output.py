"""A study's status, trials and front, as `--json` prints them."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from fairfront.core.results import SPLITS, Model, Results, Trial
from fairfront.findings.credit import credits
from fairfront.reporting.running import running_trials
from fairfront.reporting.wording.cautions import doubt_sentences


def status_json(results: Results) -> dict[str, Any]:
    states = Counter(trial.state for trial in results.trials)
    return {
        "name": results.name,
        "state": results.state,
        "trials": results.trials_wanted,
        **{state: states[state] for state in ("complete", "pruned", "failed", "running")},
        "front": [trial.number for trial in results.front],
        "recommended": results.recommended.number if results.recommended else None,
        "reference_models": reference_models_json(results),
        "objectives": results.objectives,
        "parts": {
            part: {each.metric.name: {"value": each.value, "interval": each.interval} for each in own}
            for part, own in credits(results).items()
        },
        "failures": [{"task": task, "reason": reason} for task, reason in results.failures.items()],
        "stopped_by": results.stopped_by,
        "tags": results.spec.get("tags", {}),
        "id": results.id,
        "changes": results.changes,
        "running_trials": [
            {name: getattr(trial, name) for name in ("number", "method", "epoch", "most_epochs", "latest")}
            for trial in running_trials(results)
        ],
    }


def reference_models_json(results: Results) -> list[dict[str, Any]]:
    """The simple methods come first. Only they are trials, and so have a `number`."""
    models: list[tuple[Model, dict[str, Any]]] = [
        (t, {"name": t.baseline, "number": t.number, "matched_to": None}) for t in results.simple
    ]
    models += [
        (m, {"name": m.name, "number": None, "matched_to": m.matched_to}) for m in results.reference_models
    ]
    return [
        {
            **identity,
            "dev": model.dev,
            "test": model.test,
            "intervals": model.test_scores.intervals if model.test_scores else {},
            **_breakdowns(model),
            "failure": model.failure,
            "repeats": repeats_json(model),
        }
        for model, identity in models
    ]


def trials_json(results: Results) -> list[dict[str, Any]]:
    chance = results.leakage_chance("dev")
    return [
        {
            "number": trial.number,
            "state": trial.state,
            "params": trial.params,
            "dev": trial.dev,
            "method": trial.method,
            "baseline": trial.baseline,
            "origin": trial.origin,
            "one_class": trial.one_class,
            "failure": trial.failure,
            "by_attribute": {"dev": trial.columns("dev")},
            "leakage_chance": {"dev": chance},
            "leakage_label": {"dev": _label_alone(results, "dev")},
            "repeats": repeats_json(results.point_of(trial.number), ["dev"]),
        }
        for trial in results.trials
    ]


def front_json(results: Results) -> list[dict[str, Any]]:
    return [point_json(trial, results) for trial in results.front]


def point_json(trial: Trial, results: Results) -> dict[str, Any]:
    """For a point of the front, or for one trial with its own scores."""
    scores, point = trial.test_scores, results.point_of(trial.number)
    return {
        "number": trial.number,
        "params": trial.params,
        "dev": trial.dev,
        "test": trial.test,
        "recommended": point is results.recommended,
        "method": trial.method,
        "intervals": scores.intervals if scores else {},
        "attackers": scores.attackers if scores else {},
        "retrained": trial.retrained,
        "doubts": doubt_sentences(results, trial),
        "estimates_attribute": results.estimates_attribute(trial),
        "follows_proxies": results.proxies.get(trial.number) or None,
        **_breakdowns(trial),
        "leakage_chance": {split: results.leakage_chance(split) for split in SPLITS},
        "leakage_label": {split: _label_alone(results, split) for split in SPLITS},
        "origin": trial.origin,
        "repeats": repeats_json(point),
    }


def _label_alone(results: Results, split: str) -> float | None:
    return results.references.get(split, {}).get("leakage_label")


def repeats_json(mean: Model, splits: Sequence[str] = SPLITS) -> dict[str, Any] | None:
    if not mean.repeats:
        return None
    return {
        "trials": mean.repeats,
        "mean": {split: getattr(mean, split) for split in splits},
        "sd": {split: mean.spread.get(split, {}) for split in splits},
    }


def _breakdowns(model: Model) -> dict[str, Any]:
    splits = {split: model.scores(split) for split in SPLITS}
    tables: dict[str, dict[str, Any]] = {
        name: {split: getattr(scores, name) if scores else {} for split, scores in splits.items()}
        for name in ("by_attribute", "by_group", "by_attribute_group", "switched")
    }
    return tables | {"selection_rate": {split: own and own.selection_rate for split, own in splits.items()}}

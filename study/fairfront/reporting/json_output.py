"""A study's status, trials and front, as `--json` prints them."""

from collections import Counter
from typing import Any

from fairfront.core.results import Results, Trial


def status_json(results: Results) -> dict[str, Any]:
    states = Counter(trial.state for trial in results.trials)
    return {
        "name": results.name,
        "state": results.state,
        "trials": results.trials_wanted,
        **{state: states[state] for state in ("complete", "pruned", "failed", "running")},
        "front": [trial.number for trial in results.front],
        "recommended": results.recommended.number if results.recommended else None,
    }


def trials_json(results: Results) -> list[dict[str, Any]]:
    return [
        {
            "number": trial.number,
            "state": trial.state,
            "params": trial.params,
            "dev": trial.dev,
            "method": trial.method,
            "baseline": trial.baseline,
            "one_class": trial.one_class,
            "failure": trial.failure,
        }
        for trial in results.trials
    ]


def front_json(results: Results) -> list[dict[str, Any]]:
    return [point_json(trial, results) for trial in results.front]


def point_json(trial: Trial, results: Results) -> dict[str, Any]:
    scores = trial.test_scores
    return {
        "number": trial.number,
        "params": trial.params,
        "dev": trial.dev,
        "test": trial.test,
        "recommended": trial is results.recommended,
        "method": trial.method,
        "intervals": scores.intervals if scores else {},
        "attackers": scores.attackers if scores else {},
        "retrained": trial.retrained,
        "doubts": trial.doubts,
    }

"""What each MLflow run should hold, as a function of the record alone."""

import hashlib
import json
import math
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple

from fairfront.core.means import mean_metrics
from fairfront.core.results import ReferenceModel, Results, Trial
from fairfront.reporting.formats import numbers_text
from fairfront.system.credentials import redact
from fairfront.tracking import notes
from fairfront_train.scores import Scores

SUMMARY = "summary"
NOTE_TAG = "mlflow.note.content"
CHART_TAG = "fairfront.chart"
ATTEMPT_TAG = "fairfront.attempt"
SETTING_TAG = "fairfront.setting"
"""With `repeats`: the numbers of a setting's trials, on each of their runs and on that of their mean."""
CURVES = "epoch"
"""The prefix of the training curves' keys."""
LEADING = "Training curves"
"""A run's page sorts its charts by key, capitals first, so a copy under this prefix leads the page."""
_HYPERVOLUME = "hypervolume"

# The charts load runs in descending order of role, and rely on these names for it.
Role = Literal["reference", "recommended", "no adversary", "front", "excluded", "dominated", "a seed"]

# Okabe and Ito's colours, which colour-blind people can tell apart.
COLOURS: dict[Role, str] = {
    "reference": "#000000",
    "recommended": "#d55e00",
    "front": "#0072b2",
    "no adversary": "#009e73",
    "dominated": "#c4c9cf",
    "excluded": "#e4e6e9",
    "a seed": "#8791a1",
}
_STATUS = {
    "complete": "FINISHED",
    "pruned": "KILLED",
    "failed": "FAILED",
    "running": "RUNNING",
    "interrupted": "KILLED",
}
_LONGEST_NAME = 100
_LONGEST_VALUE = 4000


class Point(NamedTuple):
    key: str
    step: int
    value: float


@dataclass(frozen=True)
class RunPlan:
    """One run. MLflow cannot change a logged value, so a score that is revised moves to a later step."""

    key: str
    name: str
    status: str
    started: int
    """Milliseconds since the Unix epoch. No digest covers it, since the record may give it in local time."""
    ended: int | None
    """None for a trial that has not ended, whose curves may yet grow."""
    params: dict[str, str]
    tags: dict[str, str]
    scores: list[Point]
    curves: list[Point]

    @cached_property
    def curves_digest(self) -> str:
        return digest(self.curves) if self.curves else ""

    @cached_property
    def data_digest(self) -> str:
        whole = digest(self.params, self.scores, self.curves_digest)
        return whole if self.ended else f"{whole} so far"


def is_curve(key: str) -> bool:
    return key == _HYPERVOLUME or key.startswith((f"{CURVES}/", f"{LEADING}/"))


def digest(*values: object) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True, default=str).encode()).hexdigest()[:16]


def safe_name(text: str) -> str:
    """The text as one part of an MLflow key. Different texts stay different."""
    if re.fullmatch(rf"\w[\w \-.]{{0,{_LONGEST_NAME}}}", text) and text == text.strip():
        return text
    kept = re.sub(r"[^\w\-]+", "_", text)[:_LONGEST_NAME].strip("_")
    return f"{kept}_{digest(text)[:6]}"


def safe_value(value: object) -> str:
    """A value that every MLflow back end stores as it is, with no password."""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
    text = redact(text).replace("\0", "").encode(errors="replace").decode()
    return text if len(text) <= _LONGEST_VALUE else text[: _LONGEST_VALUE - 1] + "…"


def roles(results: Results) -> dict[int, Role]:
    """Where each trial stands."""
    found: dict[int, Role] = {trial.number: "excluded" for trial in results.trials}
    found.update((trial.number, "dominated") for trial in results.eligible)
    found.update((trial.number, "front") for trial in results.front)
    if results.baseline:
        found[results.baseline.number] = "no adversary"
    if results.recommended:
        found[results.recommended.number] = "recommended"
    return found


def run_key(trial: Trial) -> str:
    return f"mean from {trial.repeats[0]}" if trial.repeats else str(trial.number)


def trial_plan(
    trial: Trial, role: Role, on_front: bool, interrupted: bool, context: notes.Context
) -> RunPlan:
    """An `interrupted` trial is one that was running when its study stopped."""
    state, unfinished = "interrupted" if interrupted else trial.state, trial.state == "running"
    tags = {
        "fairfront.trial": str(trial.number),
        "pareto": _flag(on_front),
        "role": role,
        "method": trial.method,
        "state": state,
        "baseline": trial.baseline,
        "origin": trial.origin,
        "failure": trial.failure,
        "one_class": "true" if trial.one_class else None,
        ATTEMPT_TAG: str(trial.attempt),
        "fairfront.suite": trial.dev_scores.suite if trial.dev_scores else None,
        CHART_TAG: _flag(on_front or role == "no adversary"),
        # Until then MLflow gives each run a colour of its own, which tells the growing curves apart.
        "mlflow.runColor": None if unfinished else COLOURS[role],
        NOTE_TAG: notes.run_note(trial, context, interrupted=interrupted),
    }
    method = "baseline: " + trial.baseline if trial.baseline else trial.method
    return RunPlan(
        key=str(trial.number),
        name=safe_value(f"trial {trial.number} · {method}")[:_LONGEST_NAME],
        status=_STATUS[state],
        started=_milliseconds(trial.started),
        ended=None if unfinished else _milliseconds(trial.started + trial.seconds),
        params={safe_name(name): safe_value(value) for name, value in trial.params.items()},
        tags=_tags(context.tags, tags),
        scores=_dev_points(trial) + _score_points("test/", 0, trial.test_scores) + _retrained_points(trial),
        curves=[
            Point(f"{prefix}/{safe_name(name)}", epoch, float(value))
            for name, values in trial.curves.items()
            for prefix in ((CURVES, LEADING) if name in context.curves else (CURVES,))
            for epoch, value in enumerate(values, 1)
            if math.isfinite(value)
        ],
    )


def seed_plan(trial: Trial, setting: str, interrupted: bool, context: notes.Context) -> RunPlan:
    """With `repeats`, one trial stays out of the front's charts, where its setting's mean stands."""
    plan = trial_plan(trial, "a seed", False, interrupted, context)
    return replace(plan, tags=plan.tags | {SETTING_TAG: setting})


def mean_plan(point: Trial, role: Role, on_front: bool, audited: int, context: notes.Context) -> RunPlan:
    """The dev means move with the audit of each seed, so their step is the number `audited`."""
    plan = trial_plan(point, role, on_front, False, context)
    tags = {name: value for name, value in plan.tags.items() if name not in ("fairfront.trial", ATTEMPT_TAG)}
    scores = _score_points("", audited, point.dev_scores) + _score_points("test/", 0, point.test_scores)
    return replace(
        plan,
        key=run_key(point),
        name=f"mean of trials {numbers_text(point)} · {plan.name.partition(' · ')[2]}"[:_LONGEST_NAME],
        tags=tags | {SETTING_TAG: numbers_text(point), "exported_trial": str(point.number)},
        scores=scores + _spread_points(point, audited) + _retrained_points(point),
        curves=[],
    )


def _spread_points(model: Trial | ReferenceModel, dev_step: int) -> list[Point]:
    dev, test = (model.spread.get(split, {}) for split in ("dev", "test"))
    return _points("sd/", dev_step, dev) + _points("test_sd/", 0, test)


def reference_plan(results: Results, model: ReferenceModel, experiment: str) -> RunPlan:
    """The key holds the matched trial, so that a new match replaces the run."""
    scored, started = model.failure is None, _study_start(results)
    role: Role = "reference" if scored else "excluded"
    tags = {
        "fairfront.reference": model.name,
        "matched_to": None if model.matched_to is None else str(model.matched_to),
        "pareto": _flag(False),
        "role": role,
        "failure": model.failure,
        CHART_TAG: _flag(scored),
        "mlflow.runColor": COLOURS[role],
        NOTE_TAG: notes.run_note(model, notes.Context.of(results, model, experiment)),
    }
    return RunPlan(
        key=f"reference: {model.name}: {model.matched_to}",
        name=f"reference · {model.name}",
        status=_STATUS["complete" if scored else "failed"],
        started=started,
        ended=started,
        params={},
        tags=_tags(results.spec.get("tags", {}), tags),
        scores=_score_points("", 1, model.dev_scores)
        + _score_points("test/", 0, model.test_scores)
        + _spread_points(model, 1),
        curves=[],
    )


def summary_plan(results: Results, note: str) -> RunPlan:
    """Later trials revise the hypervolume at earlier ones, so the curve waits until the study has stopped."""
    started = _study_start(results)
    tags = {
        "fairfront.summary": "true",
        "objectives": ", ".join(results.objectives),
        "constraints": ", ".join(map(str, results.constraints)),
        "fingerprint": digest(results.fingerprint),
        **{f"version.{safe_name(package)}": value for package, value in results.versions.items()},
    }
    volumes = results.hypervolume_by_trial if results.state != "running" else {}
    return RunPlan(
        key=SUMMARY,
        name="summary",
        status="FINISHED",
        started=started,
        ended=started,
        params={},
        tags=_tags(results.spec.get("tags", {}), tags) | {NOTE_TAG: note},
        scores=[],
        curves=[Point(_HYPERVOLUME, number, volume) for number, volume in volumes.items()],
    )


def _tags(users: Mapping[str, str], ours: Mapping[str, str | None]) -> dict[str, str]:
    """The views filter by ours, so a user's tag of the same name is set apart."""
    named = {f"user.{name}" if name in ours else name: value for name, value in users.items()}
    return {name: safe_value(value) for name, value in {**named, **ours}.items() if value}


def _study_start(results: Results) -> int:
    return _milliseconds(results.trials[0].started if results.trials else time.time())


def _dev_points(trial: Trial) -> list[Point]:
    full = trial.dev_scores is not None and trial.dev_scores.suite == "full"
    return _score_points("", int(full), trial.dev_scores)


def _score_points(prefix: str, step: int, scores: Scores | None) -> list[Point]:
    if scores is None:
        return []
    attackers = {name.replace("/", "."): score for name, score in scores.attackers.items()}
    points = _points(prefix, step, scores.metrics) + _points(f"{prefix}attacker/", step, attackers)
    for attribute, metrics in scores.by_attribute.items():
        points += _points(f"{prefix}attribute/{safe_name(attribute)}.", step, metrics)
    for name in ("accuracy", "mean", "rmse"):
        figures = {group: row[name] for group, row in scores.by_group.items() if name in row}
        points += _points(f"{prefix}group_{name}/", step, figures)
    return points


def _retrained_points(trial: Trial) -> list[Point]:
    means = mean_metrics(trial.retrained) if trial.retrained else {}
    return _points("retrained_mean/", len(trial.retrained), means)


def _points(prefix: str, step: int, values: Mapping[str, float]) -> list[Point]:
    return [
        Point(prefix + safe_name(name), step, float(value))
        for name, value in values.items()
        if math.isfinite(value)
    ]


def _flag(value: bool) -> str:
    return "true" if value else "false"


def _milliseconds(seconds: float) -> int:
    # MLflow reads a time of 0 as "now".
    return max(round(seconds * 1000), 1)

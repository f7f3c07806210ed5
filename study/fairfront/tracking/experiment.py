"""A study's experiment: a run for each trial and reference model, a summary, and the views."""

import json
import logging
import uuid
from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import yaml
from mlflow import MlflowClient
from mlflow.entities import Experiment, ViewType

from fairfront.core.results import Results, Trial
from fairfront.errors import StudyError
from fairfront.exporting.model_card import model_card
from fairfront.reporting.formats import numbers_text
from fairfront.reporting.report.page import render_report
from fairfront.reporting.tables.frames import front_frame
from fairfront.reporting.tables.writer import to_csv
from fairfront.system.credentials import redact
from fairfront.system.terminal import printable
from fairfront.tracking import links, notes, plans, views
from fairfront.tracking.child import Step
from fairfront.tracking.plans import RunPlan
from fairfront.tracking.runs import Runs

logger = logging.getLogger(__name__)

_STUDY_TAG = "fairfront.study"
_WRITER_TAG = "fairfront.writer"
_LONGEST_NAME = 200


class StudyExperiment:
    """Mirrors snapshots of one study. It remembers what it wrote, so a sync costs what has changed."""

    def __init__(
        self,
        write_model: Callable[[Results, Trial, Path], None],
        progress: Callable[[Step], None] = lambda _: None,
    ) -> None:
        self._write_model, self._progress = write_model, progress
        self._writer = ""
        self._runs: Runs | None = None
        self._plans: dict[str, tuple[tuple[Any, ...], RunPlan]] = {}

    def sync(
        self,
        client: MlflowClient,
        results: Results,
        *,
        artifacts: str | None = None,
        thorough: bool = True,
        following: bool = True,
    ) -> str:
        """Returns the experiment's id.

        A thorough sync checks every run against MLflow and refreshes the report and the models.
        Only a writer that is `following` the study writes running trials: no other would end their runs.
        """
        experiment = self._experiment(client, results, artifacts)
        runs = self._take_runs(client, experiment, afresh=thorough)
        model_plans = self._model_plans(results, runs.experiment)
        for plan in model_plans:
            if following or plan.status != "RUNNING":
                runs.put(plan)
        runs.keep_only({plans.SUMMARY, *(plan.key for plan in model_plans)})
        _put_summary(runs, results)

        tags = {name: plans.safe_value(value) for name, value in results.spec.get("tags", {}).items()}
        tags |= views.view_tags(results, model_plans)
        tags[plans.NOTE_TAG] = notes.experiment_note(results, runs.experiment, runs.id(plans.SUMMARY))
        for name, value in tags.items():
            if experiment.tags.get(name) != value:
                client.set_experiment_tag(runs.experiment, name, value)
        if thorough:
            self._attach_files(runs, results, model_plans)
        self._runs = runs
        return runs.experiment

    def end_running(self, client: MlflowClient, results: Results) -> None:
        """Syncs only the summary and the runs that are shown as running, for a study that must stop soon."""
        if not (experiment := self._find(client, results)):
            return
        runs = self._take_runs(client, experiment, afresh=False)
        running = runs.running()
        for plan in self._model_plans(results, runs.experiment):
            if plan.key in running:
                runs.put(plan)
        # What is left was cut short as it was made.
        runs.remove(runs.running())
        _put_summary(runs, results)
        runs.attach(plans.SUMMARY, f"stopped after {results.ended}", partial(_write_summary, results))

    def _take_runs(self, client: MlflowClient, experiment: Experiment, *, afresh: bool) -> Runs:
        """The caller puts them back in `_runs` if it succeeds."""
        runs, self._runs = self._runs, None
        if runs is None or afresh or experiment.tags.get(_WRITER_TAG) != self._writer:
            # Any other writer, or a rebuilt store, changes this mark, and then memory is not trusted.
            self._writer = uuid.uuid4().hex
            client.set_experiment_tag(experiment.experiment_id, _WRITER_TAG, self._writer)
            runs = Runs(client, experiment.experiment_id, self._progress)
        runs.client = client
        return runs

    def _find(self, client: MlflowClient, results: Results) -> Experiment | None:
        """Found by tag, so that it may be renamed, and so that studies with one name never mix."""
        study = plans.safe_name(results.id)
        found = client.search_experiments(ViewType.ALL, filter_string=f"tags.`{_STUDY_TAG}` = '{study}'")
        self._progress("checked")
        if not found:
            return None
        experiment = min(found, key=lambda each: (each.lifecycle_stage != "active", each.creation_time))
        if experiment.lifecycle_stage != "active":
            client.restore_experiment(experiment.experiment_id)
            self._runs = None
        return experiment

    def _experiment(self, client: MlflowClient, results: Results, artifacts: str | None) -> Experiment:
        if experiment := self._find(client, results):
            return experiment
        study = plans.safe_name(results.id)
        # MLflow's UI shows only what follows a name's last slash.
        title = " ".join(printable(plans.safe_value(results.name)).replace("/", "∕").split())[:_LONGEST_NAME]
        name = f"{title} ({study[:8]})"
        if client.get_experiment_by_name(name):
            name = f"{title} ({study})"
        tags = {_STUDY_TAG: study, "mlflow.experimentKind": "custom_model_development"}
        return client.get_experiment(client.create_experiment(name, artifacts, tags))

    def _model_plans(self, results: Results, experiment: str) -> list[RunPlan]:
        roles, front = plans.roles(results), {trial.number for trial in results.front}
        known, self._plans = self._plans, {}

        def plan(make: Callable[..., RunPlan], trial: Trial, *rest: Any) -> None:
            key, basis = plans.run_key(trial), (trial, *rest, notes.Context.of(results, trial, experiment))
            entry = known.get(key)
            self._plans[key] = entry if entry and entry[0] == basis else (basis, make(*basis))

        for trial in results.trials:
            interrupted = trial.state == "running" and results.state != "running"
            if results.repeats > 1:
                plan(plans.seed_plan, trial, numbers_text(results.point_of(trial.number)), interrupted)
            else:
                plan(plans.trial_plan, trial, roles[trial.number], trial.number in front, interrupted)
        for point in (point for point in results.means if point.state == "complete"):
            audited = sum(bool(seed.test) for seed in results.seeds_of(point))
            plan(plans.mean_plan, point, roles[point.number], point.number in front, audited)
        references = [plans.reference_plan(results, model, experiment) for model in results.reference_models]
        return [plan for _, plan in self._plans.values()] + references

    def _attach_files(self, runs: Runs, results: Results, model_plans: list[RunPlan]) -> None:
        version = plans.digest(
            [(plan.data_digest, plan.tags) for plan in model_plans],
            results.state,
            results.folder,
            results.spec,
            results.trials_wanted,
            results.references,
            results.failures,
            results.changes,
        )
        runs.attach(plans.SUMMARY, version, partial(_write_summary, results))
        for trial in results.front:
            version = plans.digest(
                asdict(replace(trial, started=0.0)), model_card(results, results.model_of(trial))
            )
            try:
                runs.attach(plans.run_key(trial), version, partial(self._write_front_model, results, trial))
            except StudyError as error:
                logger.warning("The run of trial %d gets no model: %s", trial.number, error)

    def _write_front_model(self, results: Results, trial: Trial, folder: Path) -> None:
        self._write_model(results, results.model_of(trial), folder / "model")


def _put_summary(runs: Runs, results: Results) -> None:
    """After an interruption a trial may have no run yet. Its link then leads to the charts."""
    paths = {
        trial.number: links.run_path(runs.experiment, runs.id(key))
        if runs.has(key := plans.run_key(trial))
        else links.view_path(runs.experiment)
        for trial in results.shown
    }
    runs.put(plans.summary_plan(results, notes.summary_note(results, paths, runs.experiment)))


def _write_summary(results: Results, folder: Path) -> None:
    volumes = "".join(f"{number},{volume!r}\n" for number, volume in results.hypervolume_by_trial.items())
    files = {
        "report.html": render_report(results),
        "front.csv": to_csv(front_frame(results)),
        "spec.yaml": redact(yaml.safe_dump(results.spec, sort_keys=False, allow_unicode=True)),
        "fingerprint.json": json.dumps(results.fingerprint, indent=2),
        "hypervolume.csv": "trial,hypervolume\n" + volumes,
    }
    for name, text in files.items():
        (folder / name).write_text(text, encoding="utf-8")

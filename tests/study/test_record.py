"""The record's own reader, against Optuna's and against a reader that remembers nothing."""

import random
import subprocess
import sys
import time
from dataclasses import asdict, replace

import optuna
import pytest
from rich.console import Console

from fairfront.core.tasks import Outcome, Task
from fairfront.reporting import json_output
from fairfront.reporting.terminal import front as terminal_tables
from fairfront.reporting.terminal.progress import Progress
from fairfront.reporting.terminal.status import status_text
from fairfront.store.record import StudyRecord
from fairfront.store.schema import TrialPlan, to_stored
from fairfront_train.scores import Scores
from fairfront_train.targets.classes.metrics import METRICS
from tests.support import small

PRUNED = Outcome(curves={"task_loss": [0.7, 0.6]}, pruned=True)


def scores(rng):
    intervals = {name: [0.0, 1.0] for name in METRICS}
    return asdict(Scores("quick", {name: rng.random() for name in METRICS}, intervals))


def change(record, rng):
    trial_records = record.trial_records()
    running = [entry.plan for entry in trial_records if entry.outcome is None]
    failed = [entry.plan for entry in trial_records[::2] if entry.outcome and entry.outcome.failure]
    kind = rng.choice(["begin", "begin", "finish", "finish", "retry", "check", "header"])
    if kind == "finish" and running:
        outcome = rng.choice([Outcome({"dev": scores(rng)}), Outcome(failure="Diverged"), PRUNED])
        record.finish(rng.choice(running).number, outcome)
    elif kind == "retry" and failed:
        record.begin(replace(failed[0], attempt=failed[0].attempt + 1), {})
    elif kind == "check" and (front := record.results().front):
        audit = rng.choice([None, Outcome({"dev": scores(rng), "test": scores(rng)})])
        record.set_check(Task("audit", front[0].number).key, audit)
    elif kind == "header":
        record.set_metadata(
            replace(record.metadata, spec=record.metadata.spec | {"trials": rng.randrange(90)})
        )
    else:
        record.begin(TrialPlan(len(trial_records), {"k": rng.randrange(3)}), {})


@pytest.fixture
def away_from_utc(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "XXX-5:30")
        time.tzset()
        yield
    time.tzset()


@pytest.mark.usefixtures("away_from_utc")
def test_readers_that_follow_a_study_agree_with_a_new_one_and_with_optuna(tmp_path):
    writer, rng = small.create(tmp_path), random.Random(0)
    seldom = StudyRecord.open(writer.folder)
    for step in range(80):
        change(writer, rng)
        assert writer.results() == StudyRecord.open(writer.folder).results()
        if step % 7 == 0:
            assert seldom.results() == writer.results()

    study = optuna.load_study(study_name="fairfront", storage=f"sqlite:///{writer.folder / 'study.db'}")
    latest = {trial.user_attrs["plan"]["number"]: trial for trial in study.trials}
    assert len(study.trials) > len(latest) == len(seldom.trial_records())
    assert study.user_attrs["header"] == asdict(seldom.metadata)
    states = {"complete": "COMPLETE", "pruned": "PRUNED", "failed": "FAIL", "running": "RUNNING"}
    assert {trial.state for trial in seldom.results().trials} == set(states)
    for entry, trial in zip(seldom.trial_records(), seldom.results().trials, strict=True):
        stored = latest[trial.number]
        assert stored.state.name == states[trial.state]
        assert stored.user_attrs["plan"] == to_stored(entry.plan)
        assert stored.user_attrs.get("outcome") == (entry.outcome and to_stored(entry.outcome))
        assert stored.datetime_start.timestamp() == entry.started


def test_plans_and_outcomes_are_stored_under_the_names_of_format_1():
    assert set(to_stored(TrialPlan(0, {}))) >= {"number", "params", "baseline", "attempt", "rivals"}
    released = {"scores", "curves", "seconds", "failure", "blameless", "warnings", "pruned", "glances"}
    assert set(to_stored(Outcome())) == released | {"digests"}


def test_an_unchanged_record_is_not_worked_out_again_but_its_lock_is_seen(tmp_path):
    record = small.create(tmp_path)
    record.begin(TrialPlan(0, {}), {})
    assert record.results() is record.results()
    with record.backend.lock():
        assert record.results().state == "running"
    assert record.results().state == "interrupted"


def test_reading_a_study_imports_no_heavy_library(tmp_path):
    folder = small.create(tmp_path).folder
    program = "import sys, fairfront.cli as cli; cli.build_app(); import fairfront"
    program += "; fairfront.front(sys.argv[1]); print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", program, folder], capture_output=True, text=True, check=True)
    heavy = {"mlflow", "optuna", "pandas", "pydantic", "ray", "scipy", "sqlalchemy", "torch"}
    assert "fairfront.store.record" in done.stdout.split()
    assert not heavy & set(done.stdout.split())


def test_a_pruned_trial_is_shown_as_that_and_not_as_a_failure(tmp_path, capsys):
    record = small.create(tmp_path)
    record.begin(TrialPlan(0, {"k": 1}), {})
    record.finish(0, PRUNED)
    results = record.results()
    assert (
        json_output.trials_json(results)[0].items() >= {"state": "pruned", "dev": {}, "failure": None}.items()
    )
    assert "0 complete, 1 pruned, 0 failed" in status_text(results, remote=False)
    Console(width=200).print(terminal_tables.trials_table(results))
    Progress().update(results, Task("search", 0), [])
    table, progress = capsys.readouterr()
    assert "pruned" in table and "stopped after 2 epochs" in table
    assert "[1/6 trials" in progress and "was pruned: stopped after 2 epochs" in progress

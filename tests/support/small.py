"""A small study that trains for real in a fraction of a second a trial."""

from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import yaml

from fairfront.execution import runner
from fairfront.execution.driver import Driver
from fairfront.execution.executor import WorkerSetup
from fairfront.execution.in_process import InProcessExecutor
from fairfront.execution.worker import Worker
from fairfront.findings.doubts import doubts
from fairfront.reporting.terminal.progress import Progress
from fairfront.search.schedule import Schedule
from fairfront.spec.data import load_study_data
from fairfront.spec.schema import build_spec, validate
from fairfront.store import definition
from fairfront.store.backends import backend_of
from fairfront.store.record import StudyRecord

SPACE = {
    "capacity": {"low": 4, "high": 16, "log": True},
    "lambda_adv": {"low": 0.1, "high": 5, "log": True},
    "k": {"low": 1, "high": 3},
    "lambda_diff": {"low": 0.001, "high": 1, "log": True, "when": "k > 1"},
    "width": 3,
    "hidden": 16,
    "epochs": 4,
    "min_epoch_steps": 8,
    "lr": 0.02,
}


def table(rows=600, seed=0):
    rng = np.random.default_rng(seed)
    sex, skill = rng.integers(0, 2, rows), rng.normal(size=rows)
    return pd.DataFrame(
        {
            "skill": skill.round(3),
            "height": (1.5 * sex + rng.normal(size=rows)).round(3),
            "town": rng.choice(["north", "south", "east"], rows),
            "sex": np.where(sex, "Male", "Female"),
            "hired": np.where(skill + 0.8 * sex + 0.5 * rng.normal(size=rows) > 0.4, "yes", "no"),
            "part": rng.choice(["train", "dev", "test"], rows, p=[0.5, 0.25, 0.25]),
        }
    )


def keys(**overrides):
    base = {"label": "hired", "protected": "sex", "split": "part", "space": SPACE, "trials": 6}
    base["objectives"] = ["accuracy", "gap", "leakage"]
    return base | {"confirm_seeds": 0, "reference_models": False} | overrides


def write_spec(folder, data=None, **overrides):
    """Writes data.csv and a study.yaml whose study goes to `out`, and returns the path of the spec."""
    folder.mkdir(parents=True, exist_ok=True)
    (table() if data is None else data).to_csv(folder / "data.csv", index=False)
    spec = {"data": "data.csv", "out": "out"} | keys(**overrides)
    (folder / "study.yaml").write_text(yaml.safe_dump(spec, sort_keys=False))
    return folder / "study.yaml"


def create(folder, data=None, **overrides):
    """The record of a study that has run nothing yet."""
    spec = build_spec(write_spec(folder, data, **overrides), {})
    out = Path(spec.out)
    out.mkdir(exist_ok=True)
    backend = backend_of(out)
    return StudyRecord.create(backend, definition.new_metadata(spec, load_study_data(spec), backend))


def setup_for(record):
    spec = validate(definition.stored_spec(record))
    return WorkerSetup(definition.load_same_data(record, spec).dataset, record.storage, spec.trial_time_limit)


def worker_for(record):
    setup = setup_for(record)
    return Worker(setup.dataset, setup.storage, "cpu", setup.trial_time_limit)


def work_through(folder, most=None, schedule=None):
    """Drives a study on the in-process executor, for `most` tasks or to its end. Returns the tasks."""
    record = StudyRecord.open(folder)
    schedule, tasks = schedule or Schedule(record), []
    start_next = schedule.start_next

    def counted():
        if len(tasks) != most and (task := start_next()):
            tasks.append(task)
            return task
        return None

    with patch.object(schedule, "start_next", counted):
        driver = Driver(
            record, schedule, Progress(quiet=True), concurrency=record.metadata.spec["concurrency"]
        )
        driver.run(InProcessExecutor, lambda: setup_for(record))
    return tasks


@contextmanager
def in_process():
    """Studies that are run in this block use the in-process executor, and have no MLflow mirror."""
    with patch.object(runner, "TuneExecutor", lambda *_: InProcessExecutor()), patch.object(runner, "Mirror"):
        yield


def substance(folder):
    """Everything that a study found, without the times at which it found it."""
    record = StudyRecord.open(folder)
    results = record.results()
    trials = [
        (t.number, t.state, t.params, t.dev_scores, t.test_scores, t.curves, t.retrained, doubts(results, t))
        for t in results.trials
    ]
    models = [record.storage.load_model(t.number) for t in results.trials if t.state == "complete"]
    return {"state": results.state, "trials": trials, "references": results.references, "models": models}


class Killed(BaseException):
    """Stands for the process ending at that point."""


@contextmanager
def killed_at(owner, method, call=1, after=False):
    """Ends the block at the given call of a method, before it runs or just after."""
    original, calls = getattr(owner, method), []

    def dying(*arguments, **keywords):
        calls.append(method)
        if len(calls) == call and not after:
            raise Killed
        result = original(*arguments, **keywords)
        if len(calls) == call:
            raise Killed
        return result

    setattr(owner, method, dying)
    try:
        yield
    except Killed:
        return
    finally:
        setattr(owner, method, original)
    raise AssertionError(f"{method} was called only {len(calls)} times")

"""Real signals and real kills, on a real Ray."""

import os
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from unittest.mock import MagicMock

import psutil
import pytest

import fairfront
from fairfront.execution.tune import executor
from fairfront.store.record import StudyRecord
from tests.support import small
from tests.support.mirror import assert_mirrors_finished, assert_stopped
from tests.support.processes import WORKER, Driver, has_ended, tasks_ended, wait_for
from tests.support.processes import fairfront as command

pytestmark = [pytest.mark.ray, pytest.mark.mlflow]


def test_interrupted_twice_then_moved_and_resumed_a_study_has_exactly_its_trials(tmp_path):
    spec, folder = small.write_spec(tmp_path, trials=20, objectives=["accuracy"]), tmp_path / "out"
    for stop, status, mark in ((signal.SIGINT, 130, 5), (signal.SIGTERM, 143, 9)):
        with Driver(tmp_path / "log", "run", spec) as driver:
            driver.wait_for(lambda mark=mark: tasks_ended(folder) >= mark, f"{mark} trials")
            assert fairfront.status(folder)["state"] == "running"
            assert driver.processes("raylet")
            driver.process.send_signal(stop)
            assert driver.wait() == status
            assert driver.processes() == []
        assert f"fairfront resume {folder}" in driver.log.read_text()
        assert fairfront.status(folder)["state"] == "interrupted"
        assert_stopped(folder)
    before = [trial for trial in fairfront.trials(folder) if trial["state"] == "complete"]

    moved = folder.rename(tmp_path / "moved")
    command("resume", moved)
    trials = fairfront.trials(moved)
    assert [(trial["number"], trial["state"]) for trial in trials] == [(n, "complete") for n in range(20)]
    assert all(trials[trial["number"]]["params"] == trial["params"] for trial in before)
    assert not folder.exists()
    assert_mirrors_finished(moved)


def test_a_killed_worker_and_lost_ray_files_change_nothing_and_respect_the_concurrency(tmp_path):
    # With one objective, few trials need the full audit.
    keys = {"trials": 12, "confirm_seeds": 1, "objectives": ["accuracy"]}
    spec, folder = small.write_spec(tmp_path, concurrency=1, **keys), tmp_path / "out"
    most_running = 0

    def reached(mark):
        nonlocal most_running
        if tasks_ended(folder):
            running = [entry for entry in StudyRecord.open(folder).trial_records() if entry.outcome is None]
            most_running = max(most_running, len(running))
        return tasks_ended(folder) >= mark

    with Driver(tmp_path / "log", "run", spec) as driver:
        driver.wait_for(lambda: reached(2), "2 trials")
        # A worker killed between two tasks is replaced without a word.
        while "The worker of" not in driver.log.read_text():
            driver.wait_for(lambda: driver.processes(WORKER), "a worker")[0].kill()
            mark = tasks_ended(folder) + 1
            driver.wait_for(lambda mark=mark: reached(mark), "another trial")
        driver.wait_for(lambda: reached(8), "8 trials")
        ray_files = Path(driver.processes("fairfront.execution.tune.process")[0].cwd())
        # Frozen first, so that nothing gets to tidy up.
        for stop in (signal.SIGSTOP, signal.SIGKILL):
            for process in driver.processes():
                os.kill(process.pid, stop)
    assert list(ray_files.glob("session_*"))
    shutil.rmtree(ray_files)

    command("resume", folder)
    assert most_running == 1
    undisturbed = small.create(tmp_path / "undisturbed", **keys).folder
    small.work_through(undisturbed)
    assert small.substance(folder) == small.substance(undisturbed)
    assert_mirrors_finished(folder)


def freeze(part):
    """Stops the first process of ours whose command holds this, as soon as there is one."""

    def found():
        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                # The raylet's command quotes those of the processes that it starts.
                if any(part in word and " " not in word for word in process.cmdline()[:4]):
                    process.suspend()
                    return process
        return None

    return wait_for(found, part, pause=0.02)


@pytest.mark.parametrize(
    "part", ["tune.process", "gcs_server", "raylet/raylet", "ray::RuntimeEnvAgent", "ray::IDLE"]
)
def test_a_part_of_ray_that_freezes_before_the_first_task_is_replaced(tmp_path, monkeypatch, capsys, part):
    monkeypatch.setattr(executor, "SHORTEST_PATIENCE_SECONDS", 10)
    monkeypatch.setattr("fairfront.execution.runner.Mirror", MagicMock())
    # More data than a socket holds, so that sending it to a frozen process blocks.
    keys = {"trials": 1, "concurrency": 1, "objectives": ["accuracy"], "stall_limit": "5s"}
    spec = small.write_spec(tmp_path, small.table(30_000 if part == "tune.process" else 600), **keys)
    with ThreadPoolExecutor(1) as pool:
        frozen = pool.submit(freeze, part)
        fairfront.run(spec, quiet=True)
    assert has_ended(frozen.result()) and fairfront.status(tmp_path / "out")["state"] == "finished"
    (warning,) = [line for line in capsys.readouterr().err.splitlines() if "Ray st" in line]
    assert "Ray stalled" in warning and "within 10 s" in warning


def test_trials_that_ray_ends_for_want_of_memory_fail_and_stop_the_study_with_that_reason(tmp_path):
    always_short = os.environ | {"RAY_memory_usage_threshold": "0.0001", "RAY_min_memory_free_bytes": "-1"}
    stopped = command("run", small.write_spec(tmp_path, trials=2), status=1, env=always_short)
    assert "Every trial so far has failed, so the study has stopped:\n  2 × Out of memory" in stopped.stderr
    assert "worker of" not in stopped.stderr

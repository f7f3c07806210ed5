"""The mirror's child process, against a real MLflow server that fails in every way."""

import base64
import subprocess
import sys
from collections import Counter
from dataclasses import replace

import psutil
import pytest
from mlflow.entities import ViewType

from fairfront.store.schema import TrialPlan
from fairfront.tracking import background
from fairfront.tracking.background import Mirror
from fairfront.tracking.experiment import StudyExperiment
from tests.support.mirror import (
    assert_mirrors,
    assert_stopped,
    curves_of,
    running_ids,
    runs_of,
    summary_run,
    trial_runs,
)
from tests.support.processes import children, has_ended, wait_for
from tests.support.tracked_studies import grow, new_study

pytestmark = pytest.mark.mlflow


@pytest.fixture
def record(tmp_path):
    return new_study(tmp_path / "study")


@pytest.fixture(autouse=True)
def short_rests(monkeypatch):
    monkeypatch.setattr(background, "_SHORTEST_REST", 0.05)
    monkeypatch.setattr(background, "_REST_PER_CPU_SECOND", 0)


def mirror_of(record, uri, warnings):
    return Mirror(record.folder, tracking_uri=uri, log=record.folder / "mlflow.log", warn=warnings.append)


def run_count(client, record):
    """Of trials whose runs are whole."""
    experiments = [
        experiment.experiment_id
        for experiment in client.search_experiments()
        if record.metadata.id[:8] in experiment.name
    ]
    return len(client.search_runs(experiments, "params.hidden != ''")) if experiments else 0


def test_a_failing_server_gets_one_warning_no_secret_and_everything_later(record, proxy, team, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_TOKEN", "token-sesame")
    warnings = []
    proxy.fault = lambda path: "500"
    with mirror_of(record, proxy.address, warnings) as mirror:
        mirror.poke()
        wait_for(lambda: warnings, "a warning")
        grow(record, 5)
        proxy.fault = lambda path: "refuse"
        asked = len(proxy.requests)
        wait_for(lambda: len(proxy.requests) > asked + 1, "more tries")
        proxy.fault = lambda path: None
        wait_for(lambda: run_count(team, record) == 5, "five runs")
        assert mirror.finish()

    assert_mirrors(team, record.results())
    (warning,) = warnings
    assert proxy.address in warning and f"fairfront sync {record.folder}" in warning
    log = (record.folder / "mlflow.log").read_text()
    assert "Broken for Bearer ***" in log and "sesame" not in log + warning


def test_a_lost_reply_to_each_kind_of_write_makes_no_second_run(record, proxy, team):
    seen = Counter()

    def lose_some(path):
        kind = path.rpartition("/mlflow/")[2]
        seen[kind] += 1
        lost = {
            "experiments/create": (1,),
            "runs/create": (2, 4),
            "runs/update": (1,),
            "runs/log-batch": (2,),
        }
        if kind == "runs/update" and seen[kind] == 3:
            return "500"
        return "lose reply" if seen[kind] in lost.get(kind, ()) else None

    proxy.fault, warnings = lose_some, []
    with mirror_of(record, proxy.address.replace("//", "//me:open%2Fsesame@"), warnings) as mirror:
        assert mirror.finish()
        (worker,) = children("fairfront.tracking.worker")
        assert "sesame" not in " ".join(worker.cmdline())

    assert_mirrors(team, record.results())
    assert len(runs_of(team, record.results(), ViewType.ALL)) == seen["runs/create"] == 4
    assert not warnings
    assert "Broken for Basic ***" in (record.folder / "mlflow.log").read_text()
    assert {sent for _, sent in proxy.requests} == {"Basic " + base64.b64encode(b"me:open/sesame").decode()}
    assert not [
        path for path in record.folder.rglob("*") if path.is_file() and b"sesame" in path.read_bytes()
    ]


def test_a_hanging_server_is_given_up_on(record, proxy, monkeypatch):
    monkeypatch.setattr(background, "_FINAL_PATIENCE", 3.0)
    proxy.fault, warnings = lambda path: "hang", []
    with mirror_of(record, proxy.address, warnings) as mirror:
        assert not mirror.finish()
    assert len(proxy.requests) == 1
    assert len(warnings) == 1 and "No answer" in warnings[0]
    assert not children("fairfront.tracking.worker")


def test_a_killed_child_is_restarted_and_one_stuck_request_does_not_spoil_the_end(record, proxy, team):
    warnings = []
    proxy.fault = lambda path: "hang" if path.endswith("log-batch") else None

    with mirror_of(record, proxy.address, warnings) as mirror:
        mirror.poke()
        wait_for(lambda: children("fairfront.tracking.worker"), "the child")[0].kill()
        wait_for(lambda: any(path.endswith("log-batch") for path, _ in proxy.requests), "a batch")
        for _ in range(100_000):
            mirror.poke()
        proxy.fault = lambda path: None
        assert mirror.finish()
    assert_mirrors(team, record.results())
    assert not warnings


def test_an_interrupted_driver_ends_the_running_runs_and_a_resumed_one_takes_them_up(record, proxy, team):
    record.set_metadata(
        replace(record.metadata, spec=record.metadata.spec | {"trials": 5, "tags": {"team": "risk"}})
    )
    for number in (3, 4):
        record.begin(TrialPlan(number, {"k": 0, "hidden": 8}), {})
    record.set_live_curves({"search-3-0": {"loss": [3.0]}})
    warnings = []
    with (
        pytest.raises(KeyboardInterrupt),
        record.backend.lock(),
        mirror_of(record, proxy.address, warnings) as mirror,
    ):
        mirror.poke()
        wait_for(lambda: run_count(team, record) == 5, "five runs")
        # A finished trial's run is RUNNING too while it is being written.
        wait_for(lambda: len(running_ids(team, record.results())) == 2, "only two running")
        running = running_ids(team, record.results())
        record.set_live_curves({"search-3-0": {"loss": [3.0, 2.0]}})
        hung = []
        proxy.fault = lambda path: None if hung else hung.append(path) or "hang"
        mirror.poke()
        wait_for(lambda: hung, "a request that hangs")
        raise KeyboardInterrupt

    assert_stopped(record.folder, proxy.address)
    note = summary_run(team, record.results()).data.tags["mlflow.note.content"]
    assert "was interrupted" in note and "still running" not in note
    assert curves_of(team, trial_runs(team, record.results())[3]) == {"loss": [3.0, 2.0]}
    assert not warnings and not children("fairfront.tracking.worker")
    experiment = trial_runs(team, record.results())[3].info.experiment_id
    runs = team.search_runs([experiment])
    assert {own.tags["team"] for own in (team.get_experiment(experiment), *(run.data for run in runs))} == {
        "risk"
    }
    with record.backend.lock():
        StudyExperiment(None).sync(team, record.results(), thorough=False)
        assert_mirrors(team, record.results())
    assert running_ids(team, record.results()) == running


def test_an_unreadable_uri_in_the_environment_does_not_stop_a_study(record, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "./mlruns")
    warnings = []
    with mirror_of(record, None, warnings):
        assert len(warnings) == 1 and f"mirrored to {record.folder / 'mlflow.db'}" in warnings[0]


DRIVER = """
import sys
from pathlib import Path
from fairfront.tracking.background import Mirror

folder = Path(sys.argv[1])
with Mirror(folder, tracking_uri=sys.argv[2], log=folder / "mlflow.log", warn=print) as mirror:
    mirror.poke()
    print("mlflow" in sys.modules, flush=True)
    input()
"""


@pytest.mark.parametrize("end", ["leaves", "is killed"])
def test_the_child_ends_with_a_driver_that_never_imports_mlflow(record, proxy, end):
    proxy.fault = lambda path: "hang"
    command = [sys.executable, "-c", DRIVER, str(record.folder), proxy.address]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as driver:
        assert driver.stdout.readline() == "False\n"
        (child,) = wait_for(psutil.Process(driver.pid).children, "the child")
        if end == "leaves":
            assert driver.communicate("\n")[0] == ""
        else:
            driver.kill()
    wait_for(lambda: has_ended(child), "the child's end")

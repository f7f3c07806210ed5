"""One study from the command line on a real local Ray, with every network call traced."""

import ipaddress
import os
import re
import shutil
import subprocess
import sys
from types import SimpleNamespace

import pytest

from fairfront_train.targets.classes.metrics import METRICS
from tests.support import small
from tests.support.mirror import assert_mirrors_finished
from tests.support.processes import FAIRFRONT, PATIENCE, as_json, fairfront

pytestmark = [pytest.mark.ray, pytest.mark.mlflow]

# With no route out, even a failing test reaches nobody.
ISOLATED = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "isolated"]
SOCKET_CALLS = "trace=bind,connect,sendto,sendmsg,sendmmsg"
FAILING = {"baselines": {"no adversary": {"k": 0}, "diverges": {"lr": 1000.0, "weight_decay": 1000.0}}}


@pytest.fixture(scope="module")
def traced():
    """Runs a command with no network, and returns it with the addresses that it bound or called."""
    if not (shutil.which("strace") and shutil.which("ip") and subprocess.call([*ISOLATED, "true"]) == 0):
        assert not os.environ.get("CI"), "CI needs strace, ip and network namespaces"
        return None

    def run(trace, command, **options):
        strace = ["strace", "-f", "--seccomp-bpf", "-qq", "-s", "0", "-e", SOCKET_CALLS, "-o", trace]
        done = subprocess.run([*ISOLATED, *strace, *command], **options)
        found = re.findall(r'inet_addr\("([^"]+)"\)|inet_pton\(AF_INET6, "([^"]+)"', trace.read_text())
        return done, {ipaddress.ip_address(v4 or v6.removeprefix("::ffff:")) for v4, v6 in found}

    return run


@pytest.fixture(scope="module")
def study(tmp_path_factory, traced):
    base = tmp_path_factory.mktemp("local")
    (base / "home").mkdir()
    spec = small.write_spec(
        base, space=small.SPACE | FAILING, trials=7, confirm_seeds=1, name="[bold]a\x1b[2J"
    )
    command = [*FAIRFRONT, "run", spec, "--out", base / "my study"]
    environment = {name: value for name, value in os.environ.items() if not name.startswith("MLFLOW_")}
    environment["HOME"] = str(base / "home")
    options = {"capture_output": True, "text": True, "timeout": PATIENCE, "env": environment, "cwd": base}
    if traced:
        done, addresses = traced(base / "trace", command, **options)
    else:
        done, addresses = subprocess.run(command, **options), None
    assert done.returncode == 0, done.stderr
    return SimpleNamespace(folder=base / "my study", done=done, addresses=addresses, home=base / "home")


def test_a_local_study_opens_no_connection_and_no_port_beyond_loopback(study, traced, tmp_path):
    if traced is None:
        pytest.skip("needs strace, ip and network namespaces")
    assert study.addresses
    assert [address for address in study.addresses if not address.is_loopback] == []
    program = "import socket; socket.socket().bind(('', 0))"
    _, control = traced(tmp_path / "trace", [sys.executable, "-c", program])
    assert not all(address.is_loopback for address in control)


def test_the_users_home_is_left_alone(study):
    assert list(study.home.iterdir()) == []


def test_the_output_is_progress_then_the_front_with_no_chatter(study):
    progress, result = study.done.stderr, study.done.stdout
    assert len(re.findall(r"^\[\d/7 trials.*\] Trial \d", progress, re.MULTILINE)) == 7
    assert not re.search(r"\b(INFO|WARNING|pid=|mlflow\.|ray\.)|\x1b", progress + result)
    assert re.search(r"^ *0 .*no adversary", result, re.MULTILINE)
    assert f"fairfront export '{study.folder}' --out model" in result
    assert (study.folder / "logs/ray.log").stat().st_size > 0
    assert "recommended" in (study.folder / "report.html").read_text()


def test_a_diverging_trial_is_recorded_and_the_study_goes_on(study):
    trials = as_json("trials", study.folder)
    assert [trial["state"] for trial in trials] == ["complete", "failed", *["complete"] * 5]
    assert trials[1]["failure"].startswith("Diverged")


def test_the_front_has_every_metric_on_dev_and_test_and_one_recommended_point(study):
    front = as_json("front", study.folder)
    assert sum(point["recommended"] for point in front) == 1
    for point in (point for point in front if point["params"]["k"]):
        assert (
            set(point["dev"])
            == set(METRICS) - {"leakage_bound", "retained", "neighbours"}
            == set(point["test"])
        )
        for name, value in [*point["dev"].items(), *point["test"].items()]:
            assert METRICS[name].unit.low <= value <= METRICS[name].unit.high
    assert fairfront("status", study.folder).stdout.startswith("[bold]a\\x1b[2J: finished")


def test_every_trial_is_one_mlflow_run(study):
    assert_mirrors_finished(study.folder)


def test_finished_trials_keep_their_models_and_no_checkpoints(study):
    assert len(list((study.folder / "models").iterdir())) == 6
    assert not list((study.folder / "checkpoints").iterdir())


def test_a_missing_column_is_refused_before_anything_starts(study, tmp_path):
    data = study.folder.parent / "data.csv"
    refusal = fairfront(
        "run", data, "--label", "hird", "--protected", "sex", "--out", tmp_path / "out", status=2
    )
    assert "Did you mean 'hired'" in refusal.stderr
    assert not (tmp_path / "out").exists()

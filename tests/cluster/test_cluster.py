"""A real cluster of machines that share no folder. The tests run in order, and the last wrecks it."""

import json
import re
import shutil
import tempfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import fairfront
from tests.support import small
from tests.support.cluster_lab import Lab
from tests.support.processes import wait_for
from tests.support.services import SECRETS, TOKEN, Services

TRIALS = 20
NAME = "hiring; $(touch x) 'a'"


@pytest.fixture(scope="module")
def lab():
    # Short, because Ray's socket paths lie under it.
    lab = Lab(Path(tempfile.mkdtemp(prefix="ff-", dir="/tmp")))
    yield lab
    lab.close()
    shutil.rmtree(lab.folder)


@pytest.fixture(scope="module")
def cluster(lab):
    services = Services(lab)
    head = services.head("head")
    workers = [services.worker(f"worker{number}", head) for number in (1, 2)]
    services.wait()
    return SimpleNamespace(
        services=services, head=head, workers=workers, client=lab.host("client", TOKEN, bare=False)
    )


def remote(cluster, *arguments, **options):
    """The client holds Ray's token and no other secret."""
    done = cluster.client.run(
        "fairfront", *arguments, "--address", f"http://{cluster.head.address}:8265", **options
    )
    assert "Traceback" not in done.stderr
    assert not [secret for secret in SECRETS.values() if secret in done.stdout + done.stderr]
    return done


def submit(lab, cluster, name, **keys):
    spec = small.write_spec(lab.folder / re.sub(r"\W", "", name), name=name, **keys)
    remote(cluster, "submit", spec)
    return spec


def wait_for_log(cluster, name, pattern):
    def seen():
        log = remote(cluster, "logs", name).stdout
        assert "Error:" not in log and "Traceback" not in log, log
        return re.search(pattern, log)

    return wait_for(seen, pattern, pause=1)


def test_a_wrong_token_and_a_dead_address_are_named(cluster):
    assert "refused the token" in remote(cluster, "list", status=2, RAY_AUTH_TOKEN="wrong").stderr
    assert "needs a token" in remote(cluster, "list", status=2, RAY_AUTH_TOKEN="").stderr
    closed = f"http://{cluster.head.address}:1"
    assert (
        f"No answer from {closed}"
        in cluster.client.run("fairfront", "list", "--address", closed, status=2).stderr
    )


def test_what_the_cluster_can_never_do_is_reported_before_the_first_trial(lab, cluster):
    submit(lab, cluster, "greedy", cpus_per_trial=64)
    submit(lab, cluster, "unshared", storage=str(lab.folder / "on-the-head-only"))
    greedy, unshared = (
        remote(cluster, "logs", name, "--follow", status=1).stdout for name in ("greedy", "unshared")
    )
    assert "asks for 64 CPUs and 1 GPUs, but the cluster does not autoscale" in greedy
    assert re.search(r"node 10\.77\.0\.\d cannot run trials.*on-the-head-only", unshared)
    assert "Trial 0" not in greedy + unshared


def test_two_studies_share_the_cluster_and_each_can_be_stopped(lab, cluster):
    specs = [submit(lab, cluster, name, trials=500, concurrency=1) for name in ("one", "two")]
    for name in ("one", "two"):
        wait_for_log(cluster, name, r"\[1/500 trials")
    assert "already running" in remote(cluster, "submit", specs[0], status=1).stderr
    assert remote(cluster, "stop", "two").stdout == "two: stopped\n"
    status = json.loads(remote(cluster, "status", "one", "--json").stdout)
    assert (status["state"], status["running"] <= 1) == ("running", True)
    remote(cluster, "stop", specs[0])
    states = {study["name"]: study["state"] for study in json.loads(remote(cluster, "list", "--json").stdout)}
    assert states["one"] == states["two"] == "stopped"
    assert remote(cluster, "status", "two").stdout.startswith("two: interrupted")


def test_a_study_outlives_a_worker_and_then_the_head(lab, cluster):
    space = small.SPACE | {"epochs": 8, "min_epoch_steps": 100}
    spec = submit(lab, cluster, NAME, trials=TRIALS, space=space, gpus_per_trial=0.5, objectives=["accuracy"])
    wait_for_log(cluster, NAME, r"\[3/20 trials")
    for worker in cluster.workers:
        assert "data.csv" not in worker.shell("find . -name data.csv")
    cluster.workers[0].power_off()
    wait_for_log(cluster, NAME, r"The worker of trial \d+ died(.|\n)*\[\d+/20 trials")
    cluster.head.power_off()
    cluster.workers[1].power_off()

    # As under KubeRay's autoscaler: a head with no monitor of its own, and at first no worker.
    cluster.head = cluster.services.head("new-head", "--no-monitor")
    remote(cluster, "submit", spec)
    wait_for_log(cluster, NAME, "Waiting for the autoscaler")
    for number in (3, 4):
        cluster.services.worker(f"worker{number}", cluster.head)
    log = remote(cluster, "logs", NAME, "--follow").stdout
    assert 0 < len(re.findall(r"\] Trial \d+", log)) < TRIALS - 3

    root = str(Path(__file__).parents[2])
    verify = ("python", "-m", "tests.cluster.verify", NAME, TRIALS, *SECRETS.values())
    cluster.client.run(*verify, PYTHONPATH=root, MLFLOW_DISABLE_TELEMETRY="true", **cluster.services.settings)
    kept = cluster.head.shell("cat .fairfront/*/report.html .fairfront/*/logs/* .fairfront/*/database.json")
    assert not [secret for secret in SECRETS.values() if secret in kept]

    (point,) = (p for p in json.loads(remote(cluster, "front", spec, "--json").stdout) if p["recommended"])
    remote(cluster, "export", NAME, "--out", "model")
    rows = small.table().query("part == 'test'")
    predictions = fairfront.load_model(lab.folder / "model").predict(rows)
    assert np.mean(predictions == rows["hired"].to_numpy()) == point["test"]["accuracy"]

"""A real cluster of machines that share no folder. The tests run in order, and the last wrecks it."""

import json
import os
import re
import time
from types import SimpleNamespace

import numpy as np
import pytest

import fairfront
from tests.support import bad_link, small
from tests.support.processes import wait_for
from tests.support.services import SECRETS, TOKEN, Services

NAME = "hiring; $(touch x) 'a'"


@pytest.fixture(scope="module")
def cluster(lab):
    services = Services(lab)
    head = services.head("head")
    workers = [services.worker(f"worker{number}", head) for number in (1, 2)]
    services.wait()
    return SimpleNamespace(
        services=services, head=head, workers=workers, client=lab.host("client", TOKEN, bare=False)
    )


def remote(cluster, *arguments, through=None, **options):
    """The client holds Ray's token and no other secret."""
    done = cluster.client.run(
        "fairfront", *arguments, "--address", through or f"http://{cluster.head.address}:8265", **options
    )
    assert "Traceback" not in done.stderr
    assert not [secret for secret in SECRETS.values() if secret in done.stdout + done.stderr]
    return done


def submit(lab, cluster, name, **keys):
    spec = small.write_spec(lab.folder / re.sub(r"\W", "", name), name=name, **keys)
    remote(cluster, "submit", spec)
    return spec


def padded_data(folder, size):
    """The small table as Parquet, with noise before its footer that no reader looks at."""
    plain = small.table().to_parquet()
    footer = len(plain) - 8 - int.from_bytes(plain[-8:-4], "little")
    (folder / "rows.parquet").write_bytes(plain[:footer] + os.urandom(size) + plain[footer:])


def content(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def wait_for_log(cluster, name, pattern):
    def seen():
        log = remote(cluster, "logs", name).stdout
        assert "Error:" not in log and "Traceback" not in log, log
        return re.search(pattern, log)

    return wait_for(seen, pattern, pause=3)


def status_without_driver(cluster, spec, lost):
    """A head that vanishes closes no connection, so PostgreSQL keeps its lock for 10 s more."""
    while True:
        asked = time.monotonic()
        if (status := json.loads(remote(cluster, "status", spec, "--json").stdout))["state"] != "running":
            return status
        assert asked - lost < 15, "the lost head still holds the lock"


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
    assert "Ray lists a GPU, but torch cannot use it" in greedy
    assert "asks for 64 CPUs and 0 GPUs, but the cluster does not autoscale" in greedy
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
    namesake = small.write_spec(lab.folder / "namesake", name="two", seed=1)
    assert "another study named 'two'" in remote(cluster, "submit", namesake, status=2).stderr


_BEGIN_A_TRIAL = """
import signal, sys, time
from pathlib import Path
import sqlalchemy
from fairfront.store import optuna_writer
from fairfront.store.backends import backend_for

backend = backend_for(Path(sys.argv[1]), None, "vanishing")
with backend.lock():
    if sys.argv[1] == "first":
        optuna_writer.create_study(backend, {"accuracy": "maximize"})
    ((study,),) = backend.rows("SELECT study_id FROM studies WHERE study_name = 'fairfront/vanishing'")
    writer = optuna_writer.Writer(backend, study)
    if sys.argv[1] == "first":
        sqlalchemy.event.listen(sqlalchemy.Engine, "commit", lambda _: (print("Writing"), time.sleep(600)))
    signal.alarm(30)
    writer.begin_trial({}, {})
    print(backend.rows(f"SELECT number FROM trials WHERE study_id = {study}"))
    optuna_writer.optuna.delete_study(study_name=backend.study_name, storage=backend.connect())
"""


def test_a_head_that_vanishes_within_a_write_does_not_block_the_next(lab, cluster):
    settings = cluster.services.settings | {"PYTHONUNBUFFERED": "1"}
    head = lab.host("vanishing", settings, bare=False)
    head.start("python", "-c", _BEGIN_A_TRIAL, "first")
    wait_for(lambda: "Writing" in head.log.read_text(), "the write")
    head.power_off()
    assert cluster.client.run("python", "-c", _BEGIN_A_TRIAL, "second", **settings).stdout == "[(0,)]\n"


def test_a_large_study_outlives_s3_errors_a_worker_and_then_the_head(lab, cluster):
    space = small.SPACE | {"epochs": 8, "min_epoch_steps": 100}
    keys = {"space": space, "concurrency": 2, "gpus_per_trial": 0.5, "objectives": ["accuracy"]}
    # It cannot end before the faults have come, however fast the machine is.
    spec = small.write_spec(lab.folder / "large", name=NAME, trials=5000, **keys)
    spec.write_text(spec.read_text().replace("data.csv", "rows.parquet"))
    storage = cluster.services.s3 | {"FAIRFRONT_STORAGE": cluster.services.settings["FAIRFRONT_STORAGE"]}
    padded_data(spec.parent, 101 * 2**20)
    assert "over the 100 MiB" in remote(cluster, "submit", spec, status=2).stderr
    assert "Sending the data to the storage (10" in remote(cluster, "submit", spec, **storage).stderr
    wait_for_log(cluster, NAME, r"\[1/\S+ trials")
    assert cluster.services.fail_s3(seconds=15) > 5
    ended = remote(cluster, "logs", NAME).stdout.count("] Trial ")
    wait_for_log(cluster, NAME, rf"\[{ended + 1}/\S+ trials")
    for worker in cluster.workers:
        assert not worker.shell("find . -name rows.parquet")
    # A worker that dies between two trials takes none with it.
    cluster.services.hold_in_a_trial(cluster.workers[0])
    cluster.workers[0].power_off()
    wait_for_log(cluster, NAME, r"The worker of trial \d+ died(.|\n)*\] Trial \d")
    cluster.head.power_off()
    lost = time.monotonic()
    cluster.workers[1].power_off()

    # As under KubeRay's autoscaler: a head with no monitor of its own, and at first no worker.
    cluster.head = cluster.services.head("new-head", "--no-monitor")
    before = status_without_driver(cluster, spec, lost)
    assert (before["state"], before["failed"]) == ("interrupted", 0)
    listed = json.loads(remote(cluster, "list", "--json").stdout)
    assert {"name": NAME, "job": None, "state": "stopped"} in listed
    trials = before["complete"] + 4
    # The same rows now fit the Jobs API, and go through a slow tunnel.
    padded_data(spec.parent, 12 * 10**6)
    cluster.client.start(
        "python", "-P", bad_link.__file__, "127.0.0.1:8265", f"{cluster.head.address}:8265", 10**6
    )
    wait_for(lambda: cluster.client.answers(8265, "127.0.0.1"), "the tunnel")
    slow = remote(cluster, "submit", spec, "--trials", trials, through="http://127.0.0.1:8265")
    assert "Sending the data (12.0 MB)" in slow.stderr
    wait_for_log(cluster, NAME, "Waiting for the autoscaler")
    for number in (3, 4):
        cluster.services.worker(f"worker{number}", cluster.head)
    log = remote(cluster, "logs", NAME, "--follow").stdout
    assert log.count("] Trial ") == 4

    remote(cluster, "export", NAME, "--out", "model")
    assert not cluster.head.shell("find . -name 'fairfront-*.zip'")
    remote(cluster, "export", NAME, "--out", "again", **storage)
    assert content(lab.folder / "again") == content(lab.folder / "model")
    served = cluster.head.shell("cat session_latest/logs/dashboard*.log | grep 'Streaming logs.*fairfront-'")
    assert len(served.splitlines()) == 1, "only the client with no way to the storage fetches from the head"
    verify = ("python", "-m", "tests.cluster.verify", NAME, trials, *SECRETS.values())
    cluster.client.run(*verify, MLFLOW_DISABLE_TELEMETRY="true", **cluster.services.settings)
    kept = cluster.head.shell("cat .fairfront/*/report.html .fairfront/*/logs/* .fairfront/*/database.json")
    assert not [secret for secret in SECRETS.values() if secret in kept]

    (point,) = (p for p in json.loads(remote(cluster, "front", spec, "--json").stdout) if p["recommended"])
    rows = small.table().query("part == 'test'")
    predictions = fairfront.load_model(lab.folder / "model").predict(rows)
    assert np.mean(predictions == rows["hired"].to_numpy()) == point["test"]["accuracy"]

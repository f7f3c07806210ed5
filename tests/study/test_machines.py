"""Machines on which Ray's own defaults go wrong, and how much an autoscaler is asked for."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from fairfront.execution.driver import Driver
from fairfront.execution.executor import Capacity
from fairfront.execution.in_process import InProcessExecutor
from fairfront.execution.tune.growth import PATIENCE_SECONDS, REST_SECONDS, Growth
from fairfront.reporting.terminal.progress import Progress
from fairfront.search.schedule import Schedule
from tests.support import small
from tests.support.processes import PATIENCE

# One job on a private Ray, from a program that is held to one core.
PROGRAM = """
import os, sys
from contextlib import closing, suppress
from pathlib import Path
import psutil
from fairfront.core.tasks import Job
from fairfront.execution.executor import Capacity, Done, Notice
from fairfront.execution.tune.environment import Placement
from fairfront.execution.tune.executor import TuneExecutor
from fairfront.search.schedule import Schedule
from tests.support import small

record = small.create(Path(sys.argv[1]))
os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
with closing(TuneExecutor(Placement(cpus_per_trial=0.5), record.folder / "ray.log")) as executor:
    executor.start(small.setup_for(record))
    notice, capacity = executor.next_event(120), executor.next_event(120)
    assert isinstance(notice, Notice) and "torch cannot use it" in notice.text, notice
    assert (capacity.jobs, capacity.on_gpu) == (2, False), capacity
    executor.submit(Job([Schedule(record).start_next()]))
    while not isinstance(done := executor.next_event(120), Done):
        assert done is not None
    assert (done.outcome.failure, done.outcome.warnings) == (None, [])

    workers = []
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            if " ".join(process.cmdline()).startswith("ray::"):
                workers.append(process.environ().get("AWS_SECRET_ACCESS_KEY"))
    assert set(workers) == {"the-drivers"}, workers
"""


@pytest.mark.ray
@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU affinity")
def test_a_private_ray_under_uv_keeps_to_its_cores_and_ignores_a_gpu_that_torch_cannot_use(tmp_path):
    import torch

    if torch.cuda.is_available():
        pytest.skip("needs a torch without CUDA")
    # Ray knows `uv run` by the command line of an ancestor, so a shell of that name stands in for it.
    (tmp_path / "uv").symlink_to(shutil.which("bash"))
    (tmp_path / "run").write_text('"$@"; exit $?')
    (tmp_path / "program.py").write_text(PROGRAM)
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join([str(Path(__file__).parents[2]), *sys.path]),
        "RAY_OVERRIDE_RESOURCES": '{"GPU": 1}',
        "AWS_SECRET_ACCESS_KEY": "the-drivers",
        "SPT_NOENV": "1",
    }
    command = [tmp_path / "uv", "run", sys.executable, "program.py", tmp_path / "study"]
    done = subprocess.run(
        command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=PATIENCE
    )
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    ("cores", "needed", "memory", "workers"),
    [
        (2, 0.1, 0, 4),
        (64, 0.5, 16, 16),
        (16, 1, 80, 16),
        (16, 1, 16, 3),
        (16, 1, 0, 1),
        (16, 30, 80, 1),
        (16, float("inf"), 80, 1),
    ],
)
def test_as_many_workers_share_a_card_as_its_memory_holds(cores, needed, memory, workers):
    from fairfront.execution.tune.cluster import share_of_card

    assert 0.999 < workers * share_of_card(cores, needed * 2**30, memory * 2**30) <= 1


@pytest.mark.parametrize(
    ("capacity", "concurrency", "trials", "submitted"),
    [
        (Capacity(2), None, 30, 2),
        (Capacity(0), None, 30, 1),
        (Capacity(0, can_grow=True), None, 30, 10),
        (Capacity(11, can_grow=True), None, 30, 22),
        (Capacity(0, can_grow=True), 3, 30, 3),
        (Capacity(0, can_grow=True), 14, 30, 14),
        (Capacity(0, can_grow=True), 14, 4, 4),
    ],
)
def test_jobs_wait_only_for_a_cluster_that_can_grow(tmp_path, capacity, concurrency, trials, submitted):
    class Waiting(InProcessExecutor):
        def start(self, setup):
            self.events = iter([capacity])

        def submit(self, job):
            tasks.extend(job.tasks)

        def next_event(self, timeout):
            return next(self.events)

    record, tasks = small.create(tmp_path, trials=trials), []
    driver = Driver(record, Schedule(record), Progress(quiet=True), concurrency=concurrency)
    with pytest.raises(StopIteration):
        driver.run(Waiting, lambda: None)
    assert sum(task.kind == "search" for task in tasks) == submitted


def test_an_autoscaler_that_adds_nothing_is_left_alone_for_a_while():
    growth, late = Growth(), PATIENCE_SECONDS + 1
    assert growth.is_likely(slots=0, jobs=10, now=0) and growth.is_likely(slots=0, jobs=10, now=late)
    # Time counts only while jobs wait.
    assert all(growth.is_likely(slots=4, jobs=3, now=now) for now in range(1000, 5001, 2))
    assert growth.is_likely(slots=4, jobs=14, now=5000 + PATIENCE_SECONDS)
    assert not growth.is_likely(slots=4, jobs=14, now=5000 + late)
    assert not growth.is_likely(slots=4, jobs=4, now=5000 + REST_SECONDS)
    again = 5000 + late + REST_SECONDS
    assert growth.is_likely(slots=4, jobs=4, now=again)
    assert not growth.is_likely(slots=4, jobs=14, now=again + late)
    assert growth.is_likely(slots=5, jobs=14, now=again + late)

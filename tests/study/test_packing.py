"""Trials are dispatched in packs, and each is still a trial of its own."""

from dataclasses import replace
from unittest.mock import patch

import pytest
import torch

from fairfront.core.tasks import Job, Outcome, Task
from fairfront.execution.driver import Driver
from fairfront.execution.executor import Capacity, Done, Epoch, Lost
from fairfront.execution.in_process import InProcessExecutor
from fairfront.execution.packing import Packer
from fairfront.execution.worker import CardFailed, Worker
from fairfront.reporting.terminal.progress import Progress
from fairfront.search.schedule import Schedule
from fairfront.store.record import StudyRecord
from fairfront_train.training.pack import Pack
from tests.support import small

FIXED = {name: value for name, value in small.SPACE.items() if not isinstance(value, dict)}
ONE_SHAPE = small.SPACE | {"baselines": {}}
RUNG = {"accuracy": 0.7, "gap": 0.1, "leakage": 0.6}


@pytest.fixture(scope="module")
def record(tmp_path_factory):
    return small.create(tmp_path_factory.mktemp("packs"))


@pytest.fixture
def worker(record):
    yield small.worker_for(record)
    record.storage.sweep(keep=[])


def task(number, **settings):
    varied = {"capacity": 4 + number, "k": 1 + number % 3, "lambda_adv": 0.5 + number}
    return Task("search", number, settings=FIXED | varied | settings, seed=number)


def outcomes(worker, tasks):
    events = worker.run(Job(tasks))
    return {event.key: replace(event.outcome, seconds=0) for event in events if isinstance(event, Done)}


def pack_sizes(fail=lambda size: None):
    """A patch that notes the size of each pack, and the list of them."""
    sizes, run_epoch = [], Pack.run_epoch

    def noted(pack, *arguments):
        sizes.append(len(pack.members))
        fail(len(pack.members))
        return run_epoch(pack, *arguments)

    return patch.object(Pack, "run_epoch", noted), sizes


def rounds(tmp_path, capacity, **keys):
    """The sizes of the jobs of a study whose jobs end in order, and the most trials that were in flight."""
    record = small.create(tmp_path, **{"space": ONE_SHAPE} | keys)
    schedule, running, sizes, most = Schedule(record), [], [], 0
    packer = Packer(record, schedule, keys.get("concurrency"))
    while running := running + list(packer.jobs(capacity)):
        assert len(running) <= capacity.jobs
        most, job = max(most, len(schedule.in_flight)), running.pop(0)
        sizes.append(len(job.tasks))
        for ended in job.tasks:
            schedule.finish(ended.key, Outcome(pruned=True, intermediate_metrics=[RUNG]))
    return sizes, most


@pytest.mark.parametrize(
    ("capacity", "keys", "sizes", "most"),
    [
        (Capacity(2, pack_size=16), {"sampler": "random", "trials": 40}, [10] * 4, 40),
        (Capacity(4, pack_size=16), {"sampler": "random", "trials": 12}, [3] * 4, 12),
        (Capacity(2, pack_size=16), {"sampler": "random", "trials": 12, "concurrency": 4}, [2] * 6, 4),
        (Capacity(2, pack_size=16), {"sampler": "random", "trials": 5, "concurrency": 2}, [1] * 5, 2),
        (Capacity(2), {"sampler": "random", "trials": 5}, [1] * 5, 2),
        (Capacity(1, pack_size=16), {"sampler": "random", "trials": 9, "time_limit": 999}, [4, 4, 1], 4),
        # After its random start, a sampler that learns is left six rounds.
        (Capacity(1, pack_size=16), {"trials": 28}, [10] + [3] * 6, 10),
        (Capacity(1, pack_size=16), {"trials": 4, "prune": True}, [1] * 4, 1),
    ],
)
def test_the_size_of_a_pack_follows_the_workers_the_budget_and_the_concurrency(
    tmp_path, capacity, keys, sizes, most
):
    assert rounds(tmp_path, capacity, **keys) == (sizes, most)


def test_trials_of_unlike_shape_get_jobs_of_their_own(tmp_path):
    space = ONE_SHAPE | {"hidden": [16, 64, 300]}
    record = small.create(tmp_path, space=space, sampler="random", trials=16)
    jobs = list(Packer(record, Schedule(record), None).jobs(Capacity(15, pack_size=16)))
    for job in jobs:
        (hidden,) = {member.settings["hidden"] for member in job.tasks}
        assert hidden < 300 or len(job.tasks) == 1
    assert sum(len(job.tasks) for job in jobs) == 16 > len(jobs)


def test_a_member_ends_as_it_would_alone_and_one_that_diverges_harms_no_other(worker, record):
    tasks = [task(0), task(1, lr=1000.0, weight_decay=1000.0), task(2, epochs=2), task(3, width=1), task(4)]
    noting, sizes = pack_sizes()
    with noting:
        together = outcomes(worker, tasks)
    models = {number: record.storage.load_model(number) for number in (0, 2, 3, 4)}
    assert sizes[0] == 4
    assert together[tasks[1].key].failure.startswith("Diverged")
    record.storage.sweep(keep=[])
    assert together == {member.key: outcomes(worker, [member])[member.key] for member in tasks}
    assert models == {number: record.storage.load_model(number) for number in models}


def test_each_epoch_reports_the_curves_so_far(worker):
    events = list(worker.run(Job([task(0), task(1, epochs=2)])))
    epochs = [event.curves for event in events if isinstance(event, Epoch)]
    lengths = [[len(curves["dev_loss"]) for curves in epoch.values()] for epoch in epochs]
    assert lengths == [[1, 1], [2, 2], [3], [4]]
    assert epochs[-1][task(0).key] == events[len(epochs)].outcome.curves


def test_a_pack_that_runs_out_of_memory_is_split_and_no_trial_is_blamed(worker, record):
    def fail(size):
        if size > 1:
            raise torch.OutOfMemoryError("CUDA out of memory.")

    tasks = [task(number, epochs=1) for number in range(3)]
    noting, sizes = pack_sizes(fail)
    with noting:
        split = outcomes(worker, tasks)
    assert sizes == [3, 2, 1, 1, 1]
    record.storage.sweep(keep=[])
    assert split == outcomes(worker, tasks)


def test_a_pack_is_cut_to_the_workers_memory(worker, record):
    noting, sizes = pack_sizes()
    with noting, patch("fairfront.execution.worker.share_of_pack", return_value=100):
        cramped = Worker(worker.dataset, record.storage, "cpu", memory=250)
        outcomes(cramped, [task(number, epochs=1) for number in range(4)])
    assert sizes == [2, 2]


def test_a_cuda_error_ends_the_worker_and_is_no_trials_outcome(worker):
    def fail(_):
        raise torch.AcceleratorError("CUDA error: an illegal memory access was encountered\nMore advice.")

    with pack_sizes(fail)[0], pytest.raises(CardFailed, match=r"encountered$"):
        outcomes(worker, [task(0)])


@pytest.mark.parametrize("out_of_memory", [False, True])
def test_only_the_trial_that_kills_its_workers_alone_is_failed(tmp_path, out_of_memory):
    class Mortal(InProcessExecutor):
        def submit(self, job):
            keys = [member.key for member in job.tasks]
            if "search-2-0" in keys:
                sizes.append(len(keys))
                self._pending.append(iter([Lost(keys, "Killed.", out_of_memory)]))
            else:
                super().submit(job)

    space = ONE_SHAPE | {"epochs": 1}
    record, sizes = small.create(tmp_path, space=space, trials=4, max_retries=1), []
    Driver(record, Schedule(record), Progress(quiet=True)).run(Mortal, lambda: small.setup_for(record))
    ended = [recorded.outcome for recorded in record.trial_records()]
    assert [outcome.failure is not None for outcome in ended] == [False, False, True, False]
    assert ended[2].infrastructure_failure != out_of_memory
    assert sizes == ([4, 2, 1] if out_of_memory else [4, 2, 1, 1])


def test_a_running_trials_curves_are_in_the_record_and_go_when_it_ends(tmp_path, monkeypatch):
    monkeypatch.setattr("fairfront.execution.live_curves.SECONDS_BETWEEN_CURVES", 0)
    record, seen = small.create(tmp_path, space=ONE_SHAPE, trials=1), []

    def look():
        trials = StudyRecord.open(record.folder).results().trials
        seen.extend(len(trial.curves.get("dev_loss", [])) for trial in trials if trial.state == "running")

    driver = Driver(record, Schedule(record), Progress(quiet=True), on_change=look)
    driver.run(InProcessExecutor, lambda: small.setup_for(record))
    assert seen == [0, 1, 2, 3, 4]
    assert record.live_curves() == {}


def test_the_baselines_checks_fill_idle_workers_only_once_every_trial_has_begun(tmp_path):
    record = small.create(tmp_path, trials=3, confirm_seeds=2)
    schedule, worker = Schedule(record), small.worker_for(record)
    for _ in range(2):
        first = schedule.start_next()
        schedule.finish(first.key, worker.perform(first))
    last, *checks = iter(schedule.start_next, None)
    assert (last.kind, last.number) == ("search", 2)
    assert list(map(str, checks)) == [
        "reference lines",
        "audit of trial 0",
        "fresh seed 1 of trial 0",
        "fresh seed 2 of trial 0",
    ]

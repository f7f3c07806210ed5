"""What every executor owes a driver, and how data and jobs reach the workers."""

import pickle
import tracemalloc
import weakref
from contextlib import closing, suppress
from multiprocessing import Pipe

import numpy as np
import psutil
import pytest

import fairfront
from fairfront import InputError, StudyError
from fairfront.core.tasks import Job, Task
from fairfront.execution import live_report
from fairfront.execution.driver import Driver
from fairfront.execution.executor import Done, Epoch, ExecutorDied, Lost
from fairfront.execution.in_process import InProcessExecutor
from fairfront.execution.study_data import StudyData
from fairfront.execution.tune.environment import Placement
from fairfront.execution.tune.executor import TuneExecutor
from fairfront.reporting.terminal.progress import Progress
from fairfront.search.schedule import Schedule
from fairfront.spec.schema import validate
from fairfront.store import definition
from fairfront.system.channel import Channel
from tests.support import small
from tests.support.processes import WORKER, tasks_ended, wait_for


@pytest.fixture(scope="module")
def record(tmp_path_factory):
    return small.create(tmp_path_factory.mktemp("jobs"))


def task(number, **settings):
    fixed = {name: value for name, value in small.SPACE.items() if not isinstance(value, dict)}
    return Task("search", number, settings=fixed | settings, seed=number)


def events(executor, count):
    """Other than epochs."""

    def news():
        return not isinstance(event := executor.next_event(1), Epoch) and event

    return [wait_for(news, "an event", pause=0) for _ in range(count)]


def on_tune(record):
    # Two workers fit on a machine of one core too.
    return TuneExecutor(Placement(cpus_per_trial=0.5), record.folder / "ray.log")


@pytest.mark.parametrize(
    "build",
    [lambda _: InProcessExecutor(), pytest.param(on_tune, marks=pytest.mark.ray)],
    ids=["here", "Tune"],
)
def test_an_executor_reports_each_task_of_each_job_and_stops_when_storage_fails(record, build):
    jobs = [Job([task(0), task(1, lr=1000.0, weight_decay=1000.0), task(2)]), Job([task(3)])]
    with closing(build(record)) as executor:
        executor.start(small.setup_for(record))
        (capacity,) = events(executor, 1)
        assert capacity.jobs >= 1
        for job in jobs:
            executor.submit(job)
        outcomes = {event.key: event.outcome for event in events(executor, 4)}
        assert executor.next_event(0.2) is None
        record.storage.sweep(keep=["probe"])

        (record.folder / "checkpoints" / task(4).key).mkdir(exist_ok=True)
        executor.submit(Job([task(4)]))
        (fatal,) = events(executor, 1)
    assert isinstance(fatal.error, StudyError) and task(4).key in str(fatal.error)
    assert outcomes.pop(task(1).key).failure.startswith("Diverged")
    worker = small.worker_for(record)
    assert {key: outcome.scores for key, outcome in outcomes.items()} == {
        task(number).key: worker.perform(task(number)).scores for number in (0, 2, 3)
    }
    record.storage.sweep(keep=[])


@pytest.mark.ray
def test_tune_goes_on_without_the_driver_keeps_idle_workers_and_loses_only_unfinished_tasks(tmp_path):
    record = small.create(tmp_path)

    def workers():
        found = []
        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                found += [process] * (WORKER in " ".join(process.cmdline()))
        return found

    def has_model(number):
        return (record.folder / "models" / f"trial-{number}").exists()

    def run_together(*numbers):
        for number in numbers:
            executor.submit(Job([task(number)]))
        # No event is read meanwhile, as when the driver is busy with its sampler.
        wait_for(lambda: all(map(has_model, numbers)), "the models")
        assert [type(event) for event in events(executor, len(numbers))] == [Done] * len(numbers)

    def two_workers():
        return wait_for(lambda: len(found := set(workers())) == 2 and found, "two workers")

    def event_after_killing():
        # Between two steps a worker has another title, so one look can miss it.
        for worker in workers():
            with suppress(psutil.NoSuchProcess):
                worker.kill()
        return not isinstance(event := executor.next_event(0.2), Epoch) and event

    placement = Placement(cpus_per_trial=psutil.cpu_count() / 2, sure_workers=5)
    with closing(TuneExecutor(placement, tmp_path / "log")) as executor:
        executor.start(small.setup_for(record))
        assert events(executor, 1)[0].jobs == 2
        first = two_workers()
        run_together(0, 1, 2)
        run_together(3, 4)
        assert two_workers() == first

        for worker in first:
            worker.kill()
        run_together(5)

        endless = task(7, epochs=100_000)
        executor.submit(Job([task(6, width=1), endless, task(8)]))
        assert events(executor, 1)[0].key == task(6).key
        wait_for(lambda: record.storage.load_checkpoint(endless.key), "an epoch")
        lost = wait_for(event_after_killing, "the loss", pause=0)
        assert (type(lost), lost.keys) == (Lost, [endless.key, task(8).key])


def test_a_driver_starts_a_dead_executor_again_but_not_for_ever(tmp_path, finished):
    class Mortal(InProcessExecutor):
        def next_event(self, timeout):
            event = super().next_event(timeout)
            if isinstance(event, Done) and deaths:
                raise ExecutorDied(deaths.pop())
            return event

    record, deaths = small.create(tmp_path, trials=2), ["unused", "See the log.", "second", "first"]

    def drive():
        Driver(record, Schedule(record), Progress(quiet=True)).run(Mortal, lambda: small.setup_for(record))

    with pytest.raises(StudyError, match=r"Ray stopped 3 times\. See the log\."):
        drive()
    drive()
    assert small.substance(record.folder)["models"] == small.substance(finished)["models"][:2]


@pytest.mark.usefixtures("in_process")
def test_trials_go_on_while_the_report_is_being_written(tmp_path, monkeypatch):
    states = []

    def slow(results, path):
        wait_for(lambda: tasks_ended(tmp_path / "out") >= 2, "two trials")
        states.append(results.state)

    monkeypatch.setattr(live_report, "write_report", slow)
    fairfront.run(small.write_spec(tmp_path, trials=2), quiet=True)
    assert (states[0], states[-1]) == ("running", "finished")


def test_arrays_cross_the_channel_whole_and_are_copied_only_by_the_receiver():
    matrix = np.random.default_rng(0).random((4000, 250))
    value = {"rows": matrix, "columns": matrix[:9].T, "strided": matrix[:9, ::2], "none": matrix[:0]}
    ours, theirs = map(Channel, Pipe())
    tracemalloc.start()
    ours.send(value)
    received = theirs.receive()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_equal(received, value)
    assert peak < 2.5 * matrix.nbytes


def test_the_driver_lets_go_of_the_data_and_reads_the_same_for_a_second_ray(tmp_path):
    record = small.create(tmp_path)
    spec = validate(definition.stored_spec(record))
    data = StudyData(spec)
    first = data.hand_over(record, spec)
    contents, features = pickle.dumps(first), weakref.ref(first.train.features)
    del first
    assert features() is None
    assert pickle.dumps(data.hand_over(record, spec)) == contents
    small.table(seed=1).to_csv(tmp_path / "data.csv", index=False)
    with pytest.raises(InputError, match="other data"):
        data.hand_over(record, spec)

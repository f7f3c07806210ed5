"""Drives a study: hands tasks to Ray, records their outcomes, and keeps the mirror and report fresh."""

import math
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from fairfront.core.tasks import Outcome, Task
from fairfront.errors import StudyError
from fairfront.execution.messages import Capacity, Done, Event, Fatal, Lost, Notice, Setup
from fairfront.execution.tune.environment import running_cluster
from fairfront.execution.tune.executor import Executor, RayDied
from fairfront.reporting.page import write_report
from fairfront.reporting.progress import Progress
from fairfront.search.schedule import Schedule
from fairfront.spec.schema import StudySpec
from fairfront.store.record import StudyRecord
from fairfront.tracking.background import Mirror
from fairfront_train.datasets.dataset import Dataset

LOGS = "logs"
REPORT = "report.html"
_RAY_RESTARTS = 2
_LEAST_SECONDS_BETWEEN_REPORTS = 10
# Rendering the report takes at most this share of the driver's time.
_REPORT_SHARE = 0.05


def drive(
    record: StudyRecord,
    spec: StudySpec,
    dataset: Callable[[], Dataset],
    progress: Progress,
    *,
    retry_failed: bool,
) -> None:
    """The caller holds the study's lock. `dataset` is called each time Ray starts, and its value not kept."""
    schedule = Schedule(record)
    if retry_failed:
        schedule.retry_failed()
    schedule.sweep()
    address = spec.address or running_cluster()

    def setup() -> Setup:
        limits = spec.cpus_per_trial, spec.gpus_per_trial, spec.trial_time_limit
        return Setup(dataset(), record.storage, address, *limits)

    logs = record.folder / LOGS
    logs.mkdir(exist_ok=True)
    with Mirror(
        record.folder, tracking_uri=spec.tracking_uri, log=logs / "mlflow.log", warn=progress.warn
    ) as mirror:
        driver = _Driver(record, schedule, progress, mirror.poke, spec.concurrency)
        try:
            driver.run(setup, logs / "ray.log", local=address is None)
            schedule.sweep()
            schedule.give_up_if_all_failed()
        except StudyError:
            mirror.finish()
            raise
        finally:
            driver.report(last=True)
        mirror.finish()


class _Driver:
    def __init__(
        self,
        record: StudyRecord,
        schedule: Schedule,
        progress: Progress,
        on_change: Callable[[], None],
        concurrency: int | None,
    ) -> None:
        self._record = record
        self._schedule = schedule
        self._progress = progress
        self._on_change = on_change
        self._concurrency = concurrency or math.inf
        self._room = 0
        self._warned: set[str] = set()
        self._next_report = 0.0

    def run(self, setup: Callable[[], Setup], log: Path, *, local: bool) -> None:
        deaths = 0
        while self._record.results().state != "finished":
            try:
                with Executor(log, local=local) as executor:
                    executor.start(setup())
                    self._serve(executor)
                return
            except RayDied:
                deaths += 1
                if deaths > _RAY_RESTARTS:
                    raise StudyError(f"Ray stopped {deaths} times. Its last words are in {log}.") from None
                self._progress.warn(
                    "Ray stopped. Starting it again; running trials go on from their checkpoints."
                )
                self._schedule.in_flight.clear()

    def report(self, *, last: bool = False) -> None:
        started = time.monotonic()
        try:
            results = self._record.results()
            if last and results.state == "running":
                results = replace(results, state="interrupted")
            write_report(results, self._record.folder / REPORT)
        except (StudyError, OSError) as error:
            self._progress.warn(f"The report is out of date. {error}")
        pause = max(_LEAST_SECONDS_BETWEEN_REPORTS, (time.monotonic() - started) / _REPORT_SHARE)
        self._next_report = time.monotonic() + pause

    def _serve(self, executor: Executor) -> None:
        self.report()
        report_is_stale = False
        while True:
            if event := executor.next_event(timeout=1.0):
                self._record.backend.confirm_lock()
                ended = self._handle(event)
                executor.answer(self._fill())
                self._progress.update(self._record.results(), ended, list(self._schedule.in_flight.values()))
                self._on_change()
                report_is_stale = True
                if self._room and not self._schedule.in_flight:
                    return
            if report_is_stale and time.monotonic() >= self._next_report:
                self.report()
                report_is_stale = False

    def _handle(self, event: Event) -> Task | None:
        """The task that the event ended, if any."""
        match event:
            case Capacity(tasks):
                self._room = tasks
            case Notice(text):
                self._progress.say(text)
            case Fatal(error):
                raise error
            case Done(key, outcome):
                return self._finish(key, outcome)
            case Lost(key, reason):
                task = self._schedule.in_flight[key]
                if failure := self._schedule.lose(key, reason):
                    return self._finish(key, failure)
                self._progress.warn(f"The worker of {task} died. It goes on from its last checkpoint.")
        return None

    def _finish(self, key: str, outcome: Outcome) -> Task | None:
        task = self._schedule.in_flight.get(key)
        for warning in set(outcome.warnings) - self._warned:
            self._warned.add(warning)
            self._progress.warn(warning)
        self._schedule.finish(key, outcome)
        return task

    def _fill(self) -> list[Task]:
        tasks = []
        while len(self._schedule.in_flight) < min(self._room, self._concurrency):
            if (task := self._schedule.start_next()) is None:
                break
            tasks.append(task)
        return tasks

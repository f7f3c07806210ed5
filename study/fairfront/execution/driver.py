"""The driver's loop: hands the schedule's tasks to an executor as jobs, and records how they end."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import replace

from fairfront.core.results import Results
from fairfront.core.tasks import Outcome, Task
from fairfront.errors import StudyError
from fairfront.execution.executor import (
    Capacity,
    Done,
    Epoch,
    Event,
    Executor,
    ExecutorDied,
    Fatal,
    Lost,
    Notice,
    WorkerSetup,
)
from fairfront.execution.live_curves import SECONDS_BETWEEN_CURVES, LiveCurves
from fairfront.execution.packing import Packer
from fairfront.execution.recovery import Recovery, Unrecoverable
from fairfront.reporting.terminal.progress import Progress
from fairfront.search.schedule import Schedule
from fairfront.store.record import StudyRecord
from fairfront.system.commands import resume_command
from fairfront.system.credentials import redact

_RESTARTS = 2

OnTrial = Callable[[Results, int], bool]
"""It is told the number of each search trial that ends, and says whether the search is to stop."""


class Driver:
    """The caller holds the study's lock."""

    def __init__(
        self,
        record: StudyRecord,
        schedule: Schedule,
        progress: Progress,
        *,
        concurrency: int | None = None,
        on_change: Callable[[], None] = lambda: None,
        on_trial: OnTrial | None = None,
    ) -> None:
        self._record = record
        self._schedule = schedule
        self._progress = progress
        self._on_change, self._on_trial = on_change, on_trial
        self._concurrency = concurrency
        self._warned: set[str] = set()
        self._recovered: set[str] = set()
        self._deaths = 0
        """Of executors, since a task last ended."""
        self._live = LiveCurves(record)

    def run(self, new_executor: Callable[[], Executor], setup: Callable[[], WorkerSetup]) -> None:
        """Runs until the schedule has nothing left. The setup is not kept, so a node holds the data once."""
        Recovery(self._record, self._progress.warn).of_front()
        while self._record.results().state != "finished":
            try:
                with closing(new_executor()) as executor:
                    executor.start(setup())
                    self._serve(executor)
                return
            except ExecutorDied as error:
                self._deaths += 1
                if self._deaths > _RESTARTS:
                    raise StudyError(f"Ray {error.fate} {self._deaths} times. {error}") from None
                self._progress.warn(
                    f"Ray {error.fate}. Starting it again; running trials go on from their checkpoints. "
                    f"{error}"
                )
                self._schedule.in_flight.clear()

    def _serve(self, executor: Executor) -> None:
        in_flight, capacity = self._schedule.in_flight, None
        packer = Packer(self._record, self._schedule, self._concurrency)
        while in_flight or capacity is None:
            event, ended = executor.next_event(timeout=SECONDS_BETWEEN_CURVES), None
            has_changed = not (event is None or isinstance(event, Epoch))
            if event is not None:
                self._record.backend.confirm_lock()
                capacity = event if isinstance(event, Capacity) else capacity
                ended = self._handle(event, packer)
            if has_changed and capacity:
                for job in packer.jobs(capacity):
                    executor.submit(job)
            if self._live.write_if_due(in_flight) or has_changed:
                self._progress.update(self._record.results(), ended, list(in_flight.values()))
                self._on_change()
        self._live.clear()

    def _handle(self, event: Event, packer: Packer) -> Task | None:
        """Returns the task that the event ended, if any."""
        match event:
            case Notice(text):
                self._progress.say(text)
            case Fatal(error):
                raise error
            case Epoch(curves):
                self._live.add(curves)
            case Done(key, outcome) if outcome.infrastructure_failure and key not in self._recovered:
                return self._recover(key, outcome)
            case Done(key, outcome):
                return self._finish(key, outcome)
            case Lost():
                return self._take_back(event, packer)
        return None

    def _recover(self, key: str, outcome: Outcome) -> Task | None:
        """A worker found a stored file damaged. Its task is due again once that has been put right."""
        if (task := self._schedule.in_flight.get(key)) is None:
            return None
        try:
            Recovery(self._record, self._progress.warn).inputs_of(task)
        except Unrecoverable as error:
            if task.kind == "search":
                raise
            return self._finish(key, replace(outcome, failure=str(error)))
        self._recovered.add(key)
        del self._schedule.in_flight[key]
        return None

    def _take_back(self, lost: Lost, packer: Packer) -> Task | None:
        tasks = [self._schedule.in_flight[key] for key in lost.keys]
        fate = "ran out of memory" if lost.out_of_memory else "died"
        if packer.split(lost.keys, out_of_memory=lost.out_of_memory):
            self._progress.warn(
                f"The worker of {', '.join(map(str, tasks))} {fate}. The pack goes on from its checkpoints, "
                f"in halves. {lost.reason}"
            )
        elif lost.out_of_memory:
            return self._finish(lost.keys[0], Outcome(failure=f"Out of memory: {lost.reason}"))
        elif failure := self._schedule.lose(lost.keys[0], lost.reason):
            return self._finish(lost.keys[0], failure)
        else:
            self._progress.warn(
                f"The worker of {tasks[0]} died. It goes on from its last checkpoint. {lost.reason}"
            )
        return None

    def _finish(self, key: str, outcome: Outcome) -> Task | None:
        task = self._schedule.in_flight.get(key)
        for warning in set(outcome.warnings) - self._warned:
            self._warned.add(warning)
            self._progress.warn(warning)
        if outcome.failure is not None:
            outcome = replace(outcome, failure=redact(outcome.failure))
        self._schedule.finish(key, outcome)
        self._deaths = 0
        if task and outcome.failure is not None:
            self._progress.failed(
                task, outcome.failure, resume_command(self._record.folder, retry_failed=True)
            )
        if (
            task
            and task.kind == "search"
            and self._on_trial
            and self._on_trial(self._record.results(), task.number)
        ):
            self._schedule.stop_search()
        return task

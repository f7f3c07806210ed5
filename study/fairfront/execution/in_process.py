"""The executor that runs jobs one after another in the caller's own process, on the CPU and without Ray."""

from collections import deque
from collections.abc import Iterator

from fairfront.core.tasks import Job
from fairfront.errors import StudyError
from fairfront.execution.executor import CPU_PACK_SIZE, Capacity, Event, Fatal, WorkerSetup
from fairfront.execution.worker import Worker


class InProcessExecutor:
    """The work is done inside `next_event`, which takes as long as an epoch, whatever its timeout."""

    def __init__(self) -> None:
        self._pending: deque[Iterator[Event]] = deque()

    def start(self, setup: WorkerSetup) -> None:
        self._worker = Worker(setup.dataset, setup.storage, "cpu", setup.trial_time_limit)
        self._pending.append(iter([Capacity(1, pack_size=CPU_PACK_SIZE if setup.packs else 1)]))

    def submit(self, job: Job) -> None:
        self._pending.append(self._worker.run(job))

    def next_event(self, timeout: float) -> Event | None:
        while self._pending:
            try:
                return next(self._pending[0])
            except StopIteration:
                self._pending.popleft()
            except StudyError as error:
                return Fatal(error)
        return None

    def close(self) -> None:
        self._pending.clear()

"""The driver's handle on its Ray process."""

import shutil
import tempfile
from contextlib import ExitStack
from pathlib import Path

from fairfront.core.tasks import Job
from fairfront.execution.executor import Event, ExecutorDied, WorkerSetup
from fairfront.execution.tune.environment import Placement, ray_environment
from fairfront.system.channel import ChannelClosed
from fairfront.system.processes import ChildProcess

# Ray puts Unix sockets under its folder, and their paths hold about a hundred bytes.
_LONGEST_TEMP_FOLDER = 16


class TuneExecutor:
    def __init__(self, placement: Placement, log: Path) -> None:
        self._placement = placement
        self._log = log
        self._resources = ExitStack()

    def start(self, setup: WorkerSetup) -> None:
        is_short = len(tempfile.gettempdir()) <= _LONGEST_TEMP_FOLDER
        scratch = Path(tempfile.mkdtemp(prefix="ff-", dir=None if is_short else "/tmp"))
        self._resources.callback(shutil.rmtree, scratch, ignore_errors=True)
        child = ChildProcess(
            "fairfront.execution.tune.process",
            [str(scratch)],
            environment=ray_environment(scratch, local=self._placement.address is None),
            log=self._log,
            cwd=scratch,
        )
        self._channel = self._resources.enter_context(child).channel
        self._channel.send((setup, self._placement))

    def submit(self, job: Job) -> None:
        self._channel.send(job)

    def next_event(self, timeout: float) -> Event | None:
        try:
            return self._channel.receive(timeout)
        except ChannelClosed:
            raise ExecutorDied(f"Its last words are in {self._log}.") from None

    def close(self) -> None:
        self._resources.close()

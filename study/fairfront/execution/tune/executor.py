"""The driver's handle on its Ray process."""

import shutil
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from fairfront.core.tasks import Job
from fairfront.execution.executor import Capacity, Event, ExecutorDied, ExecutorStalled, WorkerSetup
from fairfront.execution.tune.environment import PULSE, Placement, ray_environment
from fairfront.system.channel import ChannelClosed
from fairfront.system.processes import ChildProcess

# Ray puts Unix sockets under its folder, and their paths hold about a hundred bytes.
_LONGEST_TEMP_FOLDER = 16
# A `stall_limit` that suits a training step may be too short for any Ray or node to start in.
SHORTEST_PATIENCE_SECONDS = 60
# A slow machine is busy as it starts Ray, but so is a process that spins.
_WEIGHT_WHILE_BUSY = 0.1


class TuneExecutor:
    def __init__(self, placement: Placement, log: Path) -> None:
        self._placement = placement
        self._log = log
        self._resources = ExitStack()
        self._capacity: Capacity | None = None
        self._silence = 0.0

    def start(self, setup: WorkerSetup) -> None:
        is_short = len(tempfile.gettempdir()) <= _LONGEST_TEMP_FOLDER
        scratch = Path(tempfile.mkdtemp(prefix="ff-", dir=None if is_short else "/tmp"))
        self._resources.callback(shutil.rmtree, scratch, ignore_errors=True)
        self._patience = max(setup.stall_limit, SHORTEST_PATIENCE_SECONDS)
        # A frozen process reads nothing, and a large message would block until it is killed.
        self._sender = self._resources.enter_context(ThreadPoolExecutor(1))
        self._child = ChildProcess(
            "fairfront.execution.tune.process",
            [str(scratch)],
            environment=ray_environment(scratch, local=self._placement.address is None),
            log=self._log,
            cwd=scratch,
        )
        self._channel = self._resources.enter_context(self._child).channel
        self._set_up = self._sender.submit(self._channel.send, (setup, self._placement))

    def submit(self, job: Job) -> None:
        self._sender.submit(self._channel.send, job)

    def next_event(self, timeout: float) -> Event | None:
        if self._set_up.done():
            self._set_up.result()
        end = time.monotonic() + timeout
        try:
            while (event := self._channel.receive(max(end - time.monotonic(), 0))) is not None:
                self._silence = 0
                self._capacity = event if isinstance(event, Capacity) else self._capacity
                if event != PULSE:
                    return event
                timeout = 0
        except ChannelClosed:
            raise ExecutorDied(f"Its last words are in {self._log}.") from None
        # Waits are added up in place of the clock, which also runs while the driver works or is suspended.
        self._silence += timeout * (_WEIGHT_WHILE_BUSY if self._child.is_busy() else 1)
        if self._silence > self._patience:
            raise ExecutorStalled(self._stall())
        return None

    def close(self) -> None:
        self._resources.close()

    def _stall(self) -> str:
        if self._capacity is None:
            what = "It did not start"
        elif self._capacity.jobs or self._placement.address is None:
            what = "No worker started or answered"
        else:
            what = "The cluster got no node that fits a trial"
        return f"{what} within {self._patience:g} s. To wait longer, raise `stall_limit`. See {self._log}."

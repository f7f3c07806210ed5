"""The driver's handle on its Ray process."""

import shutil
import subprocess
import sys
import tempfile
from contextlib import suppress
from multiprocessing import Pipe
from pathlib import Path
from typing import Self

from fairfront.core.tasks import Task
from fairfront.execution.messages import Event, Setup
from fairfront.execution.tune.environment import ray_environment
from fairfront.execution.tune.transfer import send_large
from fairfront.system.processes import end_session

# Ray puts Unix sockets under its folder, and their paths hold about a hundred bytes.
_LONGEST_TEMP_FOLDER = 16


class RayDied(Exception):
    """The Ray process ended without being asked to."""


class Executor:
    def __init__(self, log: Path, *, local: bool) -> None:
        self._log = log
        self._local = local

    def __enter__(self) -> Self:
        is_short = len(tempfile.gettempdir()) <= _LONGEST_TEMP_FOLDER
        self._scratch = Path(tempfile.mkdtemp(prefix="ff-", dir=None if is_short else "/tmp"))
        self._connection, theirs = Pipe()
        with self._log.open("ab") as log, theirs:
            self._process = subprocess.Popen(
                [
                    sys.executable,
                    "-P",
                    "-m",
                    "fairfront.execution.tune.process",
                    str(theirs.fileno()),
                    self._scratch,
                ],
                cwd=self._scratch,
                env=ray_environment(self._scratch, local=self._local),
                # Nothing is written: the pipe closes when the driver dies, and the child then ends itself.
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        return self

    def __exit__(self, *_: object) -> None:
        end_session(self._process.pid)
        self._process.communicate()
        self._connection.close()
        shutil.rmtree(self._scratch, ignore_errors=True)

    def start(self, setup: Setup) -> None:
        # If the child has died, the next read says so.
        with suppress(ConnectionError):
            send_large(self._connection, setup)

    def next_event(self, timeout: float) -> Event | None:
        try:
            return self._connection.recv() if self._connection.poll(timeout) else None
        except (EOFError, OSError):
            raise RayDied from None

    def answer(self, tasks: list[Task]) -> None:
        """Every event must be answered, even with no task."""
        with suppress(ConnectionError):
            self._connection.send(tasks)

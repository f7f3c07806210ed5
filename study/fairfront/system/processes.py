"""Child processes that never outlive their parent, and that take whatever they started with them."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NoReturn, Self

import psutil

from fairfront.system.channel import Channel

_PATIENCE_SECONDS = 5


class ChildProcess:
    """Runs a module in a session of its own, out of Ctrl-C's reach. The module must create a `Parent`."""

    def __init__(
        self,
        module: str,
        arguments: Sequence[str],
        *,
        environment: Mapping[str, str],
        log: Path,
        cwd: Path | None = None,
    ) -> None:
        log.parent.mkdir(exist_ok=True)
        ours, theirs = Pipe()
        with log.open("ab") as output, theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", module, str(theirs.fileno()), *arguments],
                cwd=cwd,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        self.pid = self._process.pid
        self.channel = Channel(ours)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()

    def is_busy(self) -> bool:
        """Whether it or a process that it started is computing just now, or waiting for a core or a disk."""
        return bool({psutil.STATUS_RUNNING, psutil.STATUS_DISK_SLEEP} & set(_members(self.pid).values()))

    def kill(self) -> None:
        # Once the child has been waited for, its id may belong to another process.
        if self._process.returncode is None:
            end_session(self.pid)
            self._process.wait()


class Parent:
    """A `ChildProcess`'s view of its parent. Create it before any slow import, to start watching at once."""

    def __init__(self, clean_up: Callable[[], object] = lambda: None) -> None:
        descriptor = int(sys.argv.pop(1))
        os.set_inheritable(descriptor, False)
        self._clean_up = clean_up
        self.channel = Channel(Connection(descriptor), on_close=self.leave)

    def leave(self) -> NoReturn:
        """Ends this process and all that it started."""
        end_session(os.getpid())
        self._clean_up()
        os._exit(1)


def end_session(leader: int) -> None:
    """Kills every other process in the session of `leader`. Ray's agents would outlive their parents."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    # Repeated, because a process may have been starting another as it was killed.
    while (members := _members(leader)) and time.monotonic() < deadline:
        for process in members:
            with suppress(psutil.Error):
                process.kill()
        time.sleep(0.02)


def _members(leader: int) -> dict[psutil.Process, str]:
    """Each with its status."""
    members: dict[psutil.Process, str] = {}
    for pid in psutil.pids():
        with suppress(OSError, psutil.Error):
            if pid != os.getpid() and os.getsid(pid) == leader:
                process = psutil.Process(pid)
                if (status := process.status()) != psutil.STATUS_ZOMBIE:
                    members[process] = status
    return members

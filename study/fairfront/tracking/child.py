"""The parent's end of the worker process: starts it, asks it to sync, and ends it when it stalls."""

import json
import os
import select
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import psutil

from fairfront.tracking.target import Target

Request = Literal["light", "thorough", "last"]
Step = Literal["checked", "changed", "uploading"]

PATIENCE = 30.0
"""The seconds for which the worker may neither compute nor hear from MLflow."""
_POLL_SECONDS = 0.25
_NOTABLE_CPU_SECONDS = 0.05
_FRUITLESS_TRIES = 3


@dataclass(frozen=True)
class SyncResult:
    experiment: str | None = None
    error: str | None = None
    changes: int = 0
    cpu_seconds: float = 0.0
    stalled: bool = False


def spawn(
    module: str, arguments: Sequence[str], environment: Mapping[str, str], log: Path
) -> subprocess.Popen[bytes]:
    """A child in a session of its own, out of Ctrl-C's reach. It ends itself when its input closes."""
    log.parent.mkdir(exist_ok=True)
    with log.open("ab") as errors:
        return subprocess.Popen(
            [sys.executable, "-P", "-m", module, *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=errors,
            bufsize=0,
            env=environment,
            start_new_session=True,
        )


def kill(process: subprocess.Popen[bytes]) -> None:
    """Ends a spawned child and whatever it started."""
    if process.returncode is None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
    process.wait()


class _Watch:
    """Tells a silent process that is at work from one that waits in vain."""

    def __init__(self, pid: int) -> None:
        self._process = psutil.Process(pid)
        self._cpu_seconds, self._wakings = 0.0, 0
        self.note_activity()

    @property
    def idle_seconds(self) -> float:
        return time.monotonic() - self._active

    def note_activity(self) -> None:
        self._active = time.monotonic()

    def look(self, *, uploading: bool) -> None:
        cpu_seconds, wakings = sum(self._process.cpu_times()[:2]), self._process.num_ctx_switches().voluntary
        # An upload over a slow line computes next to nothing, but wakes whenever the line has room.
        if cpu_seconds > self._cpu_seconds + _NOTABLE_CPU_SECONDS or (uploading and wakings > self._wakings):
            self._cpu_seconds, self._wakings = cpu_seconds, wakings
            self.note_activity()


class Child:
    """One thread syncs; any may close."""

    def __init__(self, target: Target, log: Path) -> None:
        self.patience = PATIENCE
        self._target, self._log = target, log
        self._process: subprocess.Popen[bytes] | None = None
        self._closed = False
        self._guard = threading.Lock()

    def sync(self, request: Request, on_change: Callable[[], None] = lambda: None) -> SyncResult:
        try:
            return self._converse(self._running(), request, on_change)
        except (OSError, psutil.Error) as error:
            return SyncResult(error=f"Its process could not run: {error}")

    def sync_persistently(self, request: Request, on_change: Callable[[], None] = lambda: None) -> SyncResult:
        """Tries again for as long as that gets somewhere."""
        fruitless = 0
        while True:
            outcome = self.sync(request, on_change)
            fruitless = 0 if outcome.changes else fruitless + 1
            if not outcome.error or fruitless >= (1 if outcome.stalled else _FRUITLESS_TRIES):
                return outcome
            time.sleep(_POLL_SECONDS * fruitless)

    def close(self) -> None:
        with self._guard:
            self._closed = True
            if self._process:
                kill(self._process)

    def release(self) -> None:
        """Closes the pipes, once no thread reads them."""
        if self._process:
            self._process.__exit__(None, None, None)

    def _running(self) -> subprocess.Popen[bytes]:
        with self._guard:
            if self._closed:
                raise BrokenPipeError("the mirror is closed")
            if self._process is None or self._process.poll() is not None:
                self.release()
                arguments = [str(self._target.folder)]
                self._process = spawn(
                    "fairfront.tracking.worker", arguments, self._target.environment(), self._log
                )
            return self._process

    def _converse(
        self, process: subprocess.Popen[bytes], request: Request, on_change: Callable[[], None]
    ) -> SyncResult:
        assert process.stdin and process.stdout
        process.stdin.write(f"{request}\n".encode())
        watch, replies = _Watch(process.pid), select.poll()
        replies.register(process.stdout, select.POLLIN)
        pending, changes, step = b"", 0, "checked"
        while watch.idle_seconds < self.patience:
            if not replies.poll(_POLL_SECONDS * 1000):
                watch.look(uploading=step == "uploading")
                continue
            if not (received := process.stdout.read(1 << 16)):
                kill(process)
                return SyncResult(error="Its process ended unexpectedly", changes=changes)
            *lines, pending = (pending + received).split(b"\n")
            watch.note_activity()
            for reply in map(json.loads, lines):
                if "step" not in reply:
                    return SyncResult(**reply, changes=changes)
                if (step := reply["step"]) == "changed":
                    changes += 1
                    on_change()
        kill(process)
        return SyncResult(error=f"No answer for {self.patience:.0f} seconds", changes=changes, stalled=True)

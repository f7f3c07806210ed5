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

PATIENCE = 30.0
"""The seconds for which the worker may neither compute nor hear from MLflow."""
_POLL_SECONDS = 0.25
_FRUITLESS_TRIES = 3


@dataclass(frozen=True)
class Outcome:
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


class Child:
    """One thread syncs; any may close."""

    def __init__(self, target: Target, log: Path) -> None:
        self.patience = PATIENCE
        self._target, self._log = target, log
        self._process: subprocess.Popen[bytes] | None = None
        self._closed = False
        self._guard = threading.Lock()

    def sync(self, request: Request, on_change: Callable[[], None] = lambda: None) -> Outcome:
        try:
            return self._converse(self._running(), request, on_change)
        except (OSError, psutil.Error) as error:
            return Outcome(error=f"Its process could not run: {error}")

    def sync_persistently(self, request: Request, on_change: Callable[[], None] = lambda: None) -> Outcome:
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
    ) -> Outcome:
        assert process.stdin and process.stdout
        process.stdin.write(f"{request}\n".encode())
        watched, replies = psutil.Process(process.pid), select.poll()
        replies.register(process.stdout, select.POLLIN)
        pending, changes, used, active = b"", 0, 0.0, time.monotonic()
        while time.monotonic() - active < self.patience:
            if not replies.poll(_POLL_SECONDS * 1000):
                # Importing MLflow or drawing the report on a busy machine is slow, but no stall.
                if (now_used := sum(watched.cpu_times()[:2])) > used + 0.05:
                    used, active = now_used, time.monotonic()
                continue
            if not (received := process.stdout.read(1 << 16)):
                kill(process)
                return Outcome(error=f"Its process ended with status {process.returncode}", changes=changes)
            *lines, pending = (pending + received).split(b"\n")
            active = time.monotonic()
            for reply in map(json.loads, lines):
                if "changed" not in reply:
                    return Outcome(**reply, changes=changes)
                if reply["changed"]:
                    changes += 1
                    on_change()
        kill(process)
        return Outcome(error=f"No answer for {self.patience:.0f} seconds", changes=changes, stalled=True)

"""One driver for each study. The operating system drops the lock when its holder dies."""

import fcntl
import getpass
import os
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import IO

from fairfront.errors import StudyError

_FILE = "driver.lock"
# Longer than `is_driven` ever holds the lock.
_PATIENCE_SECONDS = 0.5


@contextmanager
def driver_lock(folder: Path) -> Iterator[None]:
    with (folder / _FILE).open("a+b", buffering=0) as file:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not _try_lock(file, fcntl.LOCK_EX):
            if time.monotonic() > deadline:
                file.seek(0)
                holder = file.read().decode(errors="replace") or "another process"
                raise StudyError(f"The study in {folder} is already being run by {holder}.")
            time.sleep(0.02)
        # On a full disk the name is lost, but the lock still holds.
        with suppress(OSError):
            file.truncate(0)
            file.write(_this_process().encode())
        try:
            yield
        finally:
            file.truncate(0)


def is_driven(folder: Path) -> bool:
    try:
        with (folder / _FILE).open("rb") as file:
            return not _try_lock(file, fcntl.LOCK_SH)
    except FileNotFoundError:
        return False


def _try_lock(file: IO[bytes], kind: int) -> bool:
    try:
        fcntl.flock(file, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _this_process() -> str:
    try:
        user = getpass.getuser()
    except (KeyError, OSError):
        user = f"user {os.getuid()}"
    return (
        f"{user} on {socket.gethostname()}, process {os.getpid()}, since {datetime.now():%Y-%m-%d %H:%M:%S}"
    )

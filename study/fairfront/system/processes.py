"""Ends a process that we started, with everything that it started in turn."""

import os
import time
from contextlib import suppress

import psutil

_PATIENCE_SECONDS = 5


def end_session(leader: int) -> None:
    """Kills every other process in the session of `leader`. Ray's agents would outlive their parents."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    # Repeated, because a process may have been starting another as it was killed.
    while (members := _members(leader)) and time.monotonic() < deadline:
        for process in members:
            with suppress(psutil.Error):
                process.kill()
        time.sleep(0.02)


def _members(leader: int) -> list[psutil.Process]:
    members = []
    for pid in psutil.pids():
        with suppress(OSError, psutil.Error):
            if pid != os.getpid() and os.getsid(pid) == leader:
                process = psutil.Process(pid)
                if process.status() != psutil.STATUS_ZOMBIE:
                    members.append(process)
    return members

"""Progress lines of `fairfront audit`."""

import time

from fairfront.system.terminal import printable, stderr

_QUIET_SECONDS = 5


class ProgressLines:
    """Prints a line when a stage begins, and names the attacker at work while a stage is slow."""

    def __init__(self) -> None:
        self._stage, self._printed = "", 0.0

    def __call__(self, stage: str, attacker: str) -> None:
        if stage != self._stage or time.monotonic() - self._printed >= _QUIET_SECONDS:
            stderr().print(printable(f"{stage}: {attacker}" if stage == self._stage else f"{stage}..."))
            self._stage, self._printed = stage, time.monotonic()

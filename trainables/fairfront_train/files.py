"""Where files are cached, and how one is written whole or not at all."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

CACHE_VARIABLE = "FAIRFRONT_CACHE"
PARTIAL = ".partial"
"""Ends the name of a file that is still being written, or whose writer was killed."""


def cache_folder() -> Path:
    general = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    return Path(os.path.expanduser(os.environ.get(CACHE_VARIABLE) or os.path.join(general, "fairfront")))


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Gives a new path to write. That file takes the place of `path` only if the block succeeds."""
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}{PARTIAL}")
    try:
        yield partial
        with partial.open("r+b") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        with suppress(OSError):
            partial.unlink()

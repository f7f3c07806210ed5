"""Finds the cache folder, and writes files atomically."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

CACHE_VARIABLE = "FAIRFRONT_CACHE"
PARTIAL = ".partial"
"""The suffix of a file that is still being written, or whose writer was killed."""


def cache_folder() -> Path:
    """Return the folder that FAIRFRONT_CACHE names, or else the platform's usual cache folder."""
    # An exported model imports this module, and works without this package.
    from platformdirs import user_cache_dir

    chosen = os.environ.get(CACHE_VARIABLE) or user_cache_dir("fairfront", appauthor=False)
    return Path(os.path.expanduser(chosen))


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yield a temporary path to write to. That file replaces `path` only if the block succeeds."""
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}{PARTIAL}")
    try:
        yield partial
        with partial.open("r+b") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        with suppress(OSError):
            partial.unlink()

"""Paths as users give them, and writing a file that a reader may have open."""

import os
from pathlib import Path

from fairfront.errors import StudyError
from fairfront_train.files import atomic_path

Folder = str | os.PathLike[str]


def write_atomically(path: Path, data: bytes) -> None:
    """A reader finds the old file or the new one, never a part."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_path(path) as partial:
            partial.write_bytes(data)
    except OSError as error:
        raise StudyError(f"Cannot write {path}: {error.strerror}.") from error


def remove_partials(path: Path) -> None:
    """Removes what killed writers of this file left beside it. The caller is its only writer."""
    for leftover in path.parent.glob(f".{path.name}.*"):
        leftover.unlink()

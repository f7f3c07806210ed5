"""Replaces an exported folder as a whole: the new one is written beside it, and two renames swap them."""

import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from fairfront.system.files import copy_access
from fairfront_train.serving.files import model_folder, swap_folders


@contextmanager
def replacing_folder(folder: Path) -> Iterator[Path]:
    """Yields an empty folder to fill. If the block succeeds, it takes the place of `folder`."""
    old, new = swap_folders(folder)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with _locked(folder.parent):
        _finish_swap(folder)
        try:
            new.parent.mkdir()
            new.mkdir()
            # Before the content, so that a private model is never open to others.
            if folder.exists():
                copy_access(folder, new)
            yield new
            for path in new.rglob("*"):
                if path.is_file():
                    with path.open("r+b") as file:
                        os.fsync(file.fileno())
                if (replaced := folder / path.relative_to(new)).exists():
                    copy_access(replaced, path)
            if folder.exists():
                folder.rename(old)
            new.rename(folder)
        finally:
            _finish_swap(folder)


def _finish_swap(folder: Path) -> None:
    if (whole := model_folder(folder)) != folder:
        whole.rename(folder)
    shutil.rmtree(swap_folders(folder)[0].parent, ignore_errors=True)


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        # Some network file systems cannot lock a folder.
        with suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)

"""Replaces all the files of a folder at one instant.

The folder itself is never renamed, since it may be a mount point or someone's working directory. Instead each
file briefly becomes a link through `current`, and one rename turns `current` from the old files to the new.
"""

import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from fairfront.system.files import copy_access

WORK = ".fairfront-switch"
"""Holds both sets of files during a switch, and after a killed one until the next."""
NOT_FILES = (WORK, "lost+found")
"""What a folder may hold beside its files. A freshly mounted volume has the second."""


def files_in(folder: Path) -> set[str]:
    """The relative names of the files that a reader finds."""
    return {name for name in _entries(folder) if (folder / name).exists() or not _is_switched(folder, name)}


@contextmanager
def replacing_files(folder: Path) -> Iterator[Path]:
    """Yields an empty folder to fill. If the block succeeds, its files take the place of all in `folder`."""
    folder.mkdir(parents=True, exist_ok=True)
    with _locked(folder):
        _settle(folder)
        try:
            (new := folder / WORK / "new").mkdir(parents=True)
            yield new
            _switch(folder, new)
        finally:
            _settle(folder)


def _switch(folder: Path, new: Path) -> None:
    old, current = new.with_name("old"), new.with_name("current")
    before, after = _entries(folder), _entries(new)
    for name in after:
        with (new / name).open("r+b") as file:
            os.fsync(file.fileno())
        if (folder / name).exists():
            copy_access(folder / name, new / name)
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
    try:
        current.symlink_to(old.name)
    except OSError:
        # This file system has no links, so the files can only move one by one.
        for name in before - after:
            (folder / name).unlink()
        for name in after:
            (new / name).replace(folder / name)
        return
    for name in before:
        _keep(folder / name, old / name)
    for name in sorted(before | after):
        _point(folder, folder / name, current / name)
    _point(folder, current, new)


def _keep(file: Path, copy: Path) -> None:
    copy.parent.mkdir(parents=True, exist_ok=True)
    if file.is_symlink():
        copy.symlink_to(os.path.realpath(file))
        return
    try:
        copy.hardlink_to(file)
    except OSError:
        shutil.copy2(file, copy)


def _point(folder: Path, link: Path, target: Path) -> None:
    draft = folder / WORK / "link"
    draft.symlink_to(os.path.relpath(target, link.parent))
    draft.replace(link)


def _settle(folder: Path) -> None:
    """Turns the links back into files, on whichever side of the switch they are."""
    for name in sorted(_entries(folder)):
        if _is_switched(folder, name):
            if (folder / name).exists():
                (folder / WORK / "current" / name).replace(folder / name)
            else:
                (folder / name).unlink()
    shutil.rmtree(folder / WORK, ignore_errors=True)
    for path in sorted(folder.rglob("*"), reverse=True):
        if path.is_dir() and path.relative_to(folder).parts[0] not in NOT_FILES:
            with suppress(OSError):
                path.rmdir()


def _entries(folder: Path) -> set[str]:
    paths = (path.relative_to(folder) for path in folder.rglob("*") if path.is_symlink() or not path.is_dir())
    return {path.as_posix() for path in paths if path.parts[0] not in NOT_FILES}


def _is_switched(folder: Path, name: str) -> bool:
    return (folder / name).is_symlink() and WORK in (folder / name).readlink().parts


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

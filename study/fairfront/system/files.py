"""Paths as users give them, and writing a file that a reader may have open."""

import errno
import os
import re
import stat
import sys
from contextlib import suppress
from pathlib import Path

from fairfront.errors import StudyError
from fairfront_train.files import atomic_path

Folder = str | os.PathLike[str]
_STDOUT, _STDERR = 1, 2


def write_atomically(path: Path, data: bytes | str) -> None:
    """A reader finds the old file or the new one, never a part. Links, modes and devices stay as they are."""
    path, data = Path(os.path.expanduser(path)), data.encode() if isinstance(data, str) else data
    try:
        if (descriptor := _descriptor(path)) is not None:
            # Opening it anew would empty a file that the shell appends to.
            sys.stdout.flush()
            with open(descriptor, "wb", closefd=False) as stream:
                stream.write(data)
        elif is_stream(path):
            path.write_bytes(data)
        else:
            _replace(Path(os.path.realpath(path)), data)
    except OSError as error:
        raise StudyError(f"Cannot write {path}: {error.strerror}.") from error


def is_stream(path: Folder) -> bool:
    """Whether this is a device, a pipe or an open descriptor, which is written to and never replaced."""
    path = os.path.expanduser(path)
    is_special = os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path))
    return is_special or _descriptor(Path(path)) is not None


def is_stdout(path: Folder) -> bool:
    return _descriptor(Path(os.path.expanduser(path))) == _STDOUT


def is_read_only(path: Path) -> bool:
    """The mode counts for root too, whom the system would let through."""
    return os.path.isfile(path) and not (path.stat().st_mode & 0o222 and os.access(path, os.W_OK))


def copy_access(old: Path, new: Path) -> None:
    """Gives a file the mode and, where that is allowed, the owner and group of the one that it replaces."""
    found = old.stat()
    for owner in ((-1, found.st_gid), (found.st_uid, -1)):
        with suppress(OSError):
            os.chown(new, *owner)
    # Some file systems have no modes.
    with suppress(OSError):
        new.chmod(stat.S_IMODE(found.st_mode))


def remove_partials(path: Path) -> None:
    """Removes what killed writers of this file left beside it. The caller is its only writer."""
    for leftover in path.parent.glob(f".{path.name}.*"):
        leftover.unlink()


def _replace(target: Path, data: bytes) -> None:
    if target.is_symlink():
        raise OSError(errno.ELOOP, os.strerror(errno.ELOOP))
    if target.is_dir():
        raise OSError(errno.EISDIR, os.strerror(errno.EISDIR))
    if is_read_only(target):
        raise OSError(errno.EACCES, "It is read-only")
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        with atomic_path(target) as partial:
            if target.exists():
                # Before the content, so that a private file is never open to others.
                partial.touch(0o600)
                copy_access(target, partial)
            partial.write_bytes(data)
    except OSError as error:
        # A file that is mounted by itself, or lies in a closed folder, can be written but not replaced.
        is_fixed = error.errno in (errno.EBUSY, errno.EACCES, errno.EPERM, errno.EROFS)
        if not (is_fixed and target.is_file() and target.stat().st_nlink == 1):
            raise
        target.write_bytes(data)


def _descriptor(path: Path) -> int | None:
    if match := re.fullmatch(r"/(?:dev|proc/self)/fd/(\d+)", str(path)):
        return int(match[1])
    for descriptor in (_STDOUT, _STDERR):
        with suppress(OSError):
            if path.is_symlink() and os.path.samestat(path.stat(), os.fstat(descriptor)):
                return descriptor
    return None

"""A record in the study's own folder, locked with flock, which the system drops when its holder dies."""

import fcntl
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from fairfront.errors import StudyError
from fairfront.store.backends.base import Backend, this_process

if TYPE_CHECKING:
    from optuna.storages import RDBStorage

_FILE = "study.db"
_LOCK = "driver.lock"
_BUSY_SECONDS = 60
# Longer than `is_locked` ever holds the lock.
_LOCK_PATIENCE_SECONDS = 0.5


class SqliteBackend(Backend):
    study_name = "fairfront"

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def __str__(self) -> str:
        return str(self.folder)

    def exists(self) -> bool:
        return (self.folder / _FILE).is_file()

    def has_tables(self) -> bool:
        return self.exists()

    def rows(self, statement: str, **values: Any) -> list[Any]:
        # Not read-only, so that a killed writer's journal is rolled back; but never making a new file.
        uri = f"{(self.folder / _FILE).absolute().as_uri()}?mode=rw"
        with self.errors(), closing(sqlite3.connect(uri, timeout=_BUSY_SECONDS, uri=True)) as connection:
            return connection.execute(statement, values).fetchall()

    def connect(self) -> "RDBStorage":
        return _storage(self.folder / _FILE, create=False)

    @contextmanager
    def creating(self) -> Iterator["RDBStorage"]:
        partial = self.folder / f".{_FILE}.partial"
        for leftover in self.folder.glob(f"{partial.name}*"):
            leftover.unlink()
        storage = _storage(partial, create=True)
        yield storage
        storage.engine.dispose()
        partial.replace(self.folder / _FILE)

    @contextmanager
    def lock(self) -> Iterator[None]:
        with (self.folder / _LOCK).open("a+b", buffering=0) as file:
            deadline = time.monotonic() + _LOCK_PATIENCE_SECONDS
            while not _try_lock(file, fcntl.LOCK_EX):
                if time.monotonic() > deadline:
                    file.seek(0)
                    holder = file.read().decode(errors="replace") or "another process"
                    raise StudyError(f"The study in {self} is already being run by {holder}.")
                time.sleep(0.02)
            # On a full disk the name is lost, but the lock still holds.
            with suppress(OSError):
                file.truncate(0)
                file.write(this_process().encode())
            try:
                yield
            finally:
                file.truncate(0)

    def is_locked(self) -> bool:
        try:
            with (self.folder / _LOCK).open("rb") as file:
                return not _try_lock(file, fcntl.LOCK_SH)
        except FileNotFoundError:
            return False

    def confirm_lock(self) -> None:
        """A live process never loses an flock."""


def _try_lock(file: IO[bytes], kind: int) -> bool:
    try:
        fcntl.flock(file, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _storage(path: Path, *, create: bool) -> "RDBStorage":
    from optuna.storages import RDBStorage

    # The path stays out of the URL, where Optuna and SQLAlchemy would read its braces, ? and % as syntax.
    def connection() -> sqlite3.Connection:
        return sqlite3.connect(path, timeout=_BUSY_SECONDS, check_same_thread=False)

    return RDBStorage(f"sqlite:///{_FILE}", {"creator": connection}, skip_table_creation=not create)

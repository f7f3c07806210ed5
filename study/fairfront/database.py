"""Opens and creates the Optuna storage of a study."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import optuna
from optuna.storages import RDBStorage
from sqlalchemy.exc import DBAPIError

from fairfront.errors import StudyError
from fairfront_train.errors import InputError

FILE = "study.db"
_BUSY_SECONDS = 60


def open_database(folder: Path) -> RDBStorage:
    if not (folder / FILE).is_file():
        raise InputError(f"There is no study in {folder}. `fairfront run ... --out DIR` starts one.")
    try:
        with database_errors(folder):
            return _connect(folder / FILE, create=False)
    except StudyError:
        raise
    except RuntimeError as error:
        raise InputError(f"The study in {folder} was stored by another version of Optuna: {error}") from None


@contextmanager
def new_database(folder: Path) -> Iterator[RDBStorage]:
    """A database that appears in the folder only once the block has filled it."""
    partial = folder / f".{FILE}.partial"
    for leftover in folder.glob(f"{partial.name}*"):
        leftover.unlink()
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        with database_errors(folder):
            database = _connect(partial, create=True)
            yield database
    finally:
        optuna.logging.set_verbosity(verbosity)
    database.engine.dispose()
    partial.replace(folder / FILE)


@contextmanager
def database_errors(folder: Path) -> Iterator[None]:
    """Turns a full disk or a damaged file into a message."""
    try:
        yield
    except (DBAPIError, optuna.exceptions.StorageInternalError) as error:
        cause = error if isinstance(error, DBAPIError) else error.__cause__
        raise StudyError(f"Cannot use the record in {folder}: {getattr(cause, 'orig', cause)}.") from error


def _connect(path: Path, *, create: bool) -> RDBStorage:
    # The path stays out of the URL, where Optuna and SQLAlchemy would read its braces, ? and % as syntax.
    def connection() -> sqlite3.Connection:
        return sqlite3.connect(path, timeout=_BUSY_SECONDS, check_same_thread=False)

    return RDBStorage(
        f"sqlite:///{FILE}", engine_kwargs={"creator": connection}, skip_table_creation=not create
    )

"""The MLflow database inside a study's folder: made whole or not at all, and mended when it has moved."""

import logging
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from mlflow import MlflowClient
from mlflow.exceptions import MlflowException
from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore
from sqlalchemy import event
from sqlalchemy.engine import Engine

from fairfront.tracking.target import ARTIFACTS, DATABASE, sqlite_uri

logger = logging.getLogger(__name__)

_SIDE_FILES = ("-journal", "-wal", "-shm")
_BUSY_SECONDS = 20
# Verifying a schema is half the cost of mirroring a trial.
_verified: dict[Path, Engine] = {}


@contextmanager
def open_local(folder: Path, *, check: bool) -> Iterator[MlflowClient]:
    """A client of the folder's database. `check` first looks for damage and another version's schema."""
    file, artifacts = folder / DATABASE, (folder / ARTIFACTS).as_uri()
    if file.exists() and (fault := _fault(file, check)):
        _set_aside(file, fault)
    if not file.exists():
        _create(file, artifacts)
    try:
        engine = _engine(file, artifacts) if check or file not in _verified else _verified[file]
    except MlflowException as error:
        if "database schema" not in str(error):
            raise
        _set_aside(file, "it is from another version of MLflow")
        _create(file, artifacts)
        engine = _engine(file, artifacts)
    _verified[file] = engine
    try:
        _relocate(file, artifacts)
        yield MlflowClient(sqlite_uri(file))
    finally:
        # A pooled connection would go on writing to a file that has since been deleted.
        engine.dispose()


def _engine(file: Path, artifacts: str) -> Engine:
    """The engine that MLflow shares between all its clients of this file."""
    uri = sqlite_uri(file)
    engine = SqlAlchemyStore._get_or_create_engine(uri)
    if not event.contains(engine, "connect", _skip_flushes):
        event.listen(engine, "connect", _skip_flushes)
    try:
        SqlAlchemyStore(uri, artifacts)
    finally:
        engine.dispose()
    return engine


def _skip_flushes(connection: sqlite3.Connection, _: Any) -> None:
    # A run takes five commits. Only a power cut can then damage the file, which is rebuilt.
    connection.execute("PRAGMA synchronous = OFF")


def _create(file: Path, artifacts: str) -> None:
    """MLflow's migrations are not atomic, so they run under another name."""
    draft = file.with_name(f".{file.name}.new")
    draft.unlink(missing_ok=True)
    for suffix in _SIDE_FILES:
        for base in (file, draft):
            Path(f"{base}{suffix}").unlink(missing_ok=True)
    _engine(draft, artifacts)
    draft.replace(file)


def _fault(file: Path, check: bool) -> str | None:
    try:
        with closing(sqlite3.connect(file, timeout=_BUSY_SECONDS)) as connection:
            tables = {name for (name,) in connection.execute("SELECT name FROM sqlite_master")}
            if not {"alembic_version", "experiments", "runs"} <= tables:
                return "it lacks MLflow's tables"
            if check and connection.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
                return "it is damaged"
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorcode & 0xFF not in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            raise
        return "it is damaged"
    return None


def _set_aside(file: Path, reason: str) -> None:
    """The file may hold notes or runs of the user's own, so it is kept."""
    number = 1
    while (kept := file.with_name(f"{file.name}.old{number}")).exists():
        number += 1
    logger.warning("Rebuilding %s, since %s. The old file is now %s.", file, reason, kept.name)
    file.replace(kept)


def _relocate(file: Path, artifacts: str) -> None:
    """MLflow stores absolute artifact locations and has no call to change them."""
    with closing(sqlite3.connect(file, timeout=_BUSY_SECONDS)) as connection, connection:
        locations = connection.execute("SELECT artifact_location FROM experiments").fetchall()
        roots = {"".join(location.rpartition(f"/{ARTIFACTS}")[:2]) for (location,) in locations if location}
        for old in roots - {"", artifacts}:
            if not old.startswith("file:"):
                continue
            for table, column in (("experiments", "artifact_location"), ("runs", "artifact_uri")):
                connection.execute(
                    f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
                    f"WHERE substr({column} || '/', 1, length(:old) + 1) = :old || '/'",
                    {"old": old, "new": artifacts},
                )

"""The MLflow database inside a study's folder: made whole or not at all, and mended when it has moved."""

import logging
import sqlite3
from contextlib import closing
from pathlib import Path

from mlflow import MlflowClient

from fairfront.system.files import remove_partials
from fairfront.tracking.mlflow_internals import ensure_schema, relocate_artifacts
from fairfront.tracking.target import ARTIFACTS, DATABASE, sqlite_uri
from fairfront_train.files import atomic_path

logger = logging.getLogger(__name__)

_SIDE_FILES = ("-journal", "-wal", "-shm")
_BUSY_SECONDS = 20


def open_local(folder: Path, *, check: bool) -> MlflowClient:
    """A client of the folder's database. `check` first looks for damage and another version's schema.

    The process must have `NO_POOL` in its environment.
    """
    file, artifacts = folder / DATABASE, (folder / ARTIFACTS).as_uri()
    if file.exists() and (fault := _fault(file, check)):
        _set_aside(file, fault)
    if file.exists() and check and not ensure_schema(sqlite_uri(file), artifacts):
        _set_aside(file, "it is from another version of MLflow")
    if not file.exists():
        _create(file, artifacts)
    with closing(sqlite3.connect(file, timeout=_BUSY_SECONDS)) as connection, connection:
        relocate_artifacts(connection, artifacts)
    return MlflowClient(sqlite_uri(file))


def _create(file: Path, artifacts: str) -> None:
    """MLflow's migrations are not atomic, so they run under another name."""
    for suffix in _SIDE_FILES:
        Path(f"{file}{suffix}").unlink(missing_ok=True)
    remove_partials(file)
    with atomic_path(file) as draft:
        ensure_schema(sqlite_uri(draft), artifacts)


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

"""Where a study's record and its one-driver lock live: in its folder, or on a PostgreSQL server."""

import os
from pathlib import Path

from fairfront.store.backends import pointer
from fairfront.store.backends.base import Backend
from fairfront.store.backends.pointer import DATABASE_VARIABLE
from fairfront.store.backends.sqlite import SqliteBackend
from fairfront_train.errors import InputError

__all__ = ["DATABASE_VARIABLE", "Backend", "backend_for", "backend_of"]


def backend_of(folder: Path) -> Backend:
    return _on_server(folder, *pointer.read(folder)) if pointer.exists(folder) else SqliteBackend(folder)


def backend_for(folder: Path, database: str | None, name: str | None) -> Backend:
    """The home of the study that the folder holds, or else of one that is to run there."""
    found = backend_of(folder)
    url = database or os.environ.get(DATABASE_VARIABLE)
    if not url or found.exists():
        return found
    if not name:
        raise InputError("A database knows a study by its name. Give it a `name`.")
    return _on_server(folder, url, name)


def _on_server(folder: Path, url: str, name: str) -> Backend:
    from fairfront.store.backends.postgres import PostgresBackend

    return PostgresBackend(folder, url, name)

"""Where a study's record and its one-driver lock live: in its folder, or on a PostgreSQL server."""

import os
from pathlib import Path

from fairfront.homes import pointer
from fairfront.homes.base import Home
from fairfront.homes.pointer import DATABASE_VARIABLE
from fairfront.homes.sqlite import SqliteHome
from fairfront_train.errors import InputError

__all__ = ["DATABASE_VARIABLE", "Home", "home_for", "home_of"]


def home_of(folder: Path) -> Home:
    return _on_server(folder, *pointer.read(folder)) if pointer.exists(folder) else SqliteHome(folder)


def home_for(folder: Path, database: str | None, name: str | None) -> Home:
    """The home of the study that the folder holds, or else of one that is to run there."""
    found = home_of(folder)
    url = database or os.environ.get(DATABASE_VARIABLE)
    if not url or found.is_settled():
        return found
    if not name:
        raise InputError("A database knows a study by its name. Give it a `name`.")
    return _on_server(folder, url, name)


def _on_server(folder: Path, url: str, name: str) -> Home:
    from fairfront.homes.postgres import PostgresHome

    return PostgresHome(folder, url, name)

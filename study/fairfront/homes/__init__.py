"""Where a study's record and its one-driver lock live: in its folder, or on a PostgreSQL server."""

import os
from pathlib import Path

from fairfront.homes.base import Home
from fairfront.homes.postgres import DATABASE_VARIABLE, PostgresHome
from fairfront.homes.sqlite import SqliteHome
from fairfront_train.errors import InputError

__all__ = ["DATABASE_VARIABLE", "Home", "home_for", "home_of"]


def home_of(folder: Path) -> Home:
    return PostgresHome.pointed_to(folder) or SqliteHome(folder)


def home_for(folder: Path, database: str | None, name: str | None) -> Home:
    """The home of the study that the folder holds, or else of one that is to run there."""
    found = home_of(folder)
    url = database or os.environ.get(DATABASE_VARIABLE)
    if not url or found.is_settled():
        return found
    if not name:
        raise InputError("A database knows a study by its name. Give it a `name`.")
    return PostgresHome(folder, url, name)

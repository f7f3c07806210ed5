"""The file by which a study's folder names the server that holds its record. It never has the password."""

import json
import os
from pathlib import Path

from fairfront.system.credentials import without_password
from fairfront.system.files import write_atomically
from fairfront_train.errors import InputError

DATABASE_VARIABLE = "FAIRFRONT_DATABASE"
_FILE = "database.json"


def exists(folder: Path) -> bool:
    return (folder / _FILE).is_file()


def write(folder: Path, url: str, name: str) -> None:
    write_atomically(folder / _FILE, json.dumps({"url": without_password(url), "name": name}).encode())


def read(folder: Path) -> tuple[str, str]:
    """The database's address, with its password if the environment has that, and the study's name."""
    try:
        pointer = json.loads((folder / _FILE).read_bytes())
        url, name = pointer["url"], pointer["name"]
    except (KeyError, TypeError, ValueError):
        raise InputError(f"{folder / _FILE} is not a pointer to a fairfront study.") from None
    from_environment = os.environ.get(DATABASE_VARIABLE, "")
    return from_environment if without_password(from_environment) == url else url, name

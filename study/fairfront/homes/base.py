"""What every home of a record offers."""

import getpass
import os
import socket
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

import optuna
from optuna.storages import RDBStorage
from sqlalchemy.exc import DBAPIError

from fairfront.credentials import redact
from fairfront.errors import StudyError


class Home(ABC):
    folder: Path
    study_name: str
    """The study's name in Optuna's storage."""
    outlives_folder = False

    @abstractmethod
    def is_settled(self) -> bool:
        """Whether the folder is already tied to this home."""

    @abstractmethod
    def connect(self) -> RDBStorage | None:
        """The storage, or None if it has not been made."""

    @abstractmethod
    def creating(self) -> AbstractContextManager[RDBStorage]:
        """A storage in which to create the study."""

    @abstractmethod
    def lock(self) -> AbstractContextManager[None]:
        """Makes the caller the only driver, or refuses with the holder's name."""

    @abstractmethod
    def is_driven(self) -> bool: ...

    @abstractmethod
    def confirm_lock(self) -> None:
        """Raises if the lock may have passed to another driver."""

    @contextmanager
    def errors(self) -> Iterator[None]:
        """Turns a full disk, a damaged file or a dead server into a message."""
        try:
            yield
        except (DBAPIError, optuna.exceptions.StorageInternalError) as error:
            cause = error if isinstance(error, DBAPIError) else error.__cause__
            reason = redact(str(getattr(cause, "orig", cause))).strip().rstrip(".")
            raise StudyError(f"Cannot use the record in {self}: {reason}.") from None


def this_process() -> str:
    try:
        user = getpass.getuser()
    except (KeyError, OSError):
        user = f"user {os.getuid()}"
    return f"{user} on {socket.gethostname()}, process {os.getpid()}"

"""Where a study keeps its checkpoints and models. A file is either whole or absent."""

import hashlib
import os
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from fairfront.errors import StudyError
from fairfront.store.s3 import Bucket
from fairfront.system.credentials import redact
from fairfront.system.files import write_atomically
from fairfront_train.files import PARTIAL

STORAGE_VARIABLE = "FAIRFRONT_STORAGE"
_DIGEST_BYTES = hashlib.sha256().digest_size
_PROBE = "probe"


class Damaged(ValueError):
    """A stored file is missing or is not what was written."""

    def __init__(self, message: str, clues: Collection[str] = ()) -> None:
        super().__init__(message)
        self.clues = set(clues)
        """Digests, of which one is the written data's if the damage lies in one place."""


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def of_fold(name: str, fold: int | None) -> str:
    """The name of a model or a checkpoint for one of `folds`, or with None for the study's own split."""
    return name if fold is None else f"{name}-fold-{fold}"


def model_file(number: int, fold: int | None = None) -> str:
    return of_fold(f"models/trial-{number}", fold)


def trees_file(fold: int) -> str:
    return f"models/trees-{fold}"


def estimates_file(fold: int) -> str:
    return f"models/estimates-{fold}"


@dataclass(frozen=True)
class _Folder:
    path: Path

    def __str__(self) -> str:
        return str(self.path)

    def write(self, name: str, data: bytes) -> None:
        write_atomically(self.path / name, data)

    def read(self, name: str) -> bytes:
        return (self.path / name).read_bytes()

    def remove(self, name: str) -> None:
        (self.path / name).unlink()

    def names(self, folder: str) -> list[str]:
        return [path.name for path in (self.path / folder).glob("*") if path.is_file()]


@dataclass(frozen=True)
class ArtifactStore:
    root: _Folder | Bucket

    @classmethod
    def at(cls, place: str | Path, *, patient: bool = True) -> Self:
        """A patient store waits out a spell of S3 errors. Any other is for finding out whether S3 works."""
        is_bucket = isinstance(place, str) and place.startswith("s3://")
        path = str(place).removeprefix("s3://").rstrip("/")
        return cls(Bucket(path, patient) if is_bucket else _Folder(Path(place)))

    def save(self, name: str, data: bytes) -> dict[str, str]:
        """Returns the data's digest, by the name."""
        own = digest(data)
        with self._errors("write", name):
            # Neither torch nor safetensors notices a changed byte inside a tensor.
            self.root.write(name, bytes.fromhex(own) + data)
        return {name: own}

    def load(self, name: str, expected: str | None = None) -> bytes:
        """With the `expected` digest, a whole file that is not this one counts as damaged too."""
        if (data := self._read(name, expected)) is None:
            raise Damaged(f"{self.root}/{name} is missing.")
        return data

    def save_model(self, number: int, weights: bytes, fold: int | None = None) -> dict[str, str]:
        return self.save(model_file(number, fold), weights)

    def load_model(self, number: int, fold: int | None = None) -> bytes:
        return self.load(model_file(number, fold))

    def save_trees(self, fold: int, trees: bytes, estimates: bytes) -> dict[str, str]:
        return self.save(trees_file(fold), trees) | self.save(estimates_file(fold), estimates)

    def load_trees(self, fold: int) -> bytes:
        return self.load(trees_file(fold))

    def load_estimates(self, fold: int) -> bytes:
        return self.load(estimates_file(fold))

    def save_checkpoint(self, key: str, state: bytes) -> None:
        self.save(f"checkpoints/{key}", state)

    def load_checkpoint(self, key: str) -> bytes | None:
        return self._read(f"checkpoints/{key}")

    def remove_checkpoint(self, key: str, folds: int | None = None) -> None:
        for fold in (None, *range(folds or 0)):
            self._remove(f"checkpoints/{of_fold(key, fold)}")

    def save_piece(self, transfer: str, name: str, data: bytes) -> None:
        self.save(f"transfers/{transfer}-{name}", data)

    def load_piece(self, transfer: str, name: str) -> bytes:
        return self.load(f"transfers/{transfer}-{name}")

    def remove_pieces(self, transfer: str) -> None:
        for name in self._names("transfers"):
            if transfer in name:
                self._remove(f"transfers/{name}")

    def check_access(self) -> None:
        self._names("models")

    def leave_probe(self) -> bytes:
        """Stores a value by which a worker can tell that it sees the same storage."""
        self.save_checkpoint(_PROBE, probe := os.urandom(16))
        return probe

    def check_probe(self, probe: bytes) -> None:
        if self.load_checkpoint(_PROBE) != probe:
            raise StudyError(
                f"It does not see the study's files in {self.root}. Set `storage` to an s3:// address or to "
                "a folder that every node shares."
            )

    def sweep(self, keep: Collection[str]) -> None:
        """Removes what killed writers left, and every checkpoint but the given ones and their folds'."""
        names = self._names("checkpoints")
        stale = [f"checkpoints/{name}" for name in names if re.sub(r"-fold-\d+$", "", name) not in keep]
        stale += [f"models/{name}" for name in self._names("models") if name.endswith(PARTIAL)]
        for name in stale:
            self._remove(name)

    def _names(self, folder: str) -> list[str]:
        with self._errors("list", folder):
            return self.root.names(folder)

    def _read(self, name: str, expected: str | None = None) -> bytes | None:
        with self._errors("read", name):
            try:
                stored = self.root.read(name)
            except FileNotFoundError:
                return None
        written, data = stored[:_DIGEST_BYTES].hex(), stored[_DIGEST_BYTES:]
        if (found := digest(data)) != written or expected not in (None, found):
            raise Damaged(f"{self.root}/{name} is damaged.", [written, found] if data else [])
        return data

    def _remove(self, name: str) -> None:
        with self._errors("remove", name), suppress(FileNotFoundError):
            self.root.remove(name)

    @contextmanager
    def _errors(self, verb: str, name: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            reason = str(error.strerror or error)
            # A bucket's error may quote its endpoint, and a traceback would show the cause too.
            cause = error if redact(reason) == reason else None
            raise StudyError(f"Cannot {verb} {self.root}/{name}: {redact(reason)}.") from cause

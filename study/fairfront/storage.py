"""Where a study keeps its checkpoints and models. A file is either whole or absent."""

import hashlib
import os
import uuid
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from fairfront.errors import StudyError

_DIGEST_BYTES = hashlib.sha256().digest_size


class Damaged(ValueError):
    """A stored file is missing or is not what was written."""


def write_atomically(path: Path, data: bytes) -> None:
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        partial.unlink(missing_ok=True)
        raise StudyError(f"Cannot write {path}: {error.strerror}.") from error


@dataclass(frozen=True)
class Storage:
    root: Path

    def save_model(self, number: int, weights: bytes) -> None:
        self._write(f"models/trial-{number}", weights)

    def load_model(self, number: int) -> bytes:
        name = f"models/trial-{number}"
        if (weights := self._read(name)) is None:
            raise Damaged(f"{self.root / name} is missing.")
        return weights

    def save_checkpoint(self, key: str, state: bytes) -> None:
        self._write(f"checkpoints/{key}", state)

    def load_checkpoint(self, key: str) -> bytes | None:
        return self._read(f"checkpoints/{key}")

    def remove_checkpoint(self, key: str) -> None:
        (self.root / "checkpoints" / key).unlink(missing_ok=True)

    def sweep(self, keep: Collection[str]) -> None:
        """Removes what killed writers left, and every checkpoint but the given ones."""
        for path in [*(self.root / "checkpoints").glob("*"), *(self.root / "models").glob(".*.partial")]:
            if path.name not in keep and path.is_file():
                path.unlink(missing_ok=True)

    def _write(self, name: str, data: bytes) -> None:
        # Neither torch nor safetensors notices a changed byte inside a tensor.
        write_atomically(self.root / name, hashlib.sha256(data).digest() + data)

    def _read(self, name: str) -> bytes | None:
        try:
            stored = (self.root / name).read_bytes()
        except FileNotFoundError:
            return None
        except OSError as error:
            raise StudyError(f"Cannot read {self.root / name}: {error.strerror}.") from error
        digest, data = stored[:_DIGEST_BYTES], stored[_DIGEST_BYTES:]
        if hashlib.sha256(data).digest() != digest:
            raise Damaged(f"{self.root / name} is damaged.")
        return data

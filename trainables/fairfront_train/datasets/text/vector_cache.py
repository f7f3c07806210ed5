"""A frozen encoder's vectors on disk, shared by all trials and studies.

Each file is written once, atomically, under a unique name, so no lock is needed even on a network disk.
"""

import os
import time
import uuid
import zipfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fairfront_train.files import CACHE_VARIABLE, atomic_path, cache_folder

KEY_BYTES = 16


class VectorCache:
    """The vectors of some distinct keys, as far as they are known."""

    def __init__(self, model: str, keys: Sequence[bytes], width: int) -> None:
        self.vectors = np.zeros((len(keys), width), np.float32)
        self.known = np.zeros(len(keys), bool)
        self.cache_warning: str | None = None
        """Why vectors could not be stored."""
        self._folder = cache_folder() / "vectors-1" / model
        self._keys = np.frombuffer(b"".join(keys), f"S{KEY_BYTES}")
        self._order = np.argsort(self._keys)
        self._seen: set[str] = set()

    def refresh(self) -> None:
        """Load the files that are new. Where two hold the same key, the older one is used."""
        names: set[str] = set()
        with suppress(OSError):
            names = {name for name in os.listdir(self._folder) if name.endswith(".npz")}
        for name in sorted(names - self._seen):
            self._seen.add(name)
            # A zip file checks its own bytes. What a damaged one held is computed again.
            with suppress(OSError, EOFError, KeyError, ValueError, RuntimeError, zipfile.BadZipFile):
                self._load(self._folder / name)

    def add(self, rows: NDArray[np.int64], vectors: NDArray[np.float32]) -> None:
        name = f"{time.time_ns():020}-{uuid.uuid4().hex[:8]}.npz"
        try:
            # The folder is private, because texts can largely be recovered from their vectors.
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            with atomic_path(self._folder / name) as partial, partial.open("wb") as file:
                np.savez(file, keys=self._keys[rows], vectors=vectors)
        except OSError as error:
            self.cache_warning = (
                f"The text's vectors cannot be kept in {self._folder} ({error.strerror}), so each run "
                f"computes them again. Set {CACHE_VARIABLE} to another folder."
            )
        # Another run may have stored some first, and later runs will read those.
        self.refresh()
        self._fill(rows, vectors)

    def _load(self, path: Path) -> None:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as stored:
            keys = stored["keys"]
            rows = self._order[np.searchsorted(self._keys, keys, sorter=self._order) % len(self._keys)]
            wanted = (self._keys[rows] == keys) & ~self.known[rows]
            if wanted.any():
                self._fill(rows[wanted], stored["vectors"][wanted])

    def _fill(self, rows: NDArray[np.int64], vectors: NDArray[np.float32]) -> None:
        new = ~self.known[rows]
        self.vectors[rows[new]] = vectors[new]
        self.known[rows] = True

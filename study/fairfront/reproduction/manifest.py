"""The file that marks a folder as a reproduction, and holds what its studies' specs do not."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal, Self

from fairfront.system.files import write_atomically
from fairfront_train.errors import InputError

Paper = Literal["han2021", "elazar2018"]
BudgetName = Literal["paper", "small"]

FORMAT = 1
_FILE = "reproduction.json"
PARTS = ("sweeps", "skewed", "attribute", "pretrained")
"""The subfolders that may hold studies. The main study is in the folder itself."""


@dataclass(frozen=True)
class Manifest:
    """Stored as JSON, so a new field needs a default."""

    paper: Paper
    budget: BudgetName
    seeds: int
    skew: float | None = None
    """Of Elazar and Goldberg's skewed protocol."""
    pretrained: str | None = None
    """The encoder whose leakage they measure beside the LSTM's."""
    format: int = FORMAT

    @classmethod
    def find(cls, folder: Path) -> Self | None:
        path = folder / _FILE
        if not path.is_file():
            return None
        try:
            stored = json.loads(path.read_bytes())
            if stored["format"] <= FORMAT:
                return cls(**stored)
        except (ValueError, TypeError, KeyError) as error:
            raise InputError(f"{path} is damaged ({error}). Restore it, or choose another --out.") from None
        raise InputError(f"{path} was written by a later fairfront. Upgrade fairfront.")

    def save(self, folder: Path) -> None:
        write_atomically(folder / _FILE, json.dumps(asdict(self), indent=2).encode())


def reproduction_of(folder: Path) -> Path | None:
    """The folder of the reproduction that a study belongs to, if any."""
    folder = folder.expanduser().absolute()
    candidates = [folder, folder.parent] if folder.name in PARTS else [folder]
    return next((candidate for candidate in candidates if (candidate / _FILE).is_file()), None)

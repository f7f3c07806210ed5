"""The files of an exported model. Light to import."""

import os
from pathlib import Path

FORMAT = 3
WEIGHTS = "model.safetensors"
DESCRIPTION = "model.json"
TREES = "trees-{fold}.json.gz"
"""One fold of the boosted trees, for a model that reads them."""
MODULE = "module.py"
"""A copy of the user's code that the weights hold, for reading before it is trusted."""
ENCODER = "encoder"
"""The folder of a Hugging Face model's files."""


def swap_folders(folder: Path) -> tuple[Path, Path]:
    """Where an export keeps the old model and the new one while it replaces this folder."""
    real = Path(os.path.realpath(folder))
    work = real.parent / f".{real.name}.exporting"
    return work / "old", work / "new"


def model_folder(folder: Path) -> Path:
    """The folder to read. An export that was killed between its two renames left the new model beside it."""
    old, new = swap_folders(folder)
    return new if not (folder / DESCRIPTION).exists() and old.exists() and new.exists() else folder

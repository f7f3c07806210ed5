"""Refuses to write where that would destroy a study, a model or a command's own input."""

import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from fairfront.system.files import Folder, is_read_only, is_stream
from fairfront_train.errors import InputError
from fairfront_train.serving.files import DESCRIPTION, ENCODER, MODULE, TREES, WEIGHTS

MODEL_FILES = (
    WEIGHTS,
    DESCRIPTION,
    TREES.format(fold="[0-9]"),
    ENCODER,
    MODULE,
    "README.md",
    "MLmodel",
    "requirements.txt",
    "python_env.yaml",
)
SNAPSHOT = "given-data"
"""The folder in a study for data that came from memory."""

_ARTIFACTS = ("checkpoints", "models/trial-[0-9]*", "models/trees-[0-9]*", "models/estimates-[0-9]*")
_DATABASES = tuple(
    f"{name}.db{part}" for name in ("study", "mlflow") for part in ("", "-journal", "-wal", "-shm")
)


@dataclass(frozen=True)
class _Owner:
    """A kind of folder, with patterns for its files. A pattern that names a folder covers all in it."""

    noun: str
    is_at: Callable[[Path], bool]
    kept: tuple[str, ...]
    derived: tuple[str, ...] = ()
    """What the folder's own commands write again."""
    shared: tuple[str, ...] = ()
    """Folders that must stay folders, and in which users may keep files too."""


def _holds_study(folder: Path) -> bool:
    try:
        return (folder / "study.db").is_file() or {"url", "name"} <= set(
            json.loads((folder / "database.json").read_bytes())
        )
    except (OSError, ValueError, TypeError):
        return False


_STUDY = _Owner(
    "study",
    _holds_study,
    (
        *_DATABASES,
        *_ARTIFACTS,
        SNAPSHOT,
        "database.json",
        "reproduction.json",
        "driver.lock",
        "driver.name",
        ".mlflow-*.lock",
        "mlartifacts",
        "logs/ray.log",
        "logs/mlflow.log",
    ),
    derived=("report.html",),
    shared=("models", "logs"),
)
_REPRODUCTION = _Owner(
    "reproduction",
    lambda folder: os.path.isfile(folder / "reproduction.json"),
    ("analyses",),
    derived=("table.csv", "table.md", "table.tex", "summary.md"),
)
_OWNERS = (
    _STUDY,
    _REPRODUCTION,
    # Shared storage keeps a study's artifacts under its id.
    _Owner("study", lambda folder: fnmatchcase(folder.name, "[0-9a-f]" * 32), _ARTIFACTS),
    _Owner(
        "model", lambda folder: all(os.path.isfile(folder / n) for n in (WEIGHTS, DESCRIPTION)), MODEL_FILES
    ),
)


def check_output(out: Folder | None, *, reads: Iterable[object] = (), rewrites: Folder | None = None) -> None:
    """Raises InputError unless a command may write this file or folder.

    `reads` are the command's inputs: files, studies, models, or mappings of them. Data in memory is passed
    over. The report and tables of the study in `rewrites` may be written again.
    """
    if out is None:
        return
    path, advice = Path(os.path.expanduser(out)), "Choose another --out."
    for source in _paths(reads):
        if source.is_file() and _same(source, path):
            raise InputError(f"{out} is the input, which would be overwritten. {advice}")
    for file, folder, owner in _claims(path, reads):
        if not (rewrites and _same(folder, Path(rewrites)) and _matches(file, owner.derived)):
            raise InputError(
                f"Cannot write {out}: {file} belongs to the {owner.noun} in {folder}, and would be "
                f"overwritten. {advice}"
            )
    if is_read_only(path) and not is_stream(path):
        raise InputError(f"Cannot write {out}: it is read-only. {advice}")


def check_study_folder(folder: Path, reads: Iterable[object]) -> None:
    """Raises InputError if a study or a reproduction in this folder would write over its own data."""
    check_output(folder)
    written = {*_STUDY.kept, *_STUDY.derived} - {SNAPSHOT}
    if _REPRODUCTION.is_at(folder):
        written |= {*_REPRODUCTION.kept, *_REPRODUCTION.derived}
    files = list(_files(folder, written))
    for source in _paths(reads):
        if any(_same(source, file) for file in files):
            raise InputError(
                f"{source} is the input, and the study in {folder} would overwrite it. Move it, or choose "
                "another --out."
            )


def _claims(path: Path, reads: Iterable[object]) -> Iterator[tuple[Path, Path, _Owner]]:
    """The files of studies and models that this path names: each within its folder, and that folder."""
    real = Path(os.path.realpath(path))
    # A study's file, or one of its folders, may itself be a link that leads out of the study.
    spellings = [real, Path(os.path.realpath(path.parent), path.name), Path(os.path.abspath(path))]
    for spelling in dict.fromkeys(spellings):
        for folder in spelling.parents if os.path.realpath(spelling) == str(real) else ():
            file = spelling.relative_to(folder)
            for owner in _OWNERS:
                is_named = _matches(file, (*owner.kept, *owner.derived)) or str(file) in owner.shared
                if is_named and owner.is_at(folder):
                    yield file, folder, owner
    # Nothing leads from a hard link to its other names, so only the inputs can be searched for it.
    for folder in _paths(reads) if os.path.isfile(path) else ():
        for owner in (owner for owner in _OWNERS if owner.is_at(folder)):
            for file in _files(folder, (*owner.kept, *owner.derived)):
                if _same(file, path):
                    yield file.relative_to(folder), folder, owner


def _matches(file: Path, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(str(part), pattern) for part in (file, *file.parents) for pattern in patterns)


def _files(folder: Path, patterns: Iterable[str]) -> Iterator[Path]:
    for pattern in patterns:
        for found in folder.glob(pattern):
            yield from found.rglob("*") if found.is_dir() else [found]


def _paths(reads: Iterable[object]) -> Iterator[Path]:
    for source in reads:
        if isinstance(source, Mapping):
            yield from _paths(source.values())
        elif isinstance(source, str | os.PathLike) and os.path.exists(path := os.path.expanduser(source)):
            yield Path(path)


def _same(one: Path, other: Path) -> bool:
    try:
        return one.samefile(other)
    except OSError:
        return False

"""Writes a trial's model as a folder that loads with no study: safetensors and JSON."""

import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import Any

import yaml

from fairfront.core.results import Results, Trial
from fairfront.errors import StudyError
from fairfront.exporting.model_card import model_card
from fairfront.store.artifacts import Damaged
from fairfront.store.record import StudyRecord
from fairfront.system.versions import package_versions
from fairfront_train.bundle_files import DESCRIPTION, ENCODER, FORMAT, TREES, WEIGHTS
from fairfront_train.errors import InputError
from fairfront_train.trees.estimates import FOLDS

_TREES = [TREES.format(fold=fold) for fold in range(FOLDS)]
_FILES = {
    *_TREES,
    WEIGHTS,
    DESCRIPTION,
    ENCODER,
    "README.md",
    "MLmodel",
    "requirements.txt",
    "python_env.yaml",
}
_NEEDED_TO_PREDICT = (
    "beautifulsoup4",
    "fsspec",
    "numpy",
    "pandas",
    "platformdirs",
    "pyarrow",
    "safetensors",
    "torch",
)


def check_destination(out: Path) -> None:
    """An earlier export may be replaced, but nothing else."""
    if out.exists():
        found = {path.name for path in out.iterdir()} if out.is_dir() else None
        if found is None or (found and not (DESCRIPTION in found and found <= _FILES and _owns_encoder(out))):
            raise InputError(f"{out} already exists and is not just an exported model. Choose another --out.")


def _owns_encoder(out: Path) -> bool:
    """Whether all in the encoder's folder was put there by an export."""
    folder = out / ENCODER
    if not os.path.lexists(folder):
        return True
    try:
        written = _encoder_of(json.loads((out / DESCRIPTION).read_bytes())["preprocessor"])["digests"]
    except (OSError, ValueError, KeyError, TypeError):
        return False
    found = {path.relative_to(folder).as_posix() for path in folder.rglob("*") if not path.is_dir()}
    return folder.is_dir() and not folder.is_symlink() and found <= set(written)


def write_files(files: Mapping[str, str | bytes | Path], out: Path) -> None:
    """A path stands for that file's content."""
    for name in files:
        # The names may have come from a cluster.
        if (parts := PurePosixPath(name).parts)[0] not in _FILES or ".." in parts:
            raise StudyError(f"{name!r} is no file of a model.")
    check_destination(out)
    out = out.resolve()
    partial = out.with_name(f".{out.name}.{uuid.uuid4().hex[:8]}.partial")
    partial.mkdir(parents=True)
    try:
        for name, content in files.items():
            (partial / name).parent.mkdir(parents=True, exist_ok=True)
            if isinstance(content, Path):
                shutil.copyfile(content, partial / name)
            else:
                (partial / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        out.mkdir(exist_ok=True)
        shutil.rmtree(out / ENCODER, ignore_errors=True)
        for name in _TREES:
            (out / name).unlink(missing_ok=True)
        for path in list(partial.iterdir()):
            path.replace(out / path.name)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def model_files(
    record: StudyRecord, results: Results, trial: Trial, *, whole: bool = True
) -> dict[str, str | bytes | Path]:
    """Unless `whole`, a frozen Hugging Face model is named and not copied: it is the same for every trial."""
    metadata = record.metadata
    encoder = _encoder_of(metadata.preprocessor)
    copied = _encoder_files(encoder) if encoder and (whole or encoder["type"] != "embedded") else {}
    reads_trees = results.estimates_attribute(trial)
    try:
        weights = record.storage.load_model(trial.number)
        trees = {name: record.storage.load_trees(fold) for fold, name in enumerate(_TREES) if reads_trees}
    except Damaged as error:
        raise StudyError(f"Cannot export trial {trial.number}: {error}") from None
    description = {
        "format": FORMAT,
        "weights_sha256": hashlib.sha256(weights).hexdigest(),
        "trees_sha256": [hashlib.sha256(fold).hexdigest() for fold in trees.values()],
        "estimates_attribute": reads_trees,
        "study": {"id": results.id, "name": results.name, "fingerprint": results.fingerprint},
        "trial": trial.number,
        "settings": metadata.defaults | trial.params,
        "dev": trial.dev,
        "test": trial.test,
        "doubts": trial.doubts,
        "versions": metadata.versions,
        "schema": metadata.schema,
        "preprocessor": metadata.preprocessor,
        "holds_encoder": bool(copied),
    }
    python = metadata.versions["python"]
    pyfunc = {
        "loader_module": "fairfront_train.bundle",
        "python_version": python,
        "env": {"virtualenv": "python_env.yaml"},
    }
    return {
        WEIGHTS: weights,
        DESCRIPTION: json.dumps(description, indent=1, ensure_ascii=False) + "\n",
        "README.md": model_card(results, trial),
        "MLmodel": yaml.safe_dump({"flavors": {"python_function": pyfunc}}),
        "python_env.yaml": yaml.safe_dump({"python": python, "dependencies": ["-r requirements.txt"]}),
        "requirements.txt": _requirements(package_versions() | metadata.versions, encoder, reads_trees),
        **trees,
        **copied,
    }


def _encoder_of(preprocessor: Mapping[str, Any]) -> dict[str, Any]:
    """The stored feature that uses a Hugging Face model; empty if there is none."""
    return next((feature for feature in preprocessor.get("features", ()) if "digests" in feature), {})


def _encoder_files(encoder: Mapping[str, Any]) -> dict[str, Path]:
    from fairfront_train.datasets.text.model_files import find_model

    files = find_model(encoder["encoder"], encoder["revision"])
    files.check(encoder["digests"], "Put back the encoder that the study began with.")
    return {f"{ENCODER}/{name}": files.folder / name for name in encoder["digests"]}


def _requirements(versions: Mapping[str, str], encoder: Mapping[str, Any], trees: bool) -> str:
    # Named as a requirement, it would have pip fetch whatever bears that name on an index.
    note = f"# Also install fairfront {versions['fairfront']} or later, from its source.\n"
    needed = {name: versions[name] for name in (*_NEEDED_TO_PREDICT, *["lightgbm"] * trees)}
    needed |= {"transformers": encoder["transformers"]} if encoder else {}
    return note + "".join(f"{name}=={version.partition('+')[0]}\n" for name, version in needed.items())

"""Writes a trial's model as a folder that loads with no study: safetensors and JSON."""

import hashlib
import json
import os
import shutil
from collections.abc import Mapping
from contextlib import suppress
from fnmatch import fnmatchcase
from importlib.metadata import version
from pathlib import Path, PurePosixPath
from typing import Any

import yaml

from fairfront.core.results import Results, Trial
from fairfront.errors import StudyError
from fairfront.exporting.card_figures import stored_figures
from fairfront.exporting.mlflow_model import mlmodel
from fairfront.exporting.model_card import model_card
from fairfront.reporting.json_output import repeats_json
from fairfront.reporting.wording.cautions import doubt_sentences
from fairfront.spec.code import module_of
from fairfront.store.artifacts import Damaged
from fairfront.store.record import StudyRecord
from fairfront.system.files import is_read_only
from fairfront.system.folders import replacing_folder
from fairfront.system.outputs import MODEL_FILES, check_output
from fairfront.system.versions import package_versions
from fairfront_train.baselines.boosting import without_group_model
from fairfront_train.datasets.estimates import FOLDS
from fairfront_train.errors import InputError
from fairfront_train.serving.files import DESCRIPTION, ENCODER, FORMAT, MODULE, TREES, WEIGHTS, model_folder

_TREES = [TREES.format(fold=fold) for fold in range(FOLDS)]
# They say what the labels and groups of later rows are, for `evaluate`.
_STUDY_KEYS = (
    "cut",
    "merge",
    "select",
    "categorical",
    "numeric",
    "weight",
    "group_by",
    "text",
    "derive",
    "exposure",
)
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
_LINKED_FILES = ".fairfront-switch"
"""A killed export of fairfront 0.1.0 left this folder, and the model's files as links into it."""


def check_destination(out: Path) -> None:
    """An earlier export may be replaced, but nothing else."""
    check_output(out)
    folder = Path(os.path.realpath(out.expanduser()))
    if not folder.exists():
        return
    if not (folder.is_dir() and _holds_only_a_model(folder)):
        raise InputError(f"{out} already exists and is not just an exported model. Choose another --out.")
    if folder.is_mount() or folder.samefile(os.curdir):
        raise InputError(
            f"An export replaces the whole folder, so {out} cannot be a mount point or the working "
            "directory. Choose another --out, such as a new folder inside it."
        )
    if not (folder.stat().st_mode & 0o222 and os.access(folder, os.W_OK)):
        raise InputError(f"Cannot write the model to {out}: the folder is read-only.")
    for name in sorted(_files_in(folder)):
        if is_read_only(folder / name):
            raise InputError(f"Cannot replace the model in {out}: its {name} is read-only.")


def model_in(out: Path) -> str | None:
    """In words, the model that an earlier export left in this folder, if there is one."""
    if not (file := model_folder(out.expanduser()) / DESCRIPTION).exists():
        return None
    with suppress(OSError, ValueError, KeyError, TypeError):
        return in_words(json.loads(file.read_bytes()))
    return "a model whose description is damaged"


def in_words(description: Mapping[str, Any]) -> str:
    study = description["study"]
    return f"trial {description['trial']} of the study {study['name']!r} (id {study['id']})"


def _is_model_file(name: str) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in MODEL_FILES)


def _files_in(folder: Path) -> set[str]:
    def is_leftover(path: Path) -> bool:
        is_dangling = path.is_symlink() and not path.exists()
        return _LINKED_FILES in (*path.parts, *(path.readlink().parts if is_dangling else ()))

    paths = (path for path in folder.rglob("*") if path.is_symlink() or not path.is_dir())
    return {path.relative_to(folder).as_posix() for path in paths if not is_leftover(path)}


def _holds_only_a_model(folder: Path) -> bool:
    if not all(name == _LINKED_FILES or _is_model_file(name) for name in os.listdir(folder)):
        return False
    found = _files_in(folder)
    others = {name for name in found if name == ENCODER or not _is_model_file(name)}
    return not found or (DESCRIPTION in found and (not others or others <= _exported_encoder(folder)))


def _exported_encoder(folder: Path) -> set[str]:
    """The files that an export put in the encoder's folder."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        encoder = _encoder_of(json.loads((folder / DESCRIPTION).read_bytes())["preprocessor"])
        return {f"{ENCODER}/{name}" for name in encoder["digests"]}
    return set()


def write_files(files: Mapping[str, str | bytes | Path], out: Path) -> None:
    """A path stands for that file's content. However this ends, `out` holds the old model or the new."""
    for name in files:
        # The names may have come from a cluster.
        if not _is_model_file((parts := PurePosixPath(name).parts)[0]) or ".." in parts:
            raise StudyError(f"{name!r} is no file of a model.")
    check_output(out)
    try:
        with replacing_folder(Path(os.path.realpath(out.expanduser()))) as new:
            # No other export can change the folder from here on.
            check_destination(out)
            for name, content in files.items():
                (new / name).parent.mkdir(parents=True, exist_ok=True)
                if isinstance(content, Path):
                    shutil.copyfile(content, new / name)
                else:
                    (new / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    except OSError as error:
        raise StudyError(f"Cannot write the model beside {out} and move it there: {error}.") from error


def model_files(
    record: StudyRecord, results: Results, trial: Trial, *, whole: bool = True
) -> dict[str, str | bytes | Path]:
    """Unless `whole`, a Hugging Face model that all trials share is named and not copied."""
    metadata = record.metadata
    encoder = _encoder_of(metadata.preprocessor)
    is_trained_whole = metadata.spec.get("fine_tune") is True
    copied = _encoder_files(encoder) if encoder and (whole or is_trained_whole) else {}
    reads_trees, estimates_attribute = results.reads_trees(trial), results.estimates_attribute(trial)
    try:
        weights = record.storage.load_model(trial.number)
        trees = {name: record.storage.load_trees(fold) for fold, name in enumerate(_TREES) if reads_trees}
    except Damaged as error:
        raise StudyError(f"Cannot export trial {trial.number}: {error}") from None
    if not estimates_attribute:
        trees = {name: without_group_model(fold) for name, fold in trees.items()}
    # Later rows must be cut where these were, and not at quantiles of their own.
    keys = results.spec | {"cut": results.data.get("cuts", results.spec.get("cut"))}
    description = {
        "format": FORMAT,
        "weights_sha256": hashlib.sha256(weights).hexdigest(),
        "trees_sha256": [hashlib.sha256(fold).hexdigest() for fold in trees.values()],
        "estimates_attribute": estimates_attribute,
        "follows_proxies": results.proxies.get(trial.number) or None,
        "study": {"id": results.id, "name": results.name, "fingerprint": results.fingerprint},
        "trial": trial.number,
        "settings": metadata.defaults | trial.params,
        "dev": trial.dev,
        "test": trial.test,
        "card": stored_figures(trial.test_scores or trial.dev_scores),
        "doubts": doubt_sentences(results, trial),
        "repeats": repeats_json(results.point_of(trial.number)),
        "decision": results.data.get("decision"),
        "study_keys": {key: value for key in _STUDY_KEYS if (value := keys.get(key))},
        "versions": metadata.versions,
        "schema": metadata.schema,
        "preprocessor": metadata.preprocessor,
        "holds_encoder": bool(copied),
    }
    python, module = metadata.versions["python"], module_of(results, trial)
    return {
        WEIGHTS: weights,
        DESCRIPTION: json.dumps(description, indent=1, ensure_ascii=False) + "\n",
        "README.md": model_card(results, trial),
        "MLmodel": mlmodel(
            metadata.preprocessor,
            metadata.schema["classes"],
            python,
            None if results.has_label else results.data["inputs"],
        ),
        "python_env.yaml": yaml.safe_dump({"python": python, "dependencies": ["-r requirements.txt"]}),
        "requirements.txt": _requirements(package_versions() | metadata.versions, encoder, reads_trees),
        **({MODULE: module.text} if module else {}),
        **trees,
        **copied,
    }


def _encoder_of(preprocessor: Mapping[str, Any]) -> dict[str, Any]:
    """The stored feature that uses a Hugging Face model; empty if there is none."""
    return next((feature for feature in preprocessor.get("features", ()) if "digests" in feature), {})


def _encoder_files(encoder: Mapping[str, Any]) -> dict[str, Path]:
    from fairfront_train.datasets.text.model_files import find_model

    whole = bool(encoder.get("sentence_transformers"))
    files = find_model(encoder["encoder"], encoder["revision"], whole=whole)
    files.check(encoder["digests"], "Put back the encoder that the study began with.")
    return {f"{ENCODER}/{name}": files.folder / name for name in encoder["digests"]}


def _requirements(versions: Mapping[str, str], encoder: Mapping[str, Any], trees: bool) -> str:
    # Named as a requirement, it would have pip fetch whatever bears that name on an index.
    note = f"# Also install fairfront {versions['fairfront']} or later, from its source.\n"
    needed = {name: versions[name] for name in (*_NEEDED_TO_PREDICT, *["lightgbm"] * trees)}
    if encoder:
        library = encoder.get("sentence_transformers") or version("sentence-transformers")
        needed |= {"transformers": encoder["transformers"], "sentence-transformers": library}
    if encoder.get("type") == "pieces" and any(name.endswith(".safetensors") for name in encoder["digests"]):
        needed["peft"] = version("peft")
    return note + "".join(f"{name}=={pinned.partition('+')[0]}\n" for name, pinned in needed.items())

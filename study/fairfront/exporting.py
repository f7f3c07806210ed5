"""Writes a trial's model as a folder that loads with no study: safetensors and JSON."""

import hashlib
import json
import shutil
import uuid
from collections.abc import Mapping
from pathlib import Path

import yaml

from fairfront.errors import StudyError
from fairfront.model_card import model_card
from fairfront.record import Record
from fairfront.results import Results, Trial
from fairfront.storage import Damaged
from fairfront_train.bundle_files import DESCRIPTION, FORMAT, WEIGHTS
from fairfront_train.errors import InputError

_FILES = {WEIGHTS, DESCRIPTION, "README.md", "MLmodel", "requirements.txt", "python_env.yaml"}
_NEEDED_TO_PREDICT = ("numpy", "pandas", "pyarrow", "safetensors", "torch")


def check_destination(out: Path) -> None:
    """An earlier export may be replaced, but nothing else."""
    if out.exists():
        found = {path.name for path in out.iterdir()} if out.is_dir() else None
        if found is None or (found and not (DESCRIPTION in found and found <= _FILES)):
            raise InputError(f"{out} already exists and is not just an exported model. Choose another --out.")


def write_files(files: Mapping[str, str | bytes], out: Path) -> None:
    check_destination(out)
    out = out.resolve()
    partial = out.with_name(f".{out.name}.{uuid.uuid4().hex[:8]}.partial")
    partial.mkdir(parents=True)
    try:
        for name, content in files.items():
            (partial / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        out.mkdir(exist_ok=True)
        for name in files:
            (partial / name).replace(out / name)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def model_files(record: Record, results: Results, trial: Trial) -> dict[str, str | bytes]:
    header = record.header
    try:
        weights = record.storage.load_model(trial.number)
    except Damaged as error:
        raise StudyError(f"Cannot export trial {trial.number}: {error}") from None
    description = {
        "format": FORMAT,
        "weights_sha256": hashlib.sha256(weights).hexdigest(),
        "study": {"id": results.id, "name": results.name, "fingerprint": results.fingerprint},
        "trial": trial.number,
        "settings": header.defaults | trial.params,
        "dev": trial.dev,
        "test": trial.test,
        "doubts": trial.doubts,
        "versions": header.versions,
        "schema": header.schema,
        "preprocessor": header.preprocessor,
    }
    python = header.versions["python"]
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
        "requirements.txt": _requirements(header.versions),
    }


def _requirements(versions: Mapping[str, str]) -> str:
    # Named as a requirement, it would have pip fetch whatever bears that name on an index.
    note = f"# Also install fairfront {versions['fairfront']} or later, from its source.\n"
    return note + "".join(f"{name}=={versions[name].partition('+')[0]}\n" for name in _NEEDED_TO_PREDICT)

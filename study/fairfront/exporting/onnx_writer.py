"""Writes a trial's model as one ONNX file. Importing this needs no onnx."""

import json
from collections.abc import Mapping
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from fairfront.exporting import writer
from fairfront.system.files import is_stream, write_atomically
from fairfront.system.outputs import check_output
from fairfront.version import __version__
from fairfront_train.errors import InputError, missing_extra
from fairfront_train.serving.files import DESCRIPTION, MODULE

_KEPT = ("study", "trial", "settings", "decision", "dev", "test", "doubts", "estimates_attribute")
"""The keys of model.json that the file holds as its metadata."""


def check_destination(out: Path) -> None:
    """An earlier export may be replaced, but nothing else."""
    if not (find_spec("onnx") and find_spec("onnxscript")):
        raise missing_extra("An export as ONNX needs onnx and onnxscript", "onnx")
    check_output(out)
    if (file := out.expanduser()).is_dir():
        raise InputError(f"{out} is a folder, and an ONNX model is one file. Try --out {out / 'model.onnx'}.")
    if file.exists() and not is_stream(file) and file.stat().st_size and model_in(out) is None:
        raise InputError(f"{out} already exists and is not a model exported as ONNX. Choose another --out.")


def check_inputs(preprocessor: dict[str, Any]) -> None:
    """Refuses a text model before its audit, which is slow."""
    from fairfront_train.datasets.preprocessor import Preprocessor
    from fairfront_train.serving.onnx_file.columns import check_features

    check_features(Preprocessor.from_json(preprocessor))


def model_in(out: Path) -> str | None:
    """In words, the model that an earlier export left in this file, if there is one."""
    import onnx
    from google.protobuf.message import DecodeError

    if (file := out.expanduser()).is_file() and not is_stream(file):
        with suppress(OSError, DecodeError, ValueError, KeyError, TypeError):
            stored = {one.key: one.value for one in onnx.load_from_string(file.read_bytes()).metadata_props}
            return writer.in_words({key: json.loads(stored[key]) for key in ("study", "trial")})
    return None


def write_files(files: Mapping[str, str | bytes | Path], out: Path, *, trust_code: bool) -> None:
    """`files` are those of the model's folder, so the file holds what `load_model` would load."""
    from fairfront_train.serving.model import read_parts
    from fairfront_train.serving.onnx_file.model import to_onnx

    if MODULE in files and not trust_code:
        raise InputError(
            "This model's encoder is a `module` of your own, which an export as ONNX must run. If you trust "
            "the study's copy of it, give --trust-code, or trust_code=True in Python."
        )
    with TemporaryDirectory() as scratch:
        writer.write_files(files, folder := Path(scratch, "model"))
        description = json.loads((folder / DESCRIPTION).read_bytes())
        metadata = {key: description.get(key) for key in _KEPT}
        parts = read_parts(folder, trust_code=trust_code)
        content = to_onnx(parts, (folder / "README.md").read_text("utf-8"), metadata, __version__)
    check_destination(out)
    write_atomically(out, content)

"""How data is understood, before anything is trained on it."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from fairfront.reporting.spec_template import commented_spec
from fairfront.spec.schema import StudySpec, build_spec, json_schema
from fairfront_train.datasets.load import prepare
from fairfront_train.datasets.memory import snapshot
from fairfront_train.errors import InputError

_ROLES = ("label", "protected", "split", "group_by")


def inspect(data: Any, *, label: Any = None, protected: Any = None, **spec_keys: Any) -> dict[str, Any]:
    """What a study would make of the data: rows kept and dropped, kinds of column, counts and warnings.

    `data` is a file, a study.yaml, a mapping of splits to files, a DataFrame or an array. The other arguments
    are keys of study.yaml.
    """
    keys = {"label": label, "protected": protected, **spec_keys}
    if _is_stored(data):
        return _summary(_spec(data, keys))
    with TemporaryDirectory() as folder:
        saved = snapshot(Path(folder), data, **{role: keys.get(role) for role in _ROLES})
        return _summary(build_spec(None, keys | saved))


def init(
    data: str | Path | Mapping[str, str | Path],
    *,
    label: str | None = None,
    protected: str | list[str] | None = None,
    out: str | Path = "study.yaml",
    force: bool = False,
    **spec_keys: Any,
) -> Path:
    """Write a study.yaml with what `inspect` finds as comments, and its JSON Schema beside it.

    `out` is the file, or a folder to hold it. An existing file is replaced only with `force`.
    """
    if not _is_stored(data):
        raise InputError("A study.yaml names files. Save the data first, for example with `to_parquet`.")
    path = Path(out) if Path(out).suffix.lower() in (".yaml", ".yml") else Path(out, "study.yaml")
    if path.exists() and not force:
        raise InputError(f"{path} exists. Name another file with --out, or replace it with --force.")
    if any(parent.is_file() for parent in path.parents):
        raise InputError(f"--out names a .yaml file or a folder, and {out} is neither.")
    spec = _spec(data, {"label": label, "protected": protected, **spec_keys})
    schema, schema_path = json_schema(), path.with_suffix(".schema.json")
    text = commented_spec(spec, _summary(spec), schema, path.absolute().parent)
    path.parent.mkdir(parents=True, exist_ok=True)
    schema_path.write_text(json.dumps(schema, indent=2) + "\n", encoding="utf-8")
    path.write_text(f"# yaml-language-server: $schema={schema_path.name}\n{text}", encoding="utf-8")
    return path


def _is_stored(data: Any) -> bool:
    return isinstance(data, str | os.PathLike | Mapping)


def _spec(data: Any, keys: dict[str, Any]) -> StudySpec:
    return build_spec(None, keys | {"data": data}) if isinstance(data, Mapping) else build_spec(data, keys)


def _summary(spec: StudySpec) -> dict[str, Any]:
    loaded = prepare(spec.data, spec, seed=spec.seed, encode_text=False)
    return loaded.summary | {"fingerprint": loaded.fingerprint}

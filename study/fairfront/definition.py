"""Starts a study's record from a spec, and checks that a later run still means the same study."""

import os
import uuid
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from fairfront.homes import Home
from fairfront.record import Header, Record
from fairfront.search_space import build_space
from fairfront.spec import PATH_KEYS, StudySpec, check_storage, map_paths, validate
from fairfront.storage import STORAGE_VARIABLE
from fairfront.versions import package_versions
from fairfront_spaces.space import expand
from fairfront_train.datasets.load import LoadedData, load_data
from fairfront_train.errors import InputError
from fairfront_train.scores import BINARY_METRICS

CHANGEABLE = (
    *PATH_KEYS,
    "name",
    "trials",
    "confirm_seeds",
    "address",
    "concurrency",
    "cpus_per_trial",
    "gpus_per_trial",
    "max_retries",
    "trial_time_limit",
    "time_limit",
    "tracking_uri",
)
"""The keys that say where the study runs and for how long, and not what it measures."""


def load_study_data(spec: StudySpec, *, quiet: bool = False) -> LoadedData:
    loaded = load_data(spec, seed=spec.seed, quiet=quiet)
    classes = loaded.dataset.schema.classes
    for metric in [*spec.objectives, *(limit.metric for limit in spec.limits)]:
        if metric in BINARY_METRICS and len(classes) > 2:
            raise InputError(
                f"{metric} needs two classes, and {spec.label!r} has {len(classes)}. Use eo_gap."
            )
    return loaded


def new_header(spec: StudySpec, loaded: LoadedData, home: Home) -> Header:
    identity, folder = uuid.uuid4().hex, home.folder
    storage = spec.storage or check_storage(os.environ.get(STORAGE_VARIABLE))
    if home.outlives_folder and not storage:
        raise InputError(
            "A study with a `database` needs `storage` too: an s3:// address or a shared folder."
        )
    return Header(
        id=identity,
        storage=f"{storage.rstrip('/')}/{identity}" if storage else None,
        spec=spec.to_json() | {"name": spec.name or folder.name},
        folder=str(folder),
        space=expand(spec.space),
        defaults=build_space(spec.space).defaults,
        data=loaded.summary,
        fingerprint=loaded.fingerprint,
        schema=asdict(loaded.dataset.schema),
        preprocessor=loaded.preprocessor.to_json(),
        versions=package_versions(),
    )


def stored_spec(record: Record) -> dict[str, Any]:
    """The study's spec, with its paths followed to where the data is now."""
    header = record.header

    def followed(path: str) -> str:
        alongside = os.path.normpath(record.folder / os.path.relpath(path, header.folder))
        is_inside = Path(path).is_relative_to(header.folder)
        return alongside if os.path.exists(alongside) and (is_inside or not os.path.exists(path)) else path

    return map_paths(header.spec, followed) | {"out": str(record.folder)}


def check_same_spec(record: Record, spec: StudySpec) -> None:
    # Validated again, so that a key added by a later release has its default on both sides.
    stored, given = validate(record.header.spec).to_json(), spec.to_json()
    for keys in (stored, given):
        keys["encoder"] = keys["encoder"] or (keys["text"] and "lstm")
    changed = [key for key in given if key not in CHANGEABLE and _plain(stored[key]) != _plain(given[key])]
    if changed:
        raise InputError(_refusal(record, "another spec", changed, stored, given))


def check_same_data(record: Record, loaded: LoadedData) -> None:
    stored, given = record.header.fingerprint, loaded.fingerprint
    if changed := [part for part in stored | given if stored.get(part) != given.get(part)]:
        raise InputError(_refusal(record, "other data", changed, stored, given))


def update_spec(record: Record, spec: StudySpec) -> None:
    header = record.header
    keys = spec.to_json() | {"name": spec.name or header.spec["name"]}
    if (updated := replace(header, spec=keys, folder=str(record.folder))) != header:
        record.set_header(updated)


def _plain(value: Any) -> Any:
    return value[0] if isinstance(value, list) and len(value) == 1 else value


def _refusal(
    record: Record, what: str, keys: list[str], stored: dict[str, Any], given: dict[str, Any]
) -> str:
    lines = [
        f"  {key}: was {stored.get(key, 'absent')}, is now {given.get(key, 'absent')}" for key in keys[:20]
    ]
    return "\n".join(
        [
            f"The study in {record.folder} began with {what}, so its trials would not be comparable:",
            *lines,
            "Undo the change, or start a new study with another --out.",
        ]
    )

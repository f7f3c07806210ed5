"""Starts a study's record from a spec, and checks that a later run still means the same study."""

import os
import uuid
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from fairfront.core.methods import built_in_encoder
from fairfront.core.recommendation import MAX_COST
from fairfront.spec.code import check_same_code
from fairfront.spec.data import load_study_data
from fairfront.spec.default_objectives import check_measurable, with_objectives
from fairfront.spec.default_space import space_for, suits_trees
from fairfront.spec.enqueued import with_room
from fairfront.spec.grid import sized
from fairfront.spec.schema import DEFAULT_SAMPLER, PATH_KEYS, StudySpec, check_storage, map_paths, validate
from fairfront.spec.space import build_space
from fairfront.store.artifacts import STORAGE_VARIABLE, ArtifactStore
from fairfront.store.backends import Backend
from fairfront.store.record import StudyRecord
from fairfront.store.schema import FORMAT, StudyMetadata
from fairfront.system.versions import package_versions
from fairfront.version import __version__
from fairfront_train.datasets.dataset import Dataset
from fairfront_train.datasets.load import LoadedData
from fairfront_train.datasets.preprocessor import stored_rules
from fairfront_train.datasets.spec import NGRAMS
from fairfront_train.errors import InputError

CHANGEABLE = (
    *PATH_KEYS,
    "name",
    "trials",
    "confirm_seeds",
    "reference_models",
    # The fingerprint shows whether the data still reads the same.
    "encoding",
    # The files may move. Their texts are in the fingerprint.
    "code",
    "address",
    "concurrency",
    "cpus_per_trial",
    "gpus_per_trial",
    "max_retries",
    "stall_limit",
    "trial_time_limit",
    "time_limit",
    "time_budget",
    "tags",
    "owner",
    "tracking_uri",
)
"""The keys that say where the study runs and for how long, and not what it measures."""


def new_metadata(spec: StudySpec, loaded: LoadedData, backend: Backend) -> StudyMetadata:
    identity, folder = uuid.uuid4().hex, backend.folder
    storage = spec.storage or check_storage(os.environ.get(STORAGE_VARIABLE))
    if backend.outlives_folder and not storage:
        raise InputError(
            "A study with a `database` needs `storage` too: an s3:// address or a shared folder."
        )
    if storage:
        # A running study waits for S3 to come back, which a mistyped address never does.
        ArtifactStore.at(f"{storage.rstrip('/')}/{identity}", patient=False).check_access()
    spec, reasons = with_objectives(spec, loaded.dataset)
    check_measurable(spec, loaded.dataset)
    max_cost = MAX_COST if spec.max_cost is None else spec.max_cost
    spec = replace(spec, sampler=spec.sampler or DEFAULT_SAMPLER, max_cost=max_cost)
    spec = replace(spec, encoder=spec.encoder or (NGRAMS if spec.text else None))
    space = planned_space(spec, loaded.dataset)
    spec = sized(with_room(spec, space, loaded.dataset), build_space(space))
    return StudyMetadata(
        id=identity,
        storage=f"{storage.rstrip('/')}/{identity}" if storage else None,
        spec=spec.to_json() | {"name": spec.name or folder.name},
        folder=str(folder),
        space=space,
        defaults=build_space(spec.space, loaded.dataset.code.module_defaults()).defaults,
        data=loaded.summary,
        fingerprint=loaded.fingerprint,
        schema=loaded.dataset.schema.to_json(),
        preprocessor=loaded.preprocessor.to_json(),
        versions=package_versions(),
        suits_trees=suits_trees(loaded.dataset),
        objectives_reasons=reasons,
    )


def planned_space(spec: StudySpec, dataset: Dataset) -> dict[str, Any]:
    """A new study's space, in which the front of `starts_from` comes before the usual starts."""
    space = space_for(spec, dataset)
    earlier = [{name: value for name, value in own.items() if name in space} for own in earlier_front(spec)]
    return space | {"starts": [*earlier, *(space.get("starts") or ())]} if earlier else space


def earlier_front(spec: StudySpec) -> list[dict[str, Any]]:
    """The searched settings on the front of `starts_from`, with the recommended first."""
    if not isinstance(spec.starts_from, str):
        return spec.starts_from or []
    results = StudyRecord.open(spec.starts_from).results()
    if results.has_label == spec.is_encoder or not results.front:
        problem = "is another kind of study" if results.front else "has no front yet"
        raise InputError(f"`starts_from` names {spec.starts_from}, which {problem}.")
    front = sorted(results.front, key=lambda trial: trial is not results.recommended)
    return [trial.params for trial in front if not trial.baseline]


def with_stored_choices(record: StudyRecord, spec: StudySpec) -> StudySpec:
    """What a spec leaves open was chosen once, when its study began, whatever today's defaults are."""
    stored = record.metadata.spec
    return replace(
        spec,
        objectives=spec.objectives or stored["objectives"],
        sampler=spec.sampler or stored.get("sampler", "tpe"),
        encoder=spec.encoder or (built_in_encoder(stored) if spec.text else None),
        max_cost=stored.get("max_cost") if spec.max_cost is None else spec.max_cost,
    )


def stored_spec(record: StudyRecord) -> dict[str, Any]:
    """The study's spec, with its paths followed to where the data is now."""
    metadata = record.metadata

    def followed(path: str) -> str:
        alongside = os.path.normpath(record.folder / os.path.relpath(path, metadata.folder))
        is_inside = Path(path).is_relative_to(metadata.folder)
        return alongside if os.path.exists(alongside) and (is_inside or not os.path.exists(path)) else path

    return map_paths(metadata.spec, followed) | {"out": str(record.folder)}


def check_same_spec(record: StudyRecord, spec: StudySpec, *, apart_from: Collection[str] = ()) -> None:
    # Validated again, so that a key added by a later release has its default on both sides.
    stored, given = (
        with_stored_choices(record, own).to_json() for own in (validate(record.metadata.spec), spec)
    )
    check_same_code(stored, given)
    fixed = [key for key in given if key not in CHANGEABLE and key not in apart_from]
    if changed := [key for key in fixed if _plain(stored[key]) != _plain(given[key])]:
        raise InputError(refusal(record, "another spec", _diff(changed, stored, given)))


def check_same_data(record: StudyRecord, loaded: LoadedData) -> None:
    stored, given = record.metadata.fingerprint, loaded.fingerprint
    if changed := [part for part in stored | given if stored.get(part) != given.get(part)]:
        raise InputError(refusal(record, "other data", _diff(changed, stored, given)))


def load_same_data(record: StudyRecord, spec: StudySpec, *, quiet: bool = False) -> LoadedData:
    """The study's data, read by the rules that it began with. Data that has changed is refused."""
    loaded = load_study_data(spec, quiet=quiet, rules=stored_rules(record.metadata.preprocessor))
    check_same_data(record, loaded)
    return loaded


def update_spec(record: StudyRecord, spec: StudySpec) -> None:
    metadata = record.metadata
    keys = with_stored_choices(record, spec).to_json() | {"name": spec.name or metadata.spec["name"]}
    if (updated := replace(metadata, spec=keys, folder=str(record.folder), format=FORMAT)) != metadata:
        record.set_metadata(updated)


def note_this_version(record: StudyRecord) -> None:
    """A study that two releases have scored is like neither's own, and must not be ranked beside them."""
    versions = record.metadata.versions
    used = dict.fromkeys([*versions["fairfront"].split(" and "), __version__])
    record.set_metadata(replace(record.metadata, versions=versions | {"fairfront": " and ".join(used)}))


def _plain(value: Any) -> Any:
    return value[0] if isinstance(value, list) and len(value) == 1 else value


def _diff(keys: list[str], stored: dict[str, Any], given: dict[str, Any]) -> list[str]:
    return [f"{key}: was {stored.get(key, 'absent')}, is now {given.get(key, 'absent')}" for key in keys]


def refusal(record: StudyRecord, what: str, diff: Sequence[str], *hints: str) -> str:
    return "\n".join(
        [
            f"The study in {record.folder} began with {what}, so its trials would not be comparable:",
            *(f"  {line}" for line in diff[:20]),
            *hints,
            "Undo the change, or start a new study with another --out.",
        ]
    )

"""Sends a study's data to a cluster: through Ray's Jobs API if it fits, or else through the storage."""

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

from fairfront.errors import StudyError
from fairfront.remote import packages
from fairfront.remote.client import ask
from fairfront.remote.jobs import Jobs
from fairfront.remote.transfer import Transfer
from fairfront.reporting.terminal.progress import Progress
from fairfront.spec.schema import ON_CLUSTER, StudySpec, check_storage, map_paths
from fairfront.store.artifacts import STORAGE_VARIABLE
from fairfront_train.datasets.corpora.layouts import corpus_files, recognise
from fairfront_train.errors import InputError

# Larger data may be on a cluster because this machine cannot hold it.
_MOST_CHECKED_BYTES = 500 * 2**20
_OR_COPY = f"Or copy the data to the cluster's head, and name it in the spec as {ON_CLUSTER}/PATH."


@dataclass(frozen=True)
class Shipment:
    keys: dict[str, Any]
    """The spec's data keys as the head will see them."""
    runtime_env: dict[str, Any] = field(default_factory=dict)
    upload: dict[str, Any] | None = None
    """Where the data waits in the storage, if the runtime environment does not hold it."""


@contextmanager
def shipped_data(jobs: Jobs, spec: StudySpec) -> Iterator[Shipment]:
    """The block starts the job. If it fails, nothing is left in the storage."""
    given = {"data": spec.data, "table": spec.table}
    keys, files = _local_files(given)
    if not files:
        yield Shipment(keys)
        return
    place = spec.storage or check_storage(os.environ.get(STORAGE_VARIABLE))
    size = sum(path.stat().st_size for path in files.values())
    if ON_CLUSTER not in str(given) and size <= _MOST_CHECKED_BYTES:
        _check_here(spec)
    with TemporaryFile() as archive:
        try:
            packages.write_archive(files, archive, math.inf if place else packages.MOST_BYTES)
        except packages.TooLarge:
            raise InputError(
                f"{_too_large()} It can go through a storage that this machine and the head both reach: "
                f"set `storage` in study.yaml, or {STORAGE_VARIABLE} here. {_OR_COPY}"
            ) from None
        if place and packages.size_of(archive) >= packages.MOST_BYTES:
            with _stored(jobs, archive, place) as upload:
                yield Shipment(keys, upload=upload)
        else:
            yield Shipment(keys, {"working_dir": jobs.upload(archive, "Sending the data")})


def _check_here(spec: StudySpec) -> None:
    """So that a mistake shows here, and not in a log on the cluster."""
    from fairfront.spec.code_checks import check_code
    from fairfront.spec.data import load_study_data

    dataset = load_study_data(spec).dataset
    try:
        check_code(spec, dataset)
    except InputError as error:
        if not isinstance(error.__cause__, ModuleNotFoundError):
            raise
        Progress().warn(
            f"Your code needs {error.__cause__.name!r}, which this machine lacks. The head will check it."
        )


@contextmanager
def _stored(jobs: Jobs, archive: IO[bytes], place: str) -> Iterator[dict[str, Any]]:
    must = f"{_too_large()} It must go through {place}"
    try:
        transfer = Transfer.begin(place)
    except StudyError as error:
        raise InputError(f"{must}, which this machine cannot write to. {error} {_OR_COPY}") from None
    try:
        with ask(jobs, "reach", {"transfer": asdict(transfer)}) as (answer, _):
            if obstacle := answer["obstacle"]:
                raise InputError(f"{must}, but the head does not see the same files. {obstacle} {_OR_COPY}")
        transfer.send(archive, "Sending the data to the storage")
        yield {"transfer": asdict(transfer), "size": packages.size_of(archive)}
    except BaseException:
        transfer.remove()
        raise


def _too_large() -> str:
    return f"Even zipped, the data is over the {packages.MOST_BYTES >> 20} MiB that Ray's Jobs API takes."


def _local_files(given: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Path]]:
    """The keys with the names that the files will have on the head, and the files by those names."""
    files: dict[str, Path] = {}

    def shipped(path: str) -> str:
        if path.startswith(ON_CLUSTER):
            return path.removeprefix(ON_CLUSTER)
        name = f"data{len(files)}/{Path(path).name}"
        if Path(path).is_dir() and recognise(path):
            files.update(
                {f"{name}/{file.relative_to(path).as_posix()}": file for file in corpus_files(Path(path))}
            )
            return name
        if not Path(path).is_file():
            raise InputError(
                f"There is no file {path}. Name one that is on the cluster as {ON_CLUSTER}/PATH."
            )
        files[name] = Path(path)
        return name

    return map_paths(given, shipped), files

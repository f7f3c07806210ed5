"""Submits studies to a cluster, and follows, reads and stops them from afar."""

import io
import os
import time
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, Self

from fairfront.core.results import Results
from fairfront.errors import StudyError
from fairfront.remote import packages
from fairfront.remote.jobs import ACTIVE, Jobs
from fairfront.remote.protocol import find_answer, pack, results_from_json
from fairfront.remote.transfer import Transfer, receive
from fairfront.reporting.terminal.progress import Progress
from fairfront.spec.schema import StudySpec, build_spec, check_storage, is_spec_file
from fairfront.store.artifacts import STORAGE_VARIABLE
from fairfront.system.credentials import redact
from fairfront_train.errors import InputError, suggest

STUDY_TAG, DATABASE_TAG = "fairfront_study", "fairfront_database"
_ANSWER_SECONDS = 600
POLL_SECONDS = 0.5
_STATES = {"PENDING": "starting", "RUNNING": "running", "SUCCEEDED": "ended", "STOPPED": "stopped"}

StudyName = str | os.PathLike[str]
"""A study's name, or its study.yaml."""


@dataclass(frozen=True)
class RemoteStudy:
    jobs: Jobs
    name: str
    database: str | None

    @classmethod
    def find(cls, study: StudyName, address: str) -> Self:
        if is_spec_file(study):
            spec = build_spec(Path(study), {})
            return cls(Jobs(address), study_name(spec), spec.database)
        jobs, name = Jobs(address), os.fspath(study)
        latest = latest_jobs(jobs).get(name)
        return cls(jobs, name, (latest and latest["metadata"][DATABASE_TAG]) or None)

    def job(self) -> dict[str, Any]:
        latest = latest_jobs(self.jobs)
        if self.name not in latest:
            advice = suggest(self.name, latest) if latest else "It has none at all."
            raise InputError(f"The cluster has no job for a study named {self.name!r}. {advice}")
        return latest[self.name]

    def results(self) -> Results:
        with ask(self.jobs, "results", {"name": self.name, "database": self.database}) as (answer, _):
            return results_from_json(answer["results"])

    def export(self, trial: int | None, where: str | None) -> tuple[Results, int, dict[str, bytes]]:
        """The results, the number of the chosen trial and the files of its model."""
        request = {"name": self.name, "database": self.database, "choice": {"trial": trial, "where": where}}
        with (
            _offered_storage() as transfer,
            ask(self.jobs, "export", request | {"transfer": transfer and asdict(transfer)}) as (answer, job),
            TemporaryFile() as archive,
        ):
            if transfer and not answer["served"]:
                pieces, doing = transfer.pieces(answer["size"]), "Fetching the model from the storage"
            else:
                pieces, doing = self.jobs.download(job, answer["served"]), "Fetching the model from the head"
            receive(pieces, answer["size"], archive, doing)
            try:
                with zipfile.ZipFile(archive) as zipped:
                    files = {name: zipped.read(name) for name in zipped.namelist()}
            except (zipfile.BadZipFile, zlib.error):
                raise StudyError("The model was damaged on its way from the cluster. Try again.") from None
        return results_from_json(answer["results"]), answer["number"], files


@contextmanager
def _offered_storage() -> Iterator[Transfer | None]:
    """Only the variable counts: a spec names its `storage` on machines that have no way to it, too."""
    transfer = None
    if place := os.environ.get(STORAGE_VARIABLE):
        try:
            check_storage(place)
            transfer = Transfer.begin(place)
        except (InputError, StudyError) as error:
            Progress().warn(f"{error} The model will come from the head, and not through {STORAGE_VARIABLE}.")
    try:
        yield transfer
    finally:
        if transfer:
            transfer.remove()


@contextmanager
def ask(jobs: Jobs, question: str, request: dict[str, Any]) -> Iterator[tuple[dict[str, Any], str]]:
    """Gives the answer of a short job on the head, and the job's id. The job ends with the block.

    So the client needs no way to the database or the storage.
    """
    job = start_job(jobs, question, request, {}, {})
    try:
        for info in _polled(jobs, job):
            output = jobs.logs(job) if info["status"] != "PENDING" else ""
            if (answer := find_answer(output)) is not None:
                break
        if answer is None:
            raise StudyError(f"The cluster gave no answer: {redact(output or info['message'])[-1000:]}")
        if "error" in answer:
            raise (InputError if answer["bad_input"] else StudyError)(answer["error"])
        yield answer, job
    finally:
        # What is left behind ends by itself, and must not cost the user an answer that has arrived.
        with suppress(StudyError):
            jobs.stop(job)
            wait_for_job(jobs, job)
            jobs.delete(job)


def study_name(spec: StudySpec) -> str:
    if not (spec.name or spec.out):
        raise InputError("A cluster knows a study by its name. Give it a `name` in study.yaml.")
    return spec.name or Path(spec.out or "").name


def start_job(
    jobs: Jobs, action: str, request: dict[str, Any], runtime_env: dict[str, Any], metadata: dict[str, str]
) -> str:
    # Always shipped, so the study runs the client's version whichever the cluster has.
    code = {"py_modules": [jobs.upload(io.BytesIO(packages.code_archive()), "Sending fairfront")]}
    return jobs.submit(
        f"python -P -m fairfront.cli.head {action} {pack(request)}", runtime_env | code, metadata
    )


def wait_for_job(jobs: Jobs, job: str) -> dict[str, Any]:
    return list(_polled(jobs, job))[-1]


def _polled(jobs: Jobs, job: str) -> Iterator[dict[str, Any]]:
    """The job's state, again and again until it has ended."""
    deadline = time.monotonic() + _ANSWER_SECONDS
    while (info := jobs.info(job))["status"] in ACTIVE:
        if time.monotonic() > deadline:
            raise StudyError(f"Job {job} is still {info['status'].lower()} after {_ANSWER_SECONDS} s.")
        yield info
        time.sleep(POLL_SECONDS)
    yield info


def latest_jobs(jobs: Jobs) -> dict[str, dict[str, Any]]:
    ours = [job for job in jobs.all() if job["type"] == "SUBMISSION" and STUDY_TAG in (job["metadata"] or {})]
    return {job["metadata"][STUDY_TAG]: job for job in ours}


def job_summary(job: dict[str, Any]) -> dict[str, Any]:
    state = _STATES.get(job["status"], "failed")
    return {"name": job["metadata"][STUDY_TAG], "job": job["submission_id"], "state": state}

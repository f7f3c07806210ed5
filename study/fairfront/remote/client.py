"""Submits studies to a cluster, and follows, reads and stops them from afar."""

import base64
import os
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from fairfront.core.results import Results
from fairfront.errors import StudyError
from fairfront.remote import packages
from fairfront.remote.jobs import ACTIVE, Jobs
from fairfront.remote.protocol import ANSWER, pack, results_from_json, unpack
from fairfront.spec.schema import ON_CLUSTER, StudySpec, build_spec, is_spec_file, map_paths
from fairfront.system.credentials import redact
from fairfront_train.datasets.corpora.layouts import corpus_files, recognise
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
        return results_from_json(self._ask(None)["results"])

    def export(self, trial: int | None, where: str | None) -> tuple[Results, int, dict[str, bytes]]:
        """The results, the number of the chosen trial and the files of its model."""
        answer = self._ask({"trial": trial, "where": where})
        files = {name: base64.b64decode(content) for name, content in answer["files"].items()}
        return results_from_json(answer["results"]), answer["number"], files

    def _ask(self, export: dict[str, Any] | None) -> dict[str, Any]:
        """A short job reads the record, so the client needs no way to the database or the storage."""
        job = start_job(
            self.jobs, "ask", {"name": self.name, "database": self.database, "export": export}, {}, {}
        )
        info, output = wait_for_job(self.jobs, job), self.jobs.logs(job)
        self.jobs.delete(job)
        word = next(
            (line.removeprefix(ANSWER) for line in output.splitlines() if line.startswith(ANSWER)), None
        )
        if word is None:
            raise StudyError(
                f"The cluster could not read the study: {redact(output or info['message'])[-1000:]}"
            )
        if "error" in (answer := unpack(word)):
            raise (InputError if answer["bad_input"] else StudyError)(answer["error"])
        return dict(answer)


def study_name(spec: StudySpec) -> str:
    if not (spec.name or spec.out):
        raise InputError("A cluster knows a study by its name. Give it a `name` in study.yaml.")
    return spec.name or Path(spec.out or "").name


def ship_data(jobs: Jobs, spec: StudySpec) -> tuple[dict[str, Any], dict[str, Any]]:
    """The spec's data keys as the head will see them, and the runtime environment that holds the files."""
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

    given = {"data": spec.data, "table": spec.table}
    sources = map_paths(given, shipped)
    if not files:
        return sources, {}
    packages.check_size(files)
    if ON_CLUSTER not in str(given):
        from fairfront.spec.data import load_study_data

        # A mistake shows here, and not in a log on the cluster.
        load_study_data(spec)
    return sources, {"working_dir": jobs.upload(packages.archive(files))}


def start_job(
    jobs: Jobs, action: str, request: dict[str, Any], runtime_env: dict[str, Any], metadata: dict[str, str]
) -> str:
    # Always shipped, so the study runs the client's version whichever the cluster has.
    code = {"py_modules": [jobs.upload(packages.code_archive())]}
    return jobs.submit(
        f"python -P -m fairfront.cli.head {action} {pack(request)}", runtime_env | code, metadata
    )


def wait_for_job(jobs: Jobs, job: str) -> dict[str, Any]:
    deadline = time.monotonic() + _ANSWER_SECONDS
    while (info := jobs.info(job))["status"] in ACTIVE:
        if time.monotonic() > deadline:
            raise StudyError(f"Job {job} is still {info['status'].lower()} after {_ANSWER_SECONDS} s.")
        time.sleep(POLL_SECONDS)
    return info


def latest_jobs(jobs: Jobs) -> dict[str, dict[str, Any]]:
    ours = [job for job in jobs.all() if job["type"] == "SUBMISSION" and STUDY_TAG in (job["metadata"] or {})]
    return {job["metadata"][STUDY_TAG]: job for job in ours}


def job_summary(job: dict[str, Any]) -> dict[str, Any]:
    state = _STATES.get(job["status"], "failed")
    return {"name": job["metadata"][STUDY_TAG], "job": job["submission_id"], "state": state}

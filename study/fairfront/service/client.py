"""Submits studies to a cluster, and follows, reads and stops them from afar."""

import base64
import os
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from fairfront.credentials import redact
from fairfront.errors import StudyError
from fairfront.results import Results
from fairfront.service import packages
from fairfront.service.jobs import ACTIVE, Jobs
from fairfront.service.protocol import ANSWER, pack, results_from_json, unpack
from fairfront.spec import ON_CLUSTER, StudySpec, build_spec, is_spec_file, map_paths
from fairfront_train.datasets.corpora import corpus_files, recognise
from fairfront_train.errors import InputError, suggest

_STUDY_TAG, _DATABASE_TAG = "fairfront_study", "fairfront_database"
_ANSWER_SECONDS = 600
_POLL_SECONDS = 0.5
_STATES = {"PENDING": "starting", "RUNNING": "running", "SUCCEEDED": "ended", "STOPPED": "stopped"}

StudyName = str | os.PathLike[str]
"""A study's name, or its study.yaml."""


def submit(spec: str | Path, *, address: str, retry_failed: bool = False, **keys: Any) -> dict[str, Any]:
    """Starts the study of a study.yaml on a cluster, or resumes it, and returns at once."""
    study = build_spec(spec, keys)
    name, saved = _name(study), study.to_json()
    if saved["tracking_uri"] != study.tracking_uri:
        raise InputError(
            "Everyone on a cluster can read a job, so `tracking_uri` must hold no password. "
            "Set MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD on the head."
        )
    jobs = Jobs(address)
    if (latest := _latest_jobs(jobs).get(name)) and latest["status"] in ACTIVE:
        raise StudyError(f"The study {name!r} is already running, as job {latest['submission_id']}.")
    sources, runtime_env = _ship_data(jobs, study)
    keys = saved | sources | {"name": name}
    if str(study.data).startswith(ON_CLUSTER) and study.tokenizer == StudySpec.tokenizer:
        # Only the head can tell whether this is a corpus that is split into tokens already.
        del keys["tokenizer"]
    request = {"name": name, "database": study.database, "keys": keys, "retry_failed": retry_failed}
    metadata = {_STUDY_TAG: name, _DATABASE_TAG: study.database or ""}
    return _listed(jobs.info(_start(jobs, "run", request, runtime_env, metadata)))


def list_studies(*, address: str) -> list[dict[str, Any]]:
    """The studies submitted to a cluster, each with the state of its latest job."""
    return [_listed(job) for job in _latest_jobs(Jobs(address)).values()]


def logs(study: StudyName, *, address: str, follow: bool = False) -> Iterator[str]:
    """The output of a study's latest job, in pieces. Following, it raises at the end if the job failed."""
    remote = RemoteStudy.find(study, address)
    job, shown = remote.job()["submission_id"], 0
    while True:
        info = remote.jobs.info(job)
        is_last = not follow or info["status"] not in ACTIVE
        text = remote.jobs.logs(job) if info["status"] != "PENDING" else ""
        # Whole lines only, so that no secret is cut in two and missed.
        end = len(text) if is_last else text.rfind("\n") + 1
        if end > shown:
            yield redact(text[shown:end])
            shown = end
        if is_last:
            break
        time.sleep(4 * _POLL_SECONDS)
    if follow and info["status"] == "FAILED":
        raise StudyError(f"The job failed: {redact(str(info['message']).splitlines()[0])}")


def stop(study: StudyName, *, address: str) -> dict[str, Any]:
    """Stops a study's job. Submitting the study again resumes it."""
    remote = RemoteStudy.find(study, address)
    job = remote.job()["submission_id"]
    remote.jobs.stop(job)
    return _listed(_wait(remote.jobs, job))


@dataclass(frozen=True)
class RemoteStudy:
    jobs: Jobs
    name: str
    database: str | None

    @classmethod
    def find(cls, study: StudyName, address: str) -> Self:
        if is_spec_file(study):
            spec = build_spec(Path(study), {})
            return cls(Jobs(address), _name(spec), spec.database)
        jobs, name = Jobs(address), os.fspath(study)
        latest = _latest_jobs(jobs).get(name)
        return cls(jobs, name, (latest and latest["metadata"][_DATABASE_TAG]) or None)

    def job(self) -> dict[str, Any]:
        latest = _latest_jobs(self.jobs)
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
        job = _start(
            self.jobs, "ask", {"name": self.name, "database": self.database, "export": export}, {}, {}
        )
        info, output = _wait(self.jobs, job), self.jobs.logs(job)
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


def _name(spec: StudySpec) -> str:
    if not (spec.name or spec.out):
        raise InputError("A cluster knows a study by its name. Give it a `name` in study.yaml.")
    return spec.name or Path(spec.out or "").name


def _ship_data(jobs: Jobs, spec: StudySpec) -> tuple[dict[str, Any], dict[str, Any]]:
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
        from fairfront.definition import load_study_data

        # A mistake shows here, and not in a log on the cluster.
        load_study_data(spec)
    return sources, {"working_dir": jobs.upload(packages.archive(files))}


def _start(
    jobs: Jobs, action: str, request: dict[str, Any], runtime_env: dict[str, Any], metadata: dict[str, str]
) -> str:
    # Always shipped, so the study runs the client's version whichever the cluster has.
    code = {"py_modules": [jobs.upload(packages.code_archive())]}
    return jobs.submit(
        f"python -P -m fairfront.service.head {action} {pack(request)}", runtime_env | code, metadata
    )


def _wait(jobs: Jobs, job: str) -> dict[str, Any]:
    deadline = time.monotonic() + _ANSWER_SECONDS
    while (info := jobs.info(job))["status"] in ACTIVE:
        if time.monotonic() > deadline:
            raise StudyError(f"Job {job} is still {info['status'].lower()} after {_ANSWER_SECONDS} s.")
        time.sleep(_POLL_SECONDS)
    return info


def _latest_jobs(jobs: Jobs) -> dict[str, dict[str, Any]]:
    ours = [
        job for job in jobs.all() if job["type"] == "SUBMISSION" and _STUDY_TAG in (job["metadata"] or {})
    ]
    return {job["metadata"][_STUDY_TAG]: job for job in ours}


def _listed(job: dict[str, Any]) -> dict[str, Any]:
    state = _STATES.get(job["status"], "failed")
    return {"name": job["metadata"][_STUDY_TAG], "job": job["submission_id"], "state": state}

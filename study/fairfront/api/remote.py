"""Submits studies to a cluster, and follows and stops them from afar."""

import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fairfront.errors import StudyError
from fairfront.remote.client import (
    DATABASE_TAG,
    POLL_SECONDS,
    STUDY_TAG,
    RemoteStudy,
    StudyName,
    job_summary,
    latest_jobs,
    ship_data,
    start_job,
    study_name,
    wait_for_job,
)
from fairfront.remote.jobs import ACTIVE, Jobs
from fairfront.spec.schema import ON_CLUSTER, StudySpec, build_spec
from fairfront.system.credentials import redact
from fairfront_train.errors import InputError


def submit(spec: str | Path, *, address: str, retry_failed: bool = False, **keys: Any) -> dict[str, Any]:
    """Starts the study of a study.yaml on a cluster, or resumes it, and returns at once."""
    study = build_spec(spec, keys)
    name, saved = study_name(study), study.to_json()
    if saved["tracking_uri"] != study.tracking_uri:
        raise InputError(
            "Everyone on a cluster can read a job, so `tracking_uri` must hold no password. "
            "Set MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD on the head."
        )
    jobs = Jobs(address)
    if (latest := latest_jobs(jobs).get(name)) and latest["status"] in ACTIVE:
        raise StudyError(f"The study {name!r} is already running, as job {latest['submission_id']}.")
    sources, runtime_env = ship_data(jobs, study)
    keys = saved | sources | {"name": name}
    if str(study.data).startswith(ON_CLUSTER) and study.tokenizer == StudySpec.tokenizer:
        # Only the head can tell whether this is a corpus that is split into tokens already.
        del keys["tokenizer"]
    request = {"name": name, "database": study.database, "keys": keys, "retry_failed": retry_failed}
    metadata = {STUDY_TAG: name, DATABASE_TAG: study.database or ""}
    return job_summary(jobs.info(start_job(jobs, "run", request, runtime_env, metadata)))


def list_studies(*, address: str) -> list[dict[str, Any]]:
    """The studies submitted to a cluster, each with the state of its latest job."""
    return [job_summary(job) for job in latest_jobs(Jobs(address)).values()]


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
        time.sleep(4 * POLL_SECONDS)
    if follow and info["status"] == "FAILED":
        raise StudyError(f"The job failed: {redact(str(info['message']).splitlines()[0])}")


def stop(study: StudyName, *, address: str) -> dict[str, Any]:
    """Stops a study's job. Submitting the study again resumes it."""
    remote = RemoteStudy.find(study, address)
    job = remote.job()["submission_id"]
    remote.jobs.stop(job)
    return job_summary(wait_for_job(remote.jobs, job))

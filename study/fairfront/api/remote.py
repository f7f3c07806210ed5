"""Submits studies to a cluster, and follows and stops them from afar."""

import hashlib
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
    ask,
    job_summary,
    latest_jobs,
    start_job,
    study_name,
    wait_for_job,
)
from fairfront.remote.jobs import ACTIVE, Jobs
from fairfront.remote.shipping import shipped_data
from fairfront.spec.code import without_paths
from fairfront.spec.schema import ON_CLUSTER, StudySpec, build_spec
from fairfront.store.definition import earlier_front
from fairfront.system.credentials import redact, without_password
from fairfront_train.errors import InputError

_STORED_STATES = {"finished": "ended", "interrupted": "stopped", "running": "running"}


def submit(spec: str | Path, *, address: str, retry_failed: bool = False, **keys: Any) -> dict[str, Any]:
    """Start a study on a cluster, or resume it there, and return without waiting for it.

    Parameters
    ----------
    spec : path
        The study.yaml. Its data is shipped to the cluster, with this version of fairfront. Data that zips to
        over 100 MiB goes through `storage`, which this machine must then reach.
    address : str
        The URL of the cluster's Jobs API, such as `http://HEAD:8265`.
    retry_failed : bool, default False
        Whether failed trials run again, with their own numbers and settings.
    **keys
        Keys of study.yaml that replace the file's, such as `trials`. docs/studies.md lists them.

    Returns
    -------
    dict
        The study's `name`, the id of its Ray `job`, and the job's `state`.

    Raises
    ------
    StudyError
        If the study is already running.
    InputError
        If another study has its name.

    Examples
    --------
    >>> fairfront.submit("study.yaml", address="http://127.0.0.1:8265", trials=200)
    """
    study = build_spec(spec, keys)
    name, saved = study_name(study), study.to_json() | {"code": without_paths(study.code)}
    if saved["tracking_uri"] != study.tracking_uri:
        raise InputError(
            "Everyone on a cluster can read a job, so `tracking_uri` must hold no password. "
            "Set MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD on the head."
        )
    jobs = Jobs(address)
    if (latest := latest_jobs(jobs).get(name)) and latest["status"] in ACTIVE:
        raise StudyError(f"The study {name!r} is already running, as job {latest['submission_id']}.")
    if str(study.data).startswith(ON_CLUSTER) and study.tokenizer == StudySpec.tokenizer:
        # Only the head can tell whether this is a corpus that is split into tokens already.
        del saved["tokenizer"]
    owner = hashlib.sha256(f"{Path.home()}:{Path(spec).resolve()}".encode()).hexdigest()[:16]
    saved |= {"name": name, "owner": owner, "starts_from": earlier_front(study) or None}
    with ask(jobs, "admit", {"name": name, "database": study.database, "keys": saved}) as (answer, _):
        saved["owner"] = answer["owner"]
    metadata = {STUDY_TAG: name, DATABASE_TAG: study.database or ""}
    with shipped_data(jobs, study) as shipment:
        request = {
            "name": name,
            "database": study.database,
            "keys": saved | shipment.keys,
            "upload": shipment.upload,
            "retry_failed": retry_failed,
        }
        job = start_job(jobs, "run", request, shipment.runtime_env, metadata)
    return job_summary(jobs.info(job))


def list_studies(*, address: str, database: str | None = None) -> list[dict[str, Any]]:
    """List the studies in a cluster's database, and any others that were submitted since its head started.

    Parameters
    ----------
    address : str
        The URL of the cluster's Jobs API, such as `http://HEAD:8265`.
    database : str, optional
        A postgresql:// address with no password, if the head's FAIRFRONT_DATABASE does not name it.

    Returns
    -------
    list of dict
        Each study's `name`, its latest Ray `job`, and that job's `state`: `starting`, `running`, `ended`,
        `stopped` or `failed`. `job` is None for a study that only the database knows.

    Examples
    --------
    >>> fairfront.list_studies(address="http://127.0.0.1:8265")
    """
    if database and database != without_password(database):
        raise InputError("Everyone on a cluster can read a job, so `database` must hold no password.")
    latest = latest_jobs(jobs := Jobs(address))
    named = {
        database,
        *(job["metadata"][DATABASE_TAG] for job in latest.values() if job["status"] != "FAILED"),
    }
    with ask(jobs, "list", {"databases": sorted(filter(None, named))}) as (answer, _):
        stored = {
            name: {"name": name, "job": None, "state": _STORED_STATES[state]}
            for name, state in answer["states"].items()
        }
    return list((stored | {name: job_summary(job) for name, job in latest.items()}).values())


def logs(study: StudyName, *, address: str, follow: bool = False) -> Iterator[str]:
    """Read the output of a submitted study's latest Ray job.

    Parameters
    ----------
    study : str or path
        The study's name, or its study.yaml.
    address : str
        The URL of the cluster's Jobs API, such as `http://HEAD:8265`.
    follow : bool, default False
        Whether to go on reading until the job ends.

    Returns
    -------
    iterator of str
        The output in pieces of whole lines, with secrets removed.

    Raises
    ------
    StudyError
        At the end of the output, if `follow` is set and the job failed.

    Examples
    --------
    >>> for text in fairfront.logs("hiring", address="http://127.0.0.1:8265", follow=True):
    ...     print(text, end="")
    """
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
    """Stop a submitted study. Submitting it again resumes it.

    Parameters
    ----------
    study : str or path
        The study's name, or its study.yaml.
    address : str
        The URL of the cluster's Jobs API, such as `http://HEAD:8265`.

    Returns
    -------
    dict
        The study's `name`, the id of its Ray `job`, and the job's final `state`.

    Examples
    --------
    >>> fairfront.stop("hiring", address="http://127.0.0.1:8265")
    """
    remote = RemoteStudy.find(study, address)
    job = remote.job()["submission_id"]
    remote.jobs.stop(job)
    return job_summary(wait_for_job(remote.jobs, job))

"""Where and how Ray runs: quietly, and for a local study on loopback alone.

All that the loopback promise needs of Ray is here. tests/study/test_local_study.py traces a whole study.
"""

import json
import os
import secrets
import site
import sys
from dataclasses import dataclass, field
from pathlib import Path

from fairfront.execution.memory import Needs
from fairfront.system.commands import JOB_CONFIG

REAL_HOME = "FAIRFRONT_REAL_HOME"
PULSE = "pulse"
"""The Ray process sends this every few seconds, unless jobs are waiting in vain."""

_ALWAYS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled:",
    "RAY_COLOR_PREFIX": "0",
    # Under `uv run`, Ray would zip the working folder for its workers. That is its own, where the zip grows.
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    # Tune's own state is never read back.
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000000",
    # The driver already limits the tasks in flight; Tune would otherwise start their actors one by one.
    "TUNE_MAX_PENDING_TRIALS_PG": "1000",
    "PYTHONUNBUFFERED": "1",
}
_LOCAL = {
    # Despite its name, this keeps Ray on 127.0.0.1 on every system.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    # Other users of the machine can reach loopback ports.
    "RAY_AUTH_MODE": "token",
    # Every process then writes straight to the study's log.
    "RAY_LOG_TO_STDERR": "1",
    "RAY_BACKEND_LOG_LEVEL": "warning",
    # A worker for every core would be started in advance, however few the study uses.
    "RAY_enable_worker_prestart": "0",
    "RAY_prestart_worker_first_driver": "0",
    # Only a dashboard would read these.
    "RAY_enable_metrics_collection": "0",
    "RAY_task_events_report_interval_ms": "0",
    "RAY_event_stats": "0",
}


@dataclass(frozen=True)
class Placement:
    """Which Ray runs the jobs, and what each job gets of it."""

    address: str | None = None
    """None starts a private Ray on this machine."""
    cpus_per_trial: float = 1
    gpus_per_trial: float | None = None
    needs: Needs = field(default_factory=Needs)
    """The memory that trials take, to be held against the nodes of a cluster."""
    sure_workers: int = 0
    """How many workers the study is sure to use, if they fit. A private Ray starts them at once."""
    trials: int = 1


def running_cluster() -> str | None:
    """The address of the Ray that the calling program has started or joined, if any."""
    ray = sys.modules.get("ray")
    return str(ray.get_runtime_context().gcs_address) if ray and ray.is_initialized() else None


def forget_aws_keys() -> None:
    """Tune copies them into each worker's runtime environment, which every user of a cluster can read.

    Workers have their own node's variables. A private Ray's node has the driver's, once it has started.
    """
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        del os.environ[name]


def ray_environment(scratch: Path, *, local: bool) -> dict[str, str]:
    environment = os.environ | _ALWAYS
    if paths := environment.get("PYTHONPATH"):
        # The Ray process works in another folder.
        environment["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, paths.split(os.pathsep)))
    if job := environment.get(JOB_CONFIG):
        # A job's working folder holds its data file, which Ray would copy to every worker.
        config = json.loads(job)
        config.get("runtime_env", {}).pop("working_dir", None)
        environment[JOB_CONFIG] = json.dumps(config)
    if not local:
        return environment
    # Ray asks cloud metadata addresses who it is, unless this file is in the home folder.
    (scratch / "ray_bootstrap_config.yaml").write_text("{}")
    environment.pop("RAY_ADDRESS", None)
    return {
        **environment,
        **_LOCAL,
        "HOME": str(scratch),
        REAL_HOME: str(Path.home()),
        "PYTHONUSERBASE": site.getuserbase(),
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
    }

"""`sync` and `ui`."""

import os
import socket
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from http.client import HTTPConnection, HTTPException
from pathlib import Path

from fairfront.errors import StudyError
from fairfront.tracking.child import Child, kill, spawn
from fairfront.tracking.target import ARTIFACTS, DATABASE, QUIET_ENVIRONMENT, Target, sqlite_uri
from fairfront_train.errors import InputError

LOG = Path("logs", "mlflow.log")
_LOOPBACK = "127.0.0.1"
_USUAL_PORT = 5000
_LONGEST_START = 180


@contextmanager
def serve(target: Target, port: int) -> Iterator[str]:
    """MLflow's server over the target's database, on loopback. Gives its address."""
    # The user's own MLFLOW_ variables could open the server up, or point it elsewhere.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("MLFLOW_")}
    environment |= QUIET_ENVIRONMENT | {
        "MLFLOW_BACKEND_STORE_URI": target.uri or sqlite_uri(target.folder / DATABASE),
        # With no pool, the server follows a database that is rebuilt under it.
        "MLFLOW_SQLALCHEMYSTORE_POOLCLASS": "NullPool",
    }
    arguments = ["--host", _LOOPBACK, "--port", str(port), "--workers", "1"]
    arguments += ["--artifacts-destination", (target.folder / ARTIFACTS).as_uri()]
    arguments += ["--uvicorn-opts", "--no-access-log"]
    with spawn("fairfront.tracking.server", arguments, environment, target.folder / LOG) as process:
        try:
            _await_server(process, port, target.folder / LOG)
            yield f"http://{_LOOPBACK}:{port}"
        finally:
            kill(process)


def study_target(folder: str | os.PathLike[str], tracking_uri: str | None = None) -> Target:
    from fairfront.store.record import StudyRecord

    record = StudyRecord.open(Path(folder))
    saved_uri = record.metadata.spec.get("tracking_uri")
    return Target.resolve(record.folder, tracking_uri or saved_uri)


def sync_target(target: Target, on_change: Callable[[], None]) -> str:
    """Returns the path of the charts."""
    from fairfront.tracking.views import view_path

    child = Child(target, target.folder / LOG)
    try:
        outcome = child.sync_persistently("thorough", on_change)
    finally:
        child.close()
        child.release()
    if outcome.experiment is None:
        raise StudyError(
            f"MLflow at {target} could not be updated: {str(outcome.error).rstrip('.')}. "
            f"The study is unharmed. Details are in {target.folder / LOG}."
        )
    return view_path(outcome.experiment)


def free_port(wanted: int | None, usual: int = _USUAL_PORT) -> int:
    if wanted is not None and not 0 < wanted < 1 << 16:
        raise InputError(f"A port is a number from 1 to 65535, unlike {wanted}.")
    for port in [wanted] if wanted else [usual, 0]:
        with socket.socket() as probe, suppress(OSError):
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            probe.bind((_LOOPBACK, port))
            return probe.getsockname()[1]
    raise InputError(f"Port {wanted} is in use or not allowed. Choose another, or leave --port out.")


def _await_server(process: subprocess.Popen[bytes], port: int, log: Path) -> None:
    deadline = time.monotonic() + _LONGEST_START
    while process.poll() is None and time.monotonic() < deadline:
        connection = HTTPConnection(_LOOPBACK, port, timeout=5)
        try:
            connection.request("GET", "/health")
            if connection.getresponse().status == 200:
                return
        except (OSError, HTTPException):
            pass
        finally:
            connection.close()
        time.sleep(0.1)
    raise StudyError(f"MLflow's server did not start. Details are in {log}.")

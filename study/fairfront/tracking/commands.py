"""`sync` and `ui`."""

import os
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from http.client import HTTPConnection, HTTPException
from pathlib import Path

from fairfront.errors import StudyError
from fairfront.system.credentials import with_encoded_login
from fairfront.system.files import Folder
from fairfront.system.processes import ChildProcess
from fairfront.tracking.child import MirrorClient
from fairfront.tracking.target import ARTIFACTS, DATABASE, NO_POOL, QUIET_ENVIRONMENT, Target, sqlite_uri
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
    environment |= (
        QUIET_ENVIRONMENT
        | NO_POOL
        | {
            "MLFLOW_BACKEND_STORE_URI": with_encoded_login(target.uri or "")
            or sqlite_uri(target.folder / DATABASE),
        }
    )
    arguments = ["--host", _LOOPBACK, "--port", str(port), "--workers", "1"]
    arguments += ["--artifacts-destination", (target.folder / ARTIFACTS).as_uri()]
    arguments += ["--uvicorn-opts", "--no-access-log"]
    log = target.folder / LOG
    with ChildProcess("fairfront.tracking.server", arguments, environment=environment, log=log) as process:
        _await_server(process, port, log)
        yield f"http://{_LOOPBACK}:{port}"


def study_target(folder: Folder, tracking_uri: str | None = None) -> Target:
    root, saved_uri = _saved(folder)
    return Target.resolve(root, tracking_uri or saved_uri)


def shown_target(folder: Folder, warn: Callable[[str], None]) -> Target:
    """Where the study's driver would mirror it."""
    return Target.resolve_or_own(*_saved(folder), warn)


def _saved(folder: Folder) -> tuple[Path, str | None]:
    from fairfront.store.record import StudyRecord

    record = StudyRecord.open(Path(folder))
    return record.folder, record.metadata.spec.get("tracking_uri")


@contextmanager
def charts(target: Target, port: int | None, on_change: Callable[[], None]) -> Iterator[str]:
    """Syncs the target, serves it unless it is a server, and gives the link to the charts."""
    if target.server:
        yield f"{target.server}/{sync_target(target, on_change)}"
        return
    free_port(port)
    path = sync_target(target, on_change)
    with serve(target, free_port(port)) as address:
        yield f"{address}/{path}"


def sync_target(target: Target, on_change: Callable[[], None]) -> str:
    """Returns the path of the charts."""
    from fairfront.tracking.links import view_path

    client = MirrorClient(target, target.folder / LOG)
    try:
        outcome = client.sync_persistently("once", on_change)
    finally:
        client.close()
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


def _await_server(process: ChildProcess, port: int, log: Path) -> None:
    deadline = time.monotonic() + _LONGEST_START
    while process.channel.is_open and time.monotonic() < deadline:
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

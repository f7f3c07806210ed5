"""The program of a job on the cluster's head: runs a study, or answers one question about it."""

import hashlib
import os
import sys
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from fairfront.cli import exit_statuses
from fairfront.errors import StudyError
from fairfront.remote.handover import give, say, working_on
from fairfront.remote.protocol import unpack
from fairfront.remote.transfer import Transfer
from fairfront.reporting.terminal.closing import closing_lines
from fairfront.reporting.terminal.front import FrontTable
from fairfront.reporting.wording.failures import failure_lines
from fairfront.spec.schema import validate
from fairfront.store import definition
from fairfront.store.backends import DATABASE_VARIABLE, backend_for
from fairfront.store.record import StudyRecord
from fairfront.store.widening import WIDENING
from fairfront.system.credentials import redact
from fairfront.system.terminal import printable, stderr, stdout
from fairfront_train.errors import InputError


def _folder(name: str, database: str | None) -> Path:
    identity = hashlib.sha256(repr((name, database)).encode()).hexdigest()[:16]
    return Path.home() / ".fairfront" / identity


def _run(
    name: str, database: str | None, keys: dict[str, Any], upload: dict[str, Any] | None, retry_failed: bool
) -> None:
    from fairfront.execution.runner import run_spec

    folder = _folder(name, database)
    if not (database or os.environ.get(DATABASE_VARIABLE)):
        stderr().print(f"Warning: with no `database`, the record is in {folder} and is lost with this head.")
    place = {"out": str(folder), "address": os.environ["RAY_ADDRESS"]}
    with working_on(upload, folder.with_suffix(".data")):
        results = run_spec(None, keys | place, retry_failed=retry_failed)
    stdout().print(FrontTable(results), soft_wrap=False)
    for line in [*closing_lines(results), *failure_lines(results, remote=True)]:
        stdout().print(printable(line))


def _record(name: str, database: str | None) -> StudyRecord:
    record = StudyRecord.find(backend_for(_folder(name, database), database, name))
    if record is None:
        raise InputError(f"The cluster has no study named {name!r}. If it was just submitted, see its logs.")
    return record


def _results(name: str, database: str | None) -> None:
    say({"results": asdict(_record(name, database).results())})


def _export(name: str, database: str | None, choice: dict[str, Any], transfer: dict[str, str] | None) -> None:
    from fairfront.api.export import export_from

    with TemporaryDirectory() as scratch:
        results, chosen = export_from(_record(name, database), out=(out := Path(scratch, "model")), **choice)
        give(out, {"results": asdict(results), "number": chosen.number}, transfer)


def _admit(name: str, database: str | None, keys: dict[str, Any]) -> None:
    """Refuses a spec that is not that of the study of this name. Only its owner may widen a study."""
    record, owner = StudyRecord.find(backend_for(_folder(name, database), database, name)), keys["owner"]
    if record is not None:
        owner = record.metadata.spec.get("owner") or owner
        # The tokenizer may be left for the data to tell, and the encoder's files are in the fingerprint.
        free = ["tokenizer", "encoder", "starts_from", *WIDENING * (owner == keys["owner"])]
        try:
            definition.check_same_spec(record, validate(keys), apart_from=free)
        except InputError as error:
            differences = str(error).splitlines()[1:-1]
            taken = (
                f"The cluster has another study named {name!r}. Give this one another `name`. They differ:"
            )
            raise InputError("\n".join([taken, *differences])) from None
    say({"owner": owner})


def _list(databases: list[str]) -> None:
    from fairfront.store.backends.postgres import PostgresBackend

    states = {}
    for url in filter(None, dict.fromkeys([os.environ.get(DATABASE_VARIABLE), *databases])):
        for name in PostgresBackend(Path(), url, "").study_names():
            if record := StudyRecord.find(PostgresBackend(_folder(name, url), url, name)):
                states[name] = record.results().state
    say({"states": states})


def _reach(transfer: dict[str, str]) -> None:
    say({"obstacle": Transfer(**transfer).obstacle()})


_QUESTIONS: dict[str, Callable[..., None]] = {
    "admit": _admit,
    "list": _list,
    "results": _results,
    "export": _export,
    "reach": _reach,
}


def main() -> None:
    action, request = sys.argv[1], unpack(sys.argv[2])
    with exit_statuses():
        if action == "run":
            _run(**request)
            return
        try:
            _QUESTIONS[action](**request)
        except (InputError, StudyError) as error:
            say({"error": redact(str(error)), "bad_input": isinstance(error, InputError)})


if __name__ == "__main__":
    main()

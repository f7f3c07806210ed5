"""The `export` command: chooses a model, makes sure that it has been audited, and writes it out."""

from pathlib import Path
from typing import Any

from fairfront import checks, definition, selection
from fairfront.exporting import check_destination, model_files, write_files
from fairfront.pareto import Limit, parse_limits
from fairfront.progress import Progress
from fairfront.queries import Folder
from fairfront.record import Record
from fairfront.results import Results, Trial
from fairfront.schedule import Schedule
from fairfront.service.client import RemoteStudy
from fairfront.spec import validate
from fairfront.tasks import Task
from fairfront.views import point_json
from fairfront_train.errors import InputError


def export(
    folder: Folder,
    *,
    out: Folder,
    trial: int | None = None,
    where: str | None = None,
    address: str | None = None,
) -> dict[str, Any]:
    """Exports the given trial, the most accurate that meets `where` on dev, or else the recommended one.

    Returns the trial as `front` lists it.
    """
    results, chosen = export_trial(folder, out=out, trial=trial, where=where, address=address)
    return point_json(chosen, results)


def export_trial(
    folder: Folder, *, out: Folder, trial: int | None, where: str | None, address: str | None
) -> tuple[Results, Trial]:
    if trial is not None and where is not None:
        raise InputError("Give --trial or --where, not both.")
    check_destination(Path(out))
    if address is None:
        return export_from(Record.open(Path(folder)), out=Path(out), trial=trial, where=where)
    results, number, files = RemoteStudy.find(folder, address).export(trial, where)
    write_files(files, Path(out))
    return results, results.trials[number]


def export_from(record: Record, *, out: Path, trial: int | None, where: str | None) -> tuple[Results, Trial]:
    results, chosen = _choose_audited(record, trial, None if where is None else parse_limits(where))
    write_files(model_files(record, results, chosen), out)
    return results, chosen


def _choose_audited(record: Record, number: int | None, limits: list[Limit] | None) -> tuple[Results, Trial]:
    """A model off the front has met only the quick suite, and the full one may rule it out."""
    results, done, worker = record.results(), record.checks(), None
    while True:
        if number is not None:
            chosen = selection.by_number(results, number)
        else:
            chosen = selection.most_accurate(results, limits) if limits else selection.recommended(results)
        audit = Task("audit", chosen.number)
        if audit.key in done:
            return results, chosen
        if worker is None:
            from fairfront.work import Worker

            try:
                loaded = definition.load_study_data(validate(definition.stored_spec(record)))
                definition.check_same_data(record, loaded)
            except InputError as error:
                Progress().warn(f"Trial {chosen.number} has no full audit, and cannot get one now. {error}")
                return results, chosen
            worker = Worker(loaded.dataset, record.storage, "cpu")
        Progress().say(f"Trial {chosen.number} has no full audit yet. Running it now.")
        done[audit.key] = worker.perform(Schedule(record).filled_in(audit))
        results = checks.applied(results, done)

"""Starts a study, or goes on with a stored one."""

import os
import re
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import fields, replace
from functools import partial
from math import ceil
from pathlib import Path
from typing import Any

from fairfront.core.reference_models import TREE_FOLDS
from fairfront.core.results import Results
from fairfront.errors import StudyError
from fairfront.execution.driver import Driver, OnTrial
from fairfront.execution.executor import WorkerSetup
from fairfront.execution.live_report import REPORT, LiveReport
from fairfront.execution.memory import Needs
from fairfront.execution.study_data import StudyData
from fairfront.execution.tune.environment import Placement, running_cluster
from fairfront.execution.tune.executor import TuneExecutor
from fairfront.reporting.terminal.data import describe
from fairfront.reporting.terminal.plan import plan_lines
from fairfront.reporting.terminal.progress import Progress
from fairfront.search.samplers import users_sampler
from fairfront.search.schedule import Schedule
from fairfront.spec.code import own_sampler
from fairfront.spec.code_checks import check_code
from fairfront.spec.default_objectives import with_objectives
from fairfront.spec.enqueued import with_room
from fairfront.spec.grid import GRID, sized
from fairfront.spec.schema import StudySpec, build_spec, map_paths
from fairfront.spec.space import build_space
from fairfront.store import definition
from fairfront.store.backends import backend_for, backend_of
from fairfront.store.record import StudyRecord
from fairfront.store.widening import WIDENING, widen
from fairfront.system.commands import resume_command
from fairfront.system.files import write_atomically
from fairfront.system.outputs import SNAPSHOT, check_output, check_study_folder
from fairfront.system.versions import differences, package_versions
from fairfront.tracking.background import Mirror
from fairfront.version import __version__
from fairfront_train.datasets.dataset import Dataset
from fairfront_train.datasets.limits import total_memory
from fairfront_train.errors import InputError, suggest

_OUR_NAMES = ("checkpoints", "models", "mlflow.db", REPORT)


def run_spec(
    source: str | None,
    keys: Mapping[str, Any],
    *,
    quiet: bool = False,
    retry_failed: bool = False,
    on_trial: OnTrial | None = None,
) -> Results:
    return run_study(build_spec(source, keys), quiet, retry_failed=retry_failed, on_trial=on_trial)


def resume_study(
    folder: Path,
    keys: dict[str, Any],
    *,
    trials: int | None,
    quiet: bool,
    retry_failed: bool,
    on_trial: OnTrial | None = None,
) -> Results:
    """`keys` change where the study runs or finds its data, or what it looks for."""
    record = StudyRecord.open(folder)
    stored = definition.stored_spec(record)
    check_changes(record, keys)
    given = {key: value for key, value in (keys | {"trials": trials}).items() if value is not None}
    # None clears a stored setting, such as an address or a time limit.
    kept = {key: value for key, value in stored.items() if key not in keys}
    if given.get("time_budget") and not (trials or stored.get("time_budget")):
        del kept["trials"]
    spec = build_spec(None, kept | given | {"out": record.folder})
    definition.check_same_spec(record, spec, apart_from=WIDENING)
    if spec.sampler == GRID and trials not in (None, stored["trials"]):
        raise InputError(
            "A grid sets its own number of trials. Widen its space, or choose another `sampler`."
        )
    _check_folder(record.folder, spec)
    _check_sampler(spec)
    with record.backend.lock(), _resumable(record):
        if spec.trials < (begun := _settings_begun(record, spec)):
            what = "trials" if spec.repeats == 1 else "settings"
            raise InputError(f"The study has already begun {begun} {what}. --trials is the new total.")
        data = StudyData(spec, quiet=quiet)
        definition.check_same_data(record, data.loaded)
        check_code(spec, data.loaded.dataset)
        _continue(record, spec, data, quiet, retry_failed=retry_failed, on_trial=on_trial)
    return record.results()


def check_changes(record: StudyRecord, keys: Mapping[str, Any]) -> None:
    """Refuses the keys that a resume does not know, or would pass over in silence."""
    known = {entry.name for entry in fields(StudySpec)}
    for key in keys:
        if key not in known:
            raise InputError(
                f"There is no spec key {key!r}. {suggest(key, definition.CHANGEABLE + WIDENING)}"
            )
    out = keys.get("out")
    place = os.path.realpath(os.path.expanduser(out)) if isinstance(out, str | os.PathLike) else out
    if place not in (None, os.path.realpath(record.folder)):
        raise InputError(
            "A resumed study stays in its folder, so `out` cannot change. Move the folder instead."
        )


def run_study(
    spec: StudySpec,
    quiet: bool,
    *,
    staging: Path | None = None,
    retry_failed: bool = False,
    on_trial: OnTrial | None = None,
) -> Results:
    folder = Path(spec.out or default_folder(spec)).absolute()
    spec = replace(spec, out=str(folder))
    _check_folder(folder, spec)
    _check_sampler(spec)
    data = StudyData(spec, quiet=quiet)
    check_code(spec, data.loaded.dataset)
    if not backend_of(folder).exists():
        # A space that does not suit the data or the machine is refused before anything is written.
        written = definition.planned_space(with_objectives(spec, data.loaded.dataset)[0], data.loaded.dataset)
        space = build_space(written)
        spec = sized(with_room(spec, written, data.loaded.dataset), space)
        _check_memory(spec, Needs.of(space, data.loaded.dataset, trials=spec.trials))
    folder.mkdir(parents=True, exist_ok=True)
    backend = backend_for(folder, spec.database, spec.name)
    with backend.lock():
        if record := StudyRecord.find(backend):
            definition.check_same_spec(record, spec, apart_from=WIDENING)
            definition.check_same_data(record, data.loaded)
            spec = _kept_in(folder, spec, staging)
        else:
            spec = _kept_in(folder, spec, staging)
            record = StudyRecord.create(backend, definition.new_metadata(spec, data.loaded, backend))
        with _resumable(record):
            _continue(record, spec, data, quiet, retry_failed=retry_failed, on_trial=on_trial)
    return record.results()


def default_folder(spec: StudySpec) -> str:
    """It is named after the data, so that repeating a command resumes its study."""
    source = spec.data if isinstance(spec.data, str) else next(iter(spec.data.values()))
    return re.sub(r"[^\w-]+", "-", Path(source).name.lstrip(".").partition(".")[0]) + "-study"


def _continue(
    record: StudyRecord,
    spec: StudySpec,
    data: StudyData,
    quiet: bool,
    *,
    retry_failed: bool,
    on_trial: OnTrial | None = None,
) -> None:
    known = len(record.metadata.changes)
    spec = widen(record, spec, data.loaded.dataset)
    definition.update_spec(record, spec)
    with Progress(quiet=quiet) as progress:
        progress.say(describe(data.loaded.summary))
        for line in plan_lines(record.results(), record.metadata.changes[known:]):
            progress.say(line)
        if changes := differences(record.metadata.versions, package_versions()):
            progress.warn(f"New trials may differ slightly from old ones, since they run on {changes}.")
        if record.metadata.versions.get("fairfront") != __version__:
            progress.warn(
                "Another version of fairfront began this study, and its attackers may differ. Old scores "
                "are kept, so start a new study if every leakage must come from the same attackers."
            )
            if retry_failed or record.results().state != "finished":
                definition.note_this_version(record)
        space = build_space(record.metadata.space, record.metadata.defaults)
        needs = Needs.of(space, data.loaded.dataset, trials=spec.trials, begun=_settings_begun(record, spec))
        if warning := _check_memory(spec, needs):
            progress.warn(warning)
        drive(
            record,
            spec,
            partial(data.hand_over, record, spec),
            progress,
            needs,
            retry_failed=retry_failed,
            on_trial=on_trial,
        )


def _settings_begun(record: StudyRecord, spec: StudySpec) -> int:
    return ceil(len(record.trial_records()) / spec.repeats)


def _check_memory(spec: StudySpec, needs: Needs) -> str | None:
    """A cluster's nodes are measured once it has been joined."""
    if spec.address or running_cluster():
        return None
    on_gpu = bool(shutil.which("nvidia-smi") if spec.gpus_per_trial is None else spec.gpus_per_trial)
    return needs.check(total_memory(), "this machine", on_gpu=on_gpu)


def drive(
    record: StudyRecord,
    spec: StudySpec,
    dataset: Callable[[], Dataset],
    progress: Progress,
    needs: Needs,
    *,
    retry_failed: bool,
    on_trial: OnTrial | None = None,
) -> None:
    """Runs the study on Ray Tune, with its MLflow mirror and its report following the record."""
    schedule = Schedule(record)
    if retry_failed:
        schedule.retry_failed()
    schedule.sweep()
    left = record.results().trials_wanted - sum(bool(entry.outcome) for entry in record.trial_records())
    placement = Placement(
        spec.address or running_cluster(),
        spec.cpus_per_trial,
        spec.gpus_per_trial,
        needs,
        sure_workers=min(left, spec.concurrency or left),
        trials=record.results().trials_wanted,
    )
    logs, report = record.folder / "logs", LiveReport(record, progress.warn)
    logs.mkdir(exist_ok=True)
    mirror = Mirror(
        record.folder, tracking_uri=spec.tracking_uri, log=logs / "mlflow.log", warn=progress.warn
    )

    def on_change() -> None:
        mirror.poke()
        report.refresh()

    with mirror:
        # Its start takes seconds, and a core is free while Ray starts.
        mirror.poke()
        try:
            with report:
                Driver(
                    record,
                    schedule,
                    progress,
                    concurrency=spec.concurrency,
                    on_change=on_change,
                    on_trial=on_trial,
                ).run(
                    lambda: TuneExecutor(placement, logs / "ray.log"),
                    lambda: WorkerSetup(dataset(), record.storage, spec.trial_time_limit, spec.stall_limit),
                )
                schedule.sweep()
                schedule.give_up_if_all_failed()
        except StudyError:
            mirror.finish()
            raise
        mirror.finish()


@contextmanager
def _resumable(record: StudyRecord) -> Iterator[None]:
    """Says how to go on, whatever stops the study."""
    try:
        yield
    except (StudyError, OSError) as error:
        raise StudyError(f"{error}\nNothing recorded is lost. {_how_to_resume(record)}") from error
    except Exception:
        raise
    except BaseException:
        Progress().say(f"Interrupted. {_how_to_resume(record)}")
        raise


def _how_to_resume(record: StudyRecord) -> str:
    resume, retry = (resume_command(record.folder, retry_failed=flag) for flag in (False, True))
    # The record may be what has stopped working.
    with suppress(StudyError, OSError):
        trials = [entry.outcome.failure is not None for entry in record.trial_records() if entry.outcome]
        checks = {key for key, outcome in record.checks().items() if outcome.failure is not None}
        if (trials and all(trials)) or any(fold.key in checks for fold in TREE_FOLDS):
            return f"To go on: {retry}"
        if checks or any(trials):
            return f"To go on: {resume}\nTo retry what failed as well: {retry}"
    return f"To go on: {resume}"


def _check_sampler(spec: StudySpec) -> None:
    if source := own_sampler(spec.to_json()):
        users_sampler(source).build(spec.seed)


def _check_folder(folder: Path, spec: StudySpec) -> None:
    if any(path.exists() and not path.is_dir() for path in (folder, *folder.parents)):
        raise InputError(f"{folder} cannot be a folder: a file is in the way. Choose another --out.")
    clashes = [name for name in _OUR_NAMES if (folder / name).exists()]
    if clashes and not backend_of(folder).exists():
        raise InputError(
            f"{folder} holds no study, and its {clashes[0]} would be overwritten. Choose another --out."
        )
    check_study_folder(folder, [spec.data, spec.table])
    if (folder / REPORT).is_symlink():
        check_output(folder / REPORT, reads=[folder], rewrites=folder)


def _kept_in(folder: Path, spec: StudySpec, staging: Path | None) -> StudySpec:
    """Copies data that came from memory into the study, so that `fairfront resume` can read it."""
    if staging is None:
        return spec

    def kept(path: str) -> str:
        copy = folder / SNAPSHOT / Path(path).name
        write_atomically(copy, Path(path).read_bytes())
        return str(copy)

    return replace(spec, **map_paths({"data": spec.data}, kept))

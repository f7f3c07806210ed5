"""Starts and resumes studies."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from importlib import resources
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from fairfront import definition
from fairfront.driver import REPORT, drive
from fairfront.errors import StudyError
from fairfront.execution.environment import JOB_CONFIG
from fairfront.homes import home_for, home_of
from fairfront.inspection import describe
from fairfront.progress import Progress
from fairfront.queries import Folder, Study, load
from fairfront.record import Record
from fairfront.reproduction.manifest import reproduction_of
from fairfront.spec import StudySpec, build_spec, map_paths
from fairfront.storage import write_atomically
from fairfront.study_data import StudyData
from fairfront.versions import differences, package_versions
from fairfront.views import command
from fairfront_train.datasets.memory import snapshot
from fairfront_train.errors import InputError, suggest

DEMO_TRIALS = 24
_LOPSIDED = 0.85
_SNAPSHOT = "given-data"
_OUR_NAMES = ("checkpoints", "models", "mlflow.db", REPORT)


def run(
    data: Any = None,
    *,
    label: Any = None,
    protected: Any = None,
    out: Folder | None = None,
    quiet: bool = False,
    **keys: Any,
) -> Study:
    """Runs a study to its end, or goes on with the same one if `out` already holds it.

    `data` is a study.yaml, a data file, a DataFrame or an array. With the last two, `label`, `protected`,
    `split` and `group_by` may be arrays too. The other keywords are keys of study.yaml.
    """
    keys |= {"label": label, "protected": protected, "out": out}
    if data is None or isinstance(data, str | os.PathLike):
        return run_spec(None if data is None else os.fspath(data), keys, quiet=quiet)
    if isinstance(data, Mapping) and all(isinstance(path, str | os.PathLike) for path in data.values()):
        return run_spec(None, keys | {"data": data}, quiet=quiet)
    # Staged outside the study, whose own copy must survive if this data turns out to differ.
    with TemporaryDirectory(prefix="fairfront-") as staging:
        columns = {key: keys.pop(key, None) for key in ("label", "protected", "split", "group_by")}
        spec = build_spec(None, keys | snapshot(Path(staging), data, **columns))
        return _run(spec, quiet, staging=Path(staging))


def run_spec(
    source: str | None, keys: Mapping[str, Any], *, quiet: bool = False, retry_failed: bool = False
) -> Study:
    return _run(build_spec(source, keys), quiet, retry_failed=retry_failed)


def resume(
    folder: Folder, *, trials: int | None = None, retry_failed: bool = False, quiet: bool = False, **keys: Any
) -> Study:
    """Finishes a study. `trials` is the new total; other keywords change where it runs or finds its data."""
    if whole := reproduction_of(Path(folder)):
        # Imported here, since a reproduction runs studies.
        from fairfront.reproduction import api

        api.resume(whole, keys | {"trials": trials}, retry_failed=retry_failed, quiet=quiet)
        return load(folder)
    record = Record.open(Path(folder))
    stored = definition.stored_spec(record)
    for key in keys:
        if key not in stored:
            raise InputError(f"There is no spec key {key!r}. {suggest(key, definition.CHANGEABLE)}")
    given = {key: value for key, value in (keys | {"trials": trials}).items() if value is not None}
    # None clears a stored setting, such as an address or a time limit.
    kept = {key: value for key, value in stored.items() if key not in keys}
    spec = build_spec(None, kept | given | {"out": record.folder})
    definition.check_same_spec(record, spec)
    with record.home.lock(), _resumable(record):
        if spec.trials < (begun := len(record.entries())):
            raise InputError(f"The study has already begun {begun} trials. --trials is the new total.")
        data = StudyData(spec, quiet=quiet)
        definition.check_same_data(record, data.loaded)
        _continue(record, spec, data, quiet, retry_failed=retry_failed)
    return Study(record.results())


def demo(out: Folder = "fairfront-demo", *, trials: int = DEMO_TRIALS, quiet: bool = False) -> Study:
    """A study of income and sex on the UCI Adult data, which comes with fairfront."""
    adult = resources.files("fairfront") / "demo_data" / "adult.csv.gz"
    keys: dict[str, Any] = {"name": "Adult: income and sex", "trials": trials, "confirm_seeds": 2}
    return run(str(adult), label="income", protected="sex", out=out, quiet=quiet, **keys)


def _run(spec: StudySpec, quiet: bool, *, staging: Path | None = None, retry_failed: bool = False) -> Study:
    if spec.out is None:
        raise InputError("Name a folder for the study with --out DIR, or `out` in study.yaml.")
    folder = Path(spec.out)
    _check_folder(folder)
    data = StudyData(spec, quiet=quiet)
    folder.mkdir(parents=True, exist_ok=True)
    home = home_for(folder, spec.database, spec.name)
    with home.lock():
        if record := Record.find(home):
            definition.check_same_spec(record, spec)
            definition.check_same_data(record, data.loaded)
            spec = replace(_kept_in(folder, spec, staging), trials=max(spec.trials, len(record.entries())))
        else:
            spec = _kept_in(folder, spec, staging)
            record = Record.create(home, definition.new_header(spec, data.loaded, home))
        with _resumable(record):
            _continue(record, spec, data, quiet, retry_failed=retry_failed)
    return Study(record.results())


def _continue(record: Record, spec: StudySpec, data: StudyData, quiet: bool, *, retry_failed: bool) -> None:
    definition.update_spec(record, spec)
    with Progress(quiet=quiet) as progress:
        progress.say(describe(data.loaded.summary))
        if "accuracy" in spec.objectives and (share := record.results().commonest_share) > _LOPSIDED:
            progress.warn(
                f"Always predicting the commonest class is {share:.0%} accurate, with no gap and no leakage. "
                "Consider `objectives: [balanced_accuracy, gap, leakage]`."
            )
        if changes := differences(record.header.versions, package_versions()):
            progress.warn(f"New trials may differ slightly from old ones, since they run on {changes}.")
        drive(record, spec, partial(data.hand_over, record, spec), progress, retry_failed=retry_failed)


@contextmanager
def _resumable(record: Record) -> Iterator[None]:
    """Says how to go on, whatever stops the study."""
    # A job's copy of the data goes when the job does.
    resume_command = "submit the job again" if JOB_CONFIG in os.environ else command("resume", record.folder)
    try:
        yield
    except (StudyError, OSError) as error:
        raise StudyError(f"{error}\nNothing recorded is lost. To go on: {resume_command}") from error
    except Exception:
        raise
    except BaseException:
        Progress().say(f"Interrupted. To go on: {resume_command}")
        raise


def _check_folder(folder: Path) -> None:
    if any(path.exists() and not path.is_dir() for path in (folder, *folder.parents)):
        raise InputError(f"{folder} cannot be a folder: a file is in the way. Choose another --out.")
    clashes = [name for name in _OUR_NAMES if (folder / name).exists()]
    if clashes and not home_of(folder).is_settled():
        raise InputError(
            f"{folder} holds no study, and its {clashes[0]} would be overwritten. Choose another --out."
        )


def _kept_in(folder: Path, spec: StudySpec, staging: Path | None) -> StudySpec:
    """Copies data that came from memory into the study, so that `fairfront resume` can read it."""
    if staging is None:
        return spec

    def kept(path: str) -> str:
        copy = folder / _SNAPSHOT / Path(path).name
        write_atomically(copy, Path(path).read_bytes())
        return str(copy)

    return replace(spec, **map_paths({"data": spec.data}, kept))

"""The `export` command: chooses a model, makes sure that it has been audited, and writes it out."""

import os
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, NamedTuple

from fairfront.core import confirmation, proxies
from fairfront.core.reference_models import TREE_FOLDS
from fairfront.core.results import Results, Trial
from fairfront.core.tasks import Outcome, Task
from fairfront.execution.recovery import Recovery, Unrecoverable
from fairfront.exporting import onnx_writer, selection, writer
from fairfront.remote.client import RemoteStudy
from fairfront.reporting.json_output import point_json
from fairfront.reporting.terminal.export import export_warnings
from fairfront.reporting.terminal.progress import Progress
from fairfront.search.schedule import Schedule
from fairfront.store.artifacts import model_file, trees_file
from fairfront.store.record import StudyRecord
from fairfront.system.files import Folder
from fairfront.system.terminal import printable
from fairfront_train.errors import InputError, suggest

_WRITERS = {"folder": writer, "onnx": onnx_writer}


def export(
    folder: Folder,
    *,
    out: Folder,
    trial: int | None = None,
    where: str | None = None,
    address: str | None = None,
    study_id: str | None = None,
    format: Literal["folder", "onnx"] = "folder",
    trust_code: bool = False,
) -> dict[str, Any]:
    """Write one model of a study, by default the recommended one, with its preprocessing and a model card.

    A model that has met only the quick suite of attackers is given the full audit first. With `repeats`,
    the setting is chosen by its means, and the model is its first seed that meets the constraints on dev.

    Parameters
    ----------
    folder : path or Study
        The study's folder. With `address`, it is the study's name or its study.yaml.
    out : path
        The folder to write, or the ONNX file. An earlier export there is replaced.
    trial : int, optional
        The number of the trial to export. It cannot be given together with `where`.
    where : str, optional
        Constraints such as `"leakage<=0.55, gap<=0.05"`. The most accurate model that meets them on dev rows
        is exported.
    address : str, optional
        The URL of the cluster that the study was submitted to, such as `http://HEAD:8265`.
    study_id : str, optional
        The id that the study must have. The report's command gives it, since folders get renamed and reused.
    format : {"folder", "onnx"}, default "folder"
        A folder for `load_model` and MLflow, or one file for onnxruntime, with the preprocessing in it.
    trust_code : bool, default False
        Whether an export as ONNX may run the study's own `module`, which it must do to trace it.

    Returns
    -------
    dict
        The exported trial, with the keys of a point of `front`. The scores are that one model's own.

    Warns
    -----
    UserWarning
        If one of several protected columns alone breaks a constraint on leakage, if the model is reweighted
        and not calibrated, or if one of its checks failed.

    Raises
    ------
    InputError
        If no model meets the constraints. The message names the nearest. Also if the study has another id,
        or if ONNX cannot hold the model, as with text.

    Examples
    --------
    >>> point = fairfront.export("hiring", where="leakage<=0.55", out="model")
    >>> point["test"]["leakage"]
    """
    results, chosen, _ = export_trial(
        folder,
        out=out,
        trial=trial,
        where=where,
        address=address,
        study_id=study_id,
        format=format,
        trust_code=trust_code,
    )
    for warning in export_warnings(results, chosen, where):
        warnings.warn(printable(warning), stacklevel=2)
    return point_json(chosen, results)


class Exported(NamedTuple):
    results: Results
    trial: Trial
    replaced: str | None
    """In words, the model that was there before."""


def export_trial(
    folder: Folder,
    *,
    out: Folder,
    trial: int | None,
    where: str | None,
    address: str | None,
    study_id: str | None,
    format: str,
    trust_code: bool,
) -> Exported:
    if trial is not None and where is not None:
        raise InputError("Give --trial or --where, not both.")
    if format not in _WRITERS:
        raise InputError(f"There is no format {format!r}. {suggest(str(format), _WRITERS)}")
    output = _WRITERS[format]
    output.check_destination(Path(out))
    files: Mapping[str, str | bytes | Path]
    if address is None:
        record = StudyRecord.open(Path(folder))
        _check_study(folder, record.results(), study_id)
        if output is onnx_writer:
            onnx_writer.check_inputs(record.metadata.preprocessor)
        results, chosen, files = _choose_files(record, trial, where)
    else:
        results, number, files = RemoteStudy.find(folder, address).export(trial, where)
        _check_study(folder, results, study_id)
        chosen = results.trials[number]
    replaced = output.model_in(Path(out))
    if output is onnx_writer:
        onnx_writer.write_files(files, Path(out), trust_code=trust_code)
    else:
        writer.write_files(files, Path(out))
    return Exported(results, chosen, replaced)


def _check_study(folder: Folder, results: Results, study_id: str | None) -> None:
    if study_id is not None and study_id != results.id:
        raise InputError(
            f"{os.fspath(folder)} holds the study {results.name!r} with id {results.id}, and not the study "
            f"with id {study_id!r}. Nothing was exported. If that study has moved, give its new folder."
        )


def export_from(
    record: StudyRecord, *, out: Path, trial: int | None, where: str | None
) -> tuple[Results, Trial]:
    results, chosen, files = _choose_files(record, trial, where)
    writer.write_files(files, out)
    return results, chosen


def _choose_files(
    record: StudyRecord, number: int | None, where: str | None
) -> tuple[Results, Trial, Mapping[str, str | bytes | Path]]:
    recovery = Recovery(record, Progress().warn)
    results, chosen = _choose_audited(record, recovery, number, where)
    recovery.trees(
        needed=[trees_file(fold.number) for fold in TREE_FOLDS if results.estimates_attribute(chosen)]
    )
    recovery.model(chosen.number, needed=[model_file(chosen.number)])
    return results, chosen, writer.model_files(record, results, chosen)


def _choose_audited(
    record: StudyRecord, recovery: Recovery, number: int | None, where: str | None
) -> tuple[Results, Trial]:
    """A model off the front has met only the quick suite, and the full one may rule it out."""
    results, done, worker = record.results(), record.checks(), None
    constraints = results.parse_constraints(where)
    while True:
        if number is not None:
            chosen = selection.by_number(results, number)
        else:
            chosen = (
                selection.most_accurate(results, constraints)
                if constraints
                else selection.recommended(results)
            )
        # A choice that rests on a setting's mean needs the audit of all its seeds.
        seeds = [chosen] if number is not None else results.seeds_of(results.point_of(chosen.number))
        checks = [Task("audit", seed.number) for seed in seeds]
        checks += proxies.task_for(results, [chosen]) if results.spec.get("reference_models") else []
        if (check := next((task for task in checks if task.key not in done), None)) is None:
            return results, chosen
        whose, lacking = (check.number, "full audit") if check.kind == "audit" else (chosen.number, check)
        lack = f"Trial {whose} has no {lacking}"
        if worker is None:
            from fairfront.execution.worker import Worker

            try:
                worker = Worker(recovery.dataset, record.storage, "cpu")
            except InputError as error:
                Progress().warn(f"{lack}, and cannot get one now. {error}")
                return results, chosen
        Progress().say(f"{lack} yet. Running it now.")
        try:
            recovery.inputs_of(check := Schedule(record).filled_in(check))
            done[check.key] = worker.perform(check)
        except Unrecoverable as error:
            done[check.key] = Outcome(failure=str(error))
        results = confirmation.applied(results, done)

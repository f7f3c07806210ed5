"""Starts and resumes reproductions."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

from fairfront.execution.runner import check_changes
from fairfront.reporting.terminal.progress import Progress
from fairfront.reproduction import elazar2018, han2021
from fairfront.reproduction.budgets import PAPER_ROWS, SKEW, budget_note
from fairfront.reproduction.experiments import Laboratory, check_same_study
from fairfront.reproduction.findings import SUMMARY, Findings
from fairfront.reproduction.manifest import BudgetName, Manifest
from fairfront.spec.data import load_study_data
from fairfront.spec.schema import StudySpec, build_spec, is_spec_file
from fairfront.store import definition
from fairfront.store.backends import backend_of
from fairfront.store.record import StudyRecord
from fairfront.system.outputs import check_study_folder
from fairfront_train.datasets.corpora.layouts import recognise
from fairfront_train.datasets.spec import LSTM
from fairfront_train.datasets.text.model_files import find_model
from fairfront_train.errors import InputError, suggest

SEEDS = 3
MOST_SEEDS = 100
_PAPERS = {"han2021": han2021.run, "elazar2018": elazar2018.run}
_SET_BY_THE_PAPER: dict[str, Any] = {
    "space": {"baselines": {}},
    "trials": 1,
    "repeats": 1,
    "objectives": ["accuracy", "gap", "leakage"],
    "constraints": [],
    "confirm_seeds": 0,
    "audit": "baselines",
    "prune": False,
    "reference_models": False,
}
_OUTPUTS = ("table.csv", "table.md", "table.tex", SUMMARY, "tables", "figures")


def start(
    paper: str,
    data: Any,
    keys: Mapping[str, Any],
    *,
    seeds: int | None,
    budget: str | None,
    quiet: bool = False,
) -> Findings:
    _check_request(paper, keys, seeds, budget)
    spec = _given_spec(data, keys)
    folder = Path(str(spec.out))
    record = StudyRecord.find(backend_of(folder))
    earlier = _earlier_manifest(folder, record, paper)
    check_study_folder(folder, [spec.data, spec.table])
    own: dict[str, Any] = {}
    if paper == "elazar2018":
        spec, own = _for_elazar(spec, _given_spec(data, {**keys, "encoder": LSTM} if spec.text else keys))
    else:
        spec = _for_han(spec, skew_is_given=keys.get("skew") is not None or is_spec_file(data))
    given: dict[str, Any] = {
        key: value for key, value in (own | {"budget": budget, "seeds": seeds}).items() if value is not None
    }
    if record and earlier:
        manifest = replace(earlier, **given)
        _check_same_manifest(folder, earlier, manifest)
        _adopt(record, spec, quiet)
    else:
        manifest = Manifest(**_defaults(paper, spec, quiet) | given)
    manifest.save(folder)
    return _finish(Laboratory(spec, manifest, quiet))


def resume(folder: Path, keys: Mapping[str, Any], *, retry_failed: bool, quiet: bool) -> Findings:
    """`keys` change where the studies run or find their data, and None clears one."""
    manifest, record = Manifest.find(folder), StudyRecord.open(folder)
    assert manifest is not None
    _check_request(manifest.paper, keys, None, None)
    stored = definition.stored_spec(record)
    check_changes(record, keys)
    spec = build_spec(None, stored | dict(keys) | _SET_BY_THE_PAPER | {"out": record.folder})
    _adopt(record, spec, quiet)
    return _finish(Laboratory(spec, manifest, quiet, retry_failed))


def _finish(lab: Laboratory) -> Findings:
    progress = Progress(quiet=lab.quiet)
    progress.say(
        f"Reproducing {lab.manifest.paper} with --seeds {lab.manifest.seeds}. {budget_note(lab.manifest)}"
    )
    findings = _PAPERS[lab.manifest.paper](lab)
    findings.write(lab.folder, reads=[lab.spec.data, lab.spec.table])
    progress.say(f"The tables and figures are in {lab.folder}. Start with {SUMMARY}.")
    return findings


def _check_request(paper: str, keys: Mapping[str, Any], seeds: object, budget: str | None) -> None:
    if paper not in _PAPERS:
        raise InputError(f"There is no paper {paper!r}. {suggest(str(paper), _PAPERS)}")
    if budget is not None and budget not in get_args(BudgetName):
        raise InputError(f"There is no budget {budget!r}. {suggest(str(budget), get_args(BudgetName))}")
    if seeds is not None and not (type(seeds) is int and 1 <= seeds <= MOST_SEEDS):
        raise InputError(f"--seeds must be a whole number from 1 to {MOST_SEEDS}, not {seeds!r}.")
    for key in _SET_BY_THE_PAPER:
        if keys.get(key) is not None:
            raise InputError(
                f"A reproduction sets `{key}` itself. For more runs, repeat `fairfront reproduce` with a "
                f"higher --seeds; for a search of your own, use `fairfront run --space {paper}`."
            )


def _given_spec(data: Any, keys: Mapping[str, Any]) -> StudySpec:
    if isinstance(data, str | os.PathLike):
        spec = build_spec(os.fspath(data), {**keys, **_SET_BY_THE_PAPER})
    elif isinstance(data, Mapping) and all(isinstance(path, str | os.PathLike) for path in data.values()):
        spec = build_spec(None, {**keys, **_SET_BY_THE_PAPER, "data": data})
    else:
        raise InputError("A reproduction runs several studies on one file. Save the data, and give its path.")
    if spec.sampler == "grid":
        raise InputError("A reproduction runs the paper's own settings, so it cannot be a grid.")
    if spec.out is None:
        raise InputError("Name a folder for the reproduction with --out DIR.")
    return replace(spec, name=spec.name or Path(spec.out).name)


def _earlier_manifest(folder: Path, record: StudyRecord | None, paper: str) -> Manifest | None:
    if any(path.exists() and not path.is_dir() for path in (folder, *folder.parents)):
        raise InputError(f"{folder} cannot be a folder: a file is in the way. Choose another --out.")
    manifest = Manifest.find(folder)
    if record and manifest is None:
        raise InputError(f"{folder} holds a study that is no reproduction. Choose another --out.")
    if record and manifest and manifest.paper != paper:
        raise InputError(f"{folder} holds a reproduction of {manifest.paper}. Choose another --out.")
    if record is None and (clashes := [name for name in _OUTPUTS if (folder / name).exists()]):
        raise InputError(f"{folder / clashes[0]} would be overwritten. Choose another --out.")
    return manifest if record else None


def _for_han(spec: StudySpec, *, skew_is_given: bool) -> StudySpec:
    if spec.text and (spec.fine_tune or not spec.is_pretrained):
        raise InputError(
            "Han et al. train on the vectors of a fixed encoder. Name a Hugging Face model, such as "
            "--encoder sentence-transformers/all-MiniLM-L6-v2, and leave `fine_tune` off. To train an "
            "encoder with their methods, use `fairfront run --space han2021`."
        )
    # The corpora of tweets are balanced by default, as in the other paper.
    return replace(spec, skew=SKEW) if recognise(spec.data) and not skew_is_given else spec


def _for_elazar(spec: StudySpec, as_lstm: StudySpec) -> tuple[StudySpec, dict[str, Any]]:
    """The balanced LSTM study's spec, and what the user's keys say about the other studies."""
    if len(spec.text_columns) != 1:
        raise InputError("Elazar and Goldberg train an LSTM on one text. Name its column with --text COL.")
    if spec.fine_tune:
        raise InputError("Elazar and Goldberg's pretrained encoder is frozen. Leave `fine_tune` off.")
    if len(spec.protected_columns) > 1:
        raise InputError("Elazar and Goldberg protect one attribute at a time. Give one --protected column.")
    pretrained = spec.encoder if spec.is_pretrained else None
    if pretrained:
        # An unknown name is refused now, not after the other studies.
        find_model(pretrained)
    skewed = elazar2018.skewed_keys(None if spec.skew in (None, elazar2018.BALANCED) else float(spec.skew))
    spec = replace(as_lstm, prompt=None, skew=elazar2018.BALANCED, balanced_attacker=False)
    sizes = [len(load_study_data(replace(spec, **keys)).dataset.train) for keys in ({}, skewed)]
    # Equal sizes leave the skew as the protocols' one difference. The paper's corpus keeps the paper's sizes.
    if not recognise(spec.data):
        spec = replace(spec, train_rows=min(sizes))
    return spec, {"pretrained": pretrained, "skew": skewed["skew"]}


def _defaults(paper: str, spec: StudySpec, quiet: bool) -> dict[str, Any]:
    """Of a new reproduction's manifest. Data that the paper's tables do not fit is refused."""
    dataset = load_study_data(spec, quiet=quiet).dataset
    if paper == "han2021" and (classes := len(dataset.schema.classes)) != 2:
        raise InputError(
            f"The TPR and TNR gaps need two classes, and {spec.label!r} has {classes}. Join classes with "
            "`merge`, or use `fairfront run --space han2021`."
        )
    budget = "paper" if len(dataset.train) >= PAPER_ROWS else "small"
    return {"paper": paper, "budget": budget, "seeds": SEEDS}


def _check_same_manifest(folder: Path, earlier: Manifest, manifest: Manifest) -> None:
    for flag, was, now in (
        ("--budget", earlier.budget, manifest.budget),
        ("--skew", earlier.skew, manifest.skew),
        ("--encoder", earlier.pretrained or manifest.pretrained, manifest.pretrained),
    ):
        if was != now:
            raise InputError(
                f"The reproduction in {folder} began with {flag} {was}, not {now}. Undo the change, or "
                "choose another --out."
            )


def _adopt(record: StudyRecord, spec: StudySpec, quiet: bool) -> None:
    """Checks and stores the spec here, since a finished main study is not run again."""
    check_same_study(record, spec)
    definition.load_same_data(record, spec, quiet=quiet)
    with record.backend.lock():
        stored = record.metadata.spec
        definition.update_spec(record, replace(spec, space=stored["space"], trials=stored["trials"]))

"""Trains named settings under several seeds as an ordinary study, and caches what is measured afterwards."""

import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from fairfront.core.results import Trial
from fairfront.errors import StudyError
from fairfront.execution.recovery import Recovery
from fairfront.execution.runner import run_spec
from fairfront.reporting.terminal.progress import Progress
from fairfront.reproduction.manifest import Manifest
from fairfront.spec.schema import StudySpec
from fairfront.store import definition
from fairfront.store.artifacts import model_file
from fairfront.store.backends import backend_of
from fairfront.store.record import StudyRecord
from fairfront.system.commands import resume_command
from fairfront.system.files import write_atomically
from fairfront_spaces.space import Params
from fairfront_train.datasets.dataset import Dataset
from fairfront_train.errors import InputError
from fairfront_train.models.network import Network
from fairfront_train.models.storage import load_network
from fairfront_train.trial import default_device

Found = TypeVar("Found")
_ANALYSES = "analyses"


def over_seeds(methods: Mapping[str, Params], seeds: int) -> dict[str, Params]:
    """A named baseline for each method and seed. A trial's seed follows from its number."""
    return {_run_name(name, seed): params for seed in range(seeds) for name, params in methods.items()}


def _run_name(method: str, seed: int) -> str:
    # The first keeps the bare name, since the report looks for the baseline `no adversary`.
    return f"{method}, seed {seed + 1}" if seed else method


class Experiment:
    """A finished study of named baselines."""

    def __init__(self, spec: StudySpec, seeds: int, progress: Progress) -> None:
        self.spec = spec
        self._seeds, self._progress = seeds, progress
        self._record = StudyRecord.open(str(spec.out))
        self.results = self._record.results()
        self._by_name = {trial.baseline: trial for trial in self.results.trials}
        self.device = "cpu" if spec.gpus_per_trial == 0 else default_device()

    @cached_property
    def dataset(self) -> Dataset:
        return definition.load_same_data(self._record, self.spec).dataset

    @property
    def rows(self) -> dict[str, int]:
        return self.results.data["splits"]

    @property
    def failures(self) -> list[str]:
        """The names of the runs that have no scores."""
        return [str(trial.baseline) for trial in self.results.trials if not self._is_scored(trial)]

    def runs(self, method: str, seeds: int | None = None) -> list[Trial]:
        """The method's trial under each seed, less those that failed."""
        trials = (self._by_name[_run_name(method, seed)] for seed in range(seeds or self._seeds))
        return [trial for trial in trials if self._is_scored(trial)]

    def network(self, trial: Trial) -> Network:
        Recovery(self._record, self._progress.warn).model(trial.number, needed=[model_file(trial.number)])
        return load_network(self._record.storage.load_model(trial.number), self.device)

    def seed_of(self, trial: Trial) -> int:
        return int(np.random.SeedSequence([self.spec.seed, trial.number]).generate_state(1)[0] >> 1)

    def cached(self, analysis: str, trials: Sequence[Trial], measure: Callable[[], Found]) -> Found:
        """What `measure` finds about these trials' models, as plain JSON. It is measured once."""
        models = "-".join(f"{trial.number}.{trial.attempt}" for trial in trials)
        path = self._record.folder / _ANALYSES / self.results.id / f"{analysis}-{models}.json"
        with suppress(FileNotFoundError, ValueError):
            return json.loads(path.read_bytes())
        self._progress.say(f"Measuring {analysis}: {' and '.join(str(t.baseline) for t in trials)}")
        try:
            found = measure()
        except BaseException as error:
            if not isinstance(error, Exception):
                Progress().say(f"Interrupted. To go on: {resume_command(self._record.folder)}")
            raise
        write_atomically(path, json.dumps(found).encode())
        return found

    def _is_scored(self, trial: Trial) -> bool:
        return bool(trial.test if self.spec.audit == "baselines" else trial.dev)


@dataclass(frozen=True)
class Laboratory:
    """Runs the studies of one reproduction."""

    spec: StudySpec
    """The main study's."""
    manifest: Manifest
    quiet: bool = False
    retry_failed: bool = False

    @property
    def folder(self) -> Path:
        return Path(str(self.spec.out))

    def run(self, baselines: Mapping[str, Params], part: str | None = None, **keys: Any) -> Experiment:
        """Finishes the main study, or that of a part, after adding the baselines that it lacks."""
        spec = replace(self.spec, **keys)
        if part:
            spec = replace(spec, out=str(self.folder / part), name=f"{spec.name} {part}")
        folder, progress = Path(str(spec.out)), Progress(quiet=self.quiet)
        record = StudyRecord.find(backend_of(folder))
        space = {"baselines": dict(baselines)} if record is None else _grown(record, spec, baselines)
        spec = replace(spec, space=space, trials=len(space["baselines"]))
        if record is None or self.retry_failed or record.results().state != "finished":
            progress.say(f"Running the study in {folder}: {spec.trials} trials")
            run_spec(None, asdict(spec), quiet=self.quiet, retry_failed=self.retry_failed)
        experiment = Experiment(spec, self.manifest.seeds, progress)
        if experiment.results.state != "finished":
            raise StudyError(
                f"The study in {folder} reached its time limit. To go on: {resume_command(self.folder)}"
            )
        return experiment


def check_same_study(record: StudyRecord, spec: StudySpec) -> None:
    """The baselines aside, which a reproduction adds to."""
    definition.check_same_spec(record, replace(spec, space=record.metadata.spec["space"]))


def _grown(record: StudyRecord, spec: StudySpec, baselines: Mapping[str, Params]) -> dict[str, Any]:
    """The study's space, with the new baselines stored after its own, whose trial numbers so stay."""
    check_same_study(record, spec)
    with record.backend.lock():
        metadata = record.metadata
        known = metadata.space["baselines"]
        if len(record.trial_records()) > len(known) or any(
            known.get(n, p) != p for n, p in baselines.items()
        ):
            raise InputError(
                f"The study in {record.folder} holds other trials than this fairfront would run for the "
                "paper. Start again with another --out."
            )
        space = {"baselines": known | dict(baselines)}
        if space != metadata.space:
            keys = metadata.spec | {"space": space, "trials": len(space["baselines"])}
            record.set_metadata(replace(metadata, space=space, spec=keys))
    return space

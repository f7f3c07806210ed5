"""Carries out jobs, in whichever process an executor has put it."""

import logging
import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

from fairfront.core.tasks import Job, Outcome, Task
from fairfront.errors import StudyError
from fairfront.search import pruning
from fairfront.store.artifacts import ArtifactStore, Damaged
from fairfront_train import trial
from fairfront_train.audit.references import reference_lines
from fairfront_train.datasets.dataset import Dataset
from fairfront_train.models.network import Network
from fairfront_train.scores import Scores
from fairfront_train.settings import TrainSettings

_LONGEST_REASON = 1000


@dataclass(frozen=True)
class Worker:
    dataset: Dataset
    storage: ArtifactStore
    device: str
    time_limit: float | None = None

    def run(self, job: Job) -> Iterator[tuple[Task, Outcome]]:
        """Gives each task's outcome as soon as it is known, in the job's order."""
        for task in job.tasks:
            yield task, self.perform(task)

    def perform(self, task: Task) -> Outcome:
        """The task's own errors become its outcome. Only storage that fails raises, as StudyError."""
        started = time.monotonic()
        warnings: list[str] = []
        try:
            fields = self._perform(task, warnings)
        except StudyError:
            raise
        except Exception as error:
            logging.getLogger(__name__).exception("%s failed", task)
            fields = {"failure": f"{type(error).__name__}: {error}"[:_LONGEST_REASON]}
        return Outcome(**fields, seconds=time.monotonic() - started, warnings=warnings)

    def _perform(self, task: Task, warnings: list[str]) -> dict[str, Any]:
        if task.kind == "references":
            return {"scores": reference_lines(self.dataset, seed=task.seed, device=self.device)}
        if task.kind == "audit":
            network = Network.from_bytes(self.storage.load_model(task.number), self.device)
            return _json(trial.score(network, self.dataset, "full", seed=task.seed, device=self.device))
        settings = TrainSettings(**task.settings)
        reference = task.reference_trials
        rungs = trial.Rungs(
            pruning.rung_epochs(settings.epochs) if reference else (),
            lambda seen: reference is not None and pruning.should_prune(seen, reference),
        )
        network, curves = self._train(task, settings, rungs, warnings)
        if task.kind == "retrain":
            return _json(trial.score(network, self.dataset, "full", seed=task.seed, device=self.device))
        objectives = reference["objectives"] if reference else []
        seen = {
            "curves": curves,
            "intermediate_metrics": [{name: rung[name] for name in objectives} for rung in rungs.metrics],
        }
        if rungs.stopped:
            return seen | {"pruned": True}
        scores = trial.score(
            network, self.dataset.without_test(), "quick", seed=task.seed, device=self.device
        )
        self.storage.save_model(task.number, network.to_bytes())
        return _json(scores) | seen

    def _train(
        self, task: Task, settings: TrainSettings, rungs: trial.Rungs, warnings: list[str]
    ) -> tuple[Network, dict[str, list[float]]]:
        try:
            checkpoint = self.storage.load_checkpoint(task.key)
        except Damaged as error:
            warnings.append(f"{error} The training of {task} began again from its first epoch.")
            checkpoint = None
        return trial.train(
            self.dataset.without_test(),
            settings,
            seed=task.seed,
            device=self.device,
            checkpoint=checkpoint,
            save_checkpoint=lambda state: self.storage.save_checkpoint(task.key, state),
            time_limit=self.time_limit,
            rungs=rungs,
        )


def _json(scores: dict[str, Scores]) -> dict[str, Any]:
    return {"scores": {split: asdict(split_scores) for split, split_scores in scores.items()}}

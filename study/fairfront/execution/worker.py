"""Carries out jobs, in whichever process an executor has put it."""

import logging
import time
import traceback
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

from fairfront.core.tasks import Job, Outcome, Task
from fairfront.errors import StudyError
from fairfront.search import pruning
from fairfront.store.artifacts import ArtifactStore, Damaged
from fairfront.system.credentials import redact
from fairfront_train import trial
from fairfront_train.audit.references import reference_lines
from fairfront_train.datasets.dataset import Dataset
from fairfront_train.models.network import Network
from fairfront_train.peers import score_trees
from fairfront_train.scores import Scores, Suite
from fairfront_train.settings import TrainSettings
from fairfront_train.trees.crossfit import CrossFitted, fit_fold
from fairfront_train.trees.estimates import FOLDS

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
            logging.getLogger(__name__).error("%s failed:\n%s", task, redact(traceback.format_exc()))
            fields = {"failure": redact(f"{type(error).__name__}: {error}")[:_LONGEST_REASON]}
        return Outcome(**fields, seconds=time.monotonic() - started, warnings=warnings)

    def _perform(self, task: Task, warnings: list[str]) -> dict[str, Any]:
        if task.kind == "references":
            return {"scores": reference_lines(self.dataset, seed=task.seed, device=self.device)}
        if task.kind == "trees":
            trees, estimates = fit_fold(self.dataset, task.number, task.seed)
            self.storage.save_trees(task.number, trees.to_bytes(), estimates)
            return {}
        if task.kind in ("plain_trees", "fair_trees"):
            return _json(score_trees(self._inputs(True), **task.settings, seed=task.seed, device=self.device))
        if task.kind == "audit":
            network = Network.from_bytes(self.storage.load_model(task.number), self.device)
            return self._score(task, network, "full")
        settings = TrainSettings(**task.settings)
        reference = task.reference_trials
        rungs = trial.Rungs(
            pruning.rung_epochs(settings.epochs) if reference else (),
            lambda seen: reference is not None and pruning.should_prune(seen, reference),
        )
        network, curves = self._train(task, settings, rungs, warnings)
        if task.kind != "search":
            return self._score(task, network, "full")
        objectives = reference["objectives"] if reference else []
        seen = {
            "curves": curves,
            "intermediate_metrics": [{name: rung[name] for name in objectives} for rung in rungs.metrics],
        }
        if rungs.stopped:
            return seen | {"pruned": True}
        scores = self._score(task, network, "quick")
        self.storage.save_model(task.number, network.to_bytes())
        return scores | seen

    @cached_property
    def _trees(self) -> CrossFitted:
        return CrossFitted.from_folds([self.storage.load_estimates(fold) for fold in range(FOLDS)])

    def _inputs(self, from_trees: bool) -> Dataset:
        return self._trees.as_inputs(self.dataset) if from_trees else self.dataset

    def _score(self, task: Task, network: Network, suite: Suite) -> dict[str, Any]:
        dataset = self._inputs(network.architecture.encoder.reads_trees)
        dataset = dataset if suite == "full" else dataset.without_test()
        return _json(trial.score(network, dataset, suite, seed=task.seed, device=self.device))

    def _train(
        self, task: Task, settings: TrainSettings, rungs: trial.Rungs, warnings: list[str]
    ) -> tuple[Network, dict[str, list[float]]]:
        try:
            checkpoint = self.storage.load_checkpoint(task.key)
        except Damaged as error:
            warnings.append(f"{error} The training of {task} began again from its first epoch.")
            checkpoint = None
        dataset = self._inputs(settings.needs_trees and settings.table_encoder == "trees").without_test()
        if settings.needs_trees:
            dataset = replace(dataset, teacher=self._trees.out_of_fold)
        return trial.train(
            dataset,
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

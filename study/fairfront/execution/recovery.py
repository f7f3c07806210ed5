"""Computes a study's damaged or missing files again, and keeps them only if they are what they were."""

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from tempfile import TemporaryDirectory

import numpy as np

from fairfront.core.reference_models import TREE_FOLDS
from fairfront.core.tasks import Curves, Job, Outcome, Task
from fairfront.errors import StudyError
from fairfront.execution.executor import Done
from fairfront.search.schedule import Schedule
from fairfront.spec.schema import validate
from fairfront.store import definition
from fairfront.store.artifacts import ArtifactStore, Damaged, digest, estimates_file, model_file, trees_file
from fairfront.store.record import StudyRecord
from fairfront_train.datasets.dataset import Dataset
from fairfront_train.errors import InputError
from fairfront_train.settings import TrainSettings

_ESTIMATES = [estimates_file(fold.number) for fold in TREE_FOLDS]
_WAY_OUT = "Restore it from a backup, or start a new study."
_DIFFERENT = f"It comes out differently, as it can with other versions, processors or a GPU. {_WAY_OUT}"
_NO_DIGEST = f"No checksum is left to show that a new one is the same. {_WAY_OUT}"


class Unrecoverable(StudyError):
    """A file that is needed could not be computed again."""


class Recovery:
    """A file that cannot be recovered raises `Unrecoverable` if it is needed, and is a warning if not."""

    def __init__(self, record: StudyRecord, warn: Callable[[str], None]) -> None:
        self._record, self._storage, self._warn = record, record.storage, warn

    def of_front(self) -> None:
        """The other models are read only when they are needed, since there may be thousands."""
        self.trees()
        results = self._record.results()
        for point in results.front:
            self.model(results.model_of(point).number)

    def inputs_of(self, task: Task) -> None:
        is_rule = task.kind in ("plain_trees", "fair_trees")
        if is_rule or (task.settings and TrainSettings(**task.settings).needs_trees):
            self.trees(needed=_ESTIMATES)
        if task.kind in ("audit", "repair"):
            self.model(task.number, needed=self._model_files(task.number))
        if task.kind == "proxies":
            self.trees()
            for number in (task.number, *task.trials):
                self.model(number)

    def trees(self, needed: Collection[str] = ()) -> None:
        done = self._record.checks()
        for fold in TREE_FOLDS:
            if fold.key in done and done[fold.key].failure is None:
                names = [estimates_file(fold.number), trees_file(fold.number)]
                self._restore(fold, done[fold.key], names, needed)

    def model(self, number: int, needed: Collection[str] = ()) -> None:
        outcome = self._record.trial_records()[number].outcome
        assert outcome is not None
        self._restore(Task("search", number), outcome, self._model_files(number), needed)

    @cached_property
    def dataset(self) -> Dataset:
        return definition.load_same_data(self._record, validate(definition.stored_spec(self._record))).dataset

    def _model_files(self, number: int) -> list[str]:
        folds = self._record.metadata.spec.get("folds") or 0
        return [model_file(number, fold) for fold in (None, *range(folds))]

    def _restore(self, task: Task, outcome: Outcome, names: Sequence[str], needed: Collection[str]) -> None:
        """`task` wrote the named files. Where a release recorded no digests, the files give them."""
        sure, damaged = dict(outcome.digests), dict[str, Damaged]()
        for name in names:
            try:
                sure[name] = digest(self._storage.load(name, sure.get(name)))
            except Damaged as error:
                damaged[name] = error
        if not damaged:
            return
        what = " ".join(map(str, damaged.values()))
        # Trees are the same if their estimates are, however a later LightGBM words them.
        witnesses = [name for name in names if name in sure][: 1 if task.kind == "trees" else None]
        expected = {name: {sure[name]} for name in witnesses}
        expected = expected or {name: error.clues for name, error in damaged.items() if error.clues}
        try:
            if not expected:
                raise Unrecoverable(_NO_DIGEST)
            self._warn(f"{what} Computing {task} again.")
            made = self._compute(task, outcome.curves, names)
            if any(digest(made[name]) not in digests for name, digests in expected.items()):
                raise Unrecoverable(_DIFFERENT)
            for name in damaged:
                self._storage.save(name, made[name])
        except (InputError, StudyError) as error:
            reason = f"{what} It cannot be recovered. {error}"
            if damaged.keys() & set(needed):
                raise Unrecoverable(reason) from None
            self._warn(reason)

    def _compute(self, task: Task, curves: Curves, names: Sequence[str]) -> dict[str, bytes]:
        # Imported here so that a driver with nothing to recover loads no torch.
        from fairfront.execution.worker import Worker, limited_threads

        # An audit has its trial's settings and seed.
        like = task if task.kind == "trees" else Task("audit", task.number)
        task = replace(Schedule(self._record).filled_in(like), kind=task.kind, quick_audit=False)
        self.inputs_of(task)
        with TemporaryDirectory() as folder, limited_threads(self._record.metadata.spec["cpus_per_trial"]):
            scratch = ArtifactStore.at(folder)
            for name in _ESTIMATES if task.trains else ():
                with suppress(Damaged):
                    scratch.save(name, self._storage.load(name))
            for event in Worker(self.dataset, scratch, "cpu").run(Job([task])):
                if isinstance(event, Done):
                    if event.outcome.failure is not None:
                        raise Unrecoverable(event.outcome.failure)
                # A long training that has already gone another way is not worth ending.
                elif not _follows(event.curves.get(task.key, {}), curves):
                    raise Unrecoverable(_DIFFERENT)
            return {name: scratch.load(name) for name in names}


def _follows(so_far: Curves, recorded: Curves) -> bool:
    return all(
        np.array_equal(values, recorded[name][: len(values)], equal_nan=True)
        for name, values in so_far.items()
        if name in recorded
    )

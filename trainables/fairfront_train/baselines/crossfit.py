"""Cross-fitting: a train row's estimates come from the one fold that never saw it or its person."""

import io
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fairfront_train.audit.sampling import stratified_group_folds, stream
from fairfront_train.baselines.boosting import Trees, mean_estimates
from fairfront_train.datasets.dataset import Dataset, Split
from fairfront_train.datasets.estimates import FOLDS
from fairfront_train.targets import target_of

_SPLITS = ("train", "dev", "test", "attack")
_OF_A_FOLD = ("held_out", "train", "dev", "test")
_Arrays = dict[str, NDArray[Any]]


def fit_fold(dataset: Dataset, fold: int, seed: int) -> tuple[Trees, bytes]:
    """One fold's trees, and their estimates for every split. All folds must be given the same seed.

    Each of the dataset's own `folds` gets trees of its own, of which only the estimates are kept.
    """
    trees, arrays = _fitted(dataset, fold, seed)
    for number, own in enumerate(dataset.folds):
        arrays |= {f"{number}/{name}": values for name, values in _fitted(own, fold, seed)[1].items()}
    buffer = io.BytesIO()
    np.savez(buffer, allow_pickle=False, **arrays)
    return trees, buffer.getvalue()


def _fitted(dataset: Dataset, fold: int, seed: int) -> tuple[Trees, _Arrays]:
    assert dataset.table is not None
    train, schema = dataset.train, dataset.schema
    persons = np.arange(len(train)) if train.persons is None else train.persons
    strata = (train.groups + 1) * len(schema.classes) + train.labels
    held_out = stratified_group_folds(strata, persons, FOLDS, stream(seed, "trees")) == fold
    target = target_of(schema)
    cells, targets = (target.outputs(schema), len(schema.groups)), target.targets(train)
    trees = Trees.fit(
        train.features,
        train.labels,
        train.groups,
        held_out,
        table=dataset.table,
        cells=cells,
        seed=seed + fold,
        weights=train.weights,
        numbers=(schema.response, targets) if schema.response and targets is not None else None,
    )
    splits = {name: split for name in _SPLITS if (split := getattr(dataset, name)) is not None}
    estimates = {name: trees.estimate(split.features) for name, split in splits.items()}
    return trees, {"held_out": held_out, **estimates}


@dataclass(frozen=True)
class CrossFitted:
    out_of_fold: NDArray[np.float32]
    """For the train rows."""
    shipped: dict[str, NDArray[np.float32]]
    """For each split, what an exported model computes: the mean of the folds."""
    of_folds: tuple[Self, ...] = ()
    """The same for each of `Dataset.folds`."""

    @classmethod
    def from_folds(cls, stored: list[bytes]) -> Self:
        folds = [dict(np.load(io.BytesIO(data), allow_pickle=False)) for data in stored]
        inner = [
            cls._of([{name: fold[f"{number}/{name}"] for name in _OF_A_FOLD} for fold in folds])
            for number in range(sum(name.endswith("/held_out") for name in folds[0]))
        ]
        return replace(cls._of(folds), of_folds=tuple(inner))

    @classmethod
    def _of(cls, folds: list[_Arrays]) -> Self:
        out_of_fold = np.empty_like(folds[0]["train"])
        for fold in folds:
            out_of_fold[fold["held_out"]] = fold["train"][fold["held_out"]]
        names = [name for name in _SPLITS if name in folds[0]]
        return cls(out_of_fold, {name: mean_estimates([fold[name] for fold in folds]) for name in names})

    def as_inputs(self, dataset: Dataset) -> Dataset:
        """The dataset with the estimates in place of its columns.

        Attackers are fitted on what the shipped model gives for their rows. Out-of-fold values differ between
        equal rows, and would hide from an attacker that it can look a row up.
        """

        def shipped(name: str) -> Split:
            return replace(getattr(dataset, name), features=self.shipped[name])

        return replace(
            dataset,
            train=replace(dataset.train, features=self.out_of_fold),
            dev=shipped("dev"),
            test=None if dataset.test is None else shipped("test"),
            attack=shipped("train" if dataset.attack is None else "attack"),
            spare=None,
            table=None,
            folds=tuple(own.as_inputs(fold) for own, fold in zip(self.of_folds, dataset.folds, strict=True)),
        )

    def as_teacher(self, dataset: Dataset) -> Dataset:
        folds = tuple(own.as_teacher(fold) for own, fold in zip(self.of_folds, dataset.folds, strict=True))
        return replace(dataset, teacher=self.out_of_fold, folds=folds)

"""The same model attacked from other rows. Each variant is a dataset, on which any attacker can run."""

from dataclasses import fields, replace

import numpy as np
from numpy.typing import NDArray

from fairfront_train.datasets.dataset import UNKNOWN, Dataset, Split
from fairfront_train.datasets.splitting.splits import TEST, stratified_group_split

_HELD_OUT_OF_TRAIN = 0.1
_DEV_KEPT_FOR_EPOCHS = 0.25


def attacked_splits(dataset: Dataset) -> tuple[Split, Split, Split]:
    """The rows of known group that an attacker is fitted on, stopped on and scored on."""
    assert dataset.test is not None
    fitted, dev, test = (
        _subset(split, split.groups != UNKNOWN)
        for split in (dataset.attack or dataset.train, dataset.dev, dataset.test)
    )
    return fitted, dev, test


def within_train(dataset: Dataset, seed: int) -> Dataset:
    """Attackers are fitted on nine tenths of train and scored on the rest, which the encoder trained on."""
    fitted, held = _divided(dataset.train, _HELD_OUT_OF_TRAIN, seed)
    return replace(dataset, attack=fitted, test=held)


def unseen_and_seen(dataset: Dataset, seed: int) -> tuple[Dataset, Dataset]:
    """Attackers are fitted on rows that the encoder never trained on; and on as many that it did."""
    dev, unseen = dataset.dev, dataset.spare
    if unseen is None or len(unseen) < (1 - _DEV_KEPT_FOR_EPOCHS) * len(dev):
        unseen, dev = _divided(dev, _DEV_KEPT_FOR_EPOCHS, seed)
    count = min(len(unseen), len(dataset.train))
    unseen, seen = (_sample(split, count, seed) for split in (unseen, dataset.train))
    return replace(dataset, attack=unseen, dev=dev), replace(dataset, attack=seen, dev=dev)


def _sample(split: Split, count: int, seed: int) -> Split:
    return split if count >= len(split) else _divided(split, count / len(split), seed)[1]


def _divided(split: Split, share: float, seed: int) -> tuple[Split, Split]:
    """The second part has this share of each label × group cell. A person stays on one side."""
    cells = (split.groups + 1) * (split.labels.max() + 1) + split.labels
    second = stratified_group_split(cells, split.persons, {TEST: share}, seed) == TEST
    return _subset(split, ~second), _subset(split, second)


def _subset(split: Split, kept: NDArray[np.bool_]) -> Split:
    if kept.all():
        return split
    columns = {field.name: getattr(split, field.name) for field in fields(split)}
    return replace(split, **{name: column[kept] for name, column in columns.items() if column is not None})

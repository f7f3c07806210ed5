"""The weight of each row, and the batches of an epoch."""

import math
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from fairfront_train.datasets.dataset import UNKNOWN, Dataset, Split, Tokens
from fairfront_train.methods.base import Context
from fairfront_train.nn.tensors import resident, shared_tensor
from fairfront_train.settings import Reweighting, TrainSettings
from fairfront_train.settings.packing import ALIGNMENT, least_batch_rows

_FEWEST_TEXTS = 32
FULL_SHARE = 0.05
"""A smaller group has so few rows in a batch that, at its full weight, their luck would steer training."""


class Supervision(NamedTuple):
    """A `Batch` without its features, on the host."""

    labels: NDArray[np.int64]
    groups: NDArray[np.int64]
    task_weights: NDArray[np.float32]
    adversary_weights: NDArray[np.float32]


class Batch(NamedTuple):
    """In a pack, each column has a first axis of members."""

    features: Tensor
    labels: Tensor
    groups: Tensor
    """An unknown group reads 0 here, and has no adversary weight."""
    task_weights: Tensor
    adversary_weights: Tensor

    def groups_or_unknown(self) -> Tensor:
        """The groups with UNKNOWN put back, as penalties and erasers get them."""
        return self.groups.masked_fill(self.adversary_weights == 0, UNKNOWN)


def load_rows(split: Split, reweight: Reweighting, device: torch.device) -> Batch:
    columns = (shared_tensor(column, device) for column in supervision_of(split, reweight))
    return Batch(resident(split.features, device), *columns)


def eraser_rows(
    dataset: Dataset, settings: TrainSettings, device: torch.device
) -> tuple[Tensor, Tensor, Context]:
    """What an eraser is given beside the train rows' h."""
    train, schema = dataset.train, dataset.schema
    labels, groups, _, weights = (
        shared_tensor(own, device) for own in supervision_of(train, settings.reweight)
    )
    persons = None if train.persons is None else shared_tensor(train.persons, device)
    context = Context(
        weights, len(schema.classes), len(schema.groups), settings.adversary_sees_label, persons=persons
    )
    return labels, groups.masked_fill(weights == 0, UNKNOWN), context


def supervision_of(
    split: Split,
    reweight: Reweighting,
    labels: NDArray[np.int64] | None = None,
    groups: NDArray[np.int64] | None = None,
) -> Supervision:
    """For the split's own labels and groups, or for others that stand in for them."""
    labels, groups = split.labels if labels is None else labels, split.groups if groups is None else groups
    task = task_weights(labels, groups, reweight, split.weights)
    adversary = adversary_weights(groups, task, FULL_SHARE)
    return Supervision(labels, groups.clip(0), task.astype(np.float32), adversary.astype(np.float32))


def task_weights(
    labels: NDArray[np.int64],
    groups: NDArray[np.int64],
    reweight: Reweighting,
    sample_weights: NDArray[np.float64] | None = None,
) -> np.ndarray:
    """Weights with a mean of 1. A row of unknown group weighs what an average row of its label does."""
    given = np.ones(len(labels)) if sample_weights is None else sample_weights.astype(np.float64)
    if reweight == "none":
        return given
    weights, known = given.copy(), (groups != UNKNOWN) & (given > 0)
    if known.any() and reweight != "classes":
        cell, shape = (labels[known], groups[known]), (labels.max() + 1, groups.max() + 1)
        counts = np.bincount(np.ravel_multi_index(cell, shape), given[known], math.prod(shape)).reshape(shape)
        # Each label's weight is shared among its groups as the groups share all rows, or equally.
        shares = (counts > 0) * (counts.sum(0) if reweight == "independence" else 1.0)
        weights[known] *= shares[cell] / shares.sum(1)[cell[0]] * counts.sum(1)[cell[0]] / counts[cell]
    if reweight in ("classes", "balance"):
        weights /= np.bincount(labels, given).clip(1e-300)[labels]
    return weights / weights.mean()


def adversary_weights(groups: NDArray[np.int64], task: np.ndarray, full_share: float = 0.0) -> np.ndarray:
    """The task's weights, scaled so that all groups count equally, as they do in leakage.

    A group with less than `full_share` of the rows counts for that much less.
    """
    known = (groups != UNKNOWN) & (task > 0)
    totals, sizes = np.bincount(groups[known], task[known]), np.bincount(groups[known])
    counts = np.minimum(sizes, max(full_share * known.sum(), 1))
    weights = np.zeros(len(groups))
    weights[known] = (
        task[known] * (counts / totals.clip(1e-300))[groups[known]] * len(groups) / max(counts.sum(), 1)
    )
    return weights


def resample(weights: NDArray[np.float32], generator: torch.Generator) -> NDArray[np.int64]:
    """Systematic resampling: as many rows again, each as often as its weight says, rounded up or down."""
    ends = weights.cumsum(dtype=np.float64)
    offset = torch.rand((), generator=generator).item()
    return np.searchsorted(ends, (np.arange(len(ends)) + offset) * (ends[-1] / len(ends)), side="right")


class BatchSampler:
    """Shuffled batches of near-equal size, so that the last is not too small to normalise.

    If `aligned`, rows of no weight fill each batch up to one size that suits a pack.
    """

    def __init__(
        self, count: int, settings: TrainSettings, text: Tokens | None = None, *, aligned: bool = False
    ) -> None:
        size = settings.batch_size
        if text is not None:
            # A text encoder is costly and overfits quickly, so it gets smaller batches, not more passes.
            size = min(size, max(count // settings.min_epoch_steps, _FEWEST_TEXTS))
        size = max(size, least_batch_rows(settings))
        batches = max(min(math.ceil(count / size), count // 2), 1)
        passes = math.ceil(settings.min_epoch_steps / batches)
        if text is not None and text.pretrained is not None:
            passes = 1
        self.steps, self._count, self._passes = passes * batches, count, passes
        sizes = np.array([count // batches + (batch < count % batches) for batch in range(batches)])
        filled = np.full(batches, -(-sizes[0] // ALIGNMENT) * ALIGNMENT) if aligned else sizes
        self._sizes = filled.tolist() * passes
        # Where each row of a pass stands in the shuffled order. The rows after a batch fill it up.
        place = np.arange(filled.sum()) - np.repeat(filled.cumsum() - filled, filled)
        self._places = (np.repeat(sizes.cumsum() - sizes, filled) + place) % count
        shares = (place < np.repeat(sizes, filled)) * np.repeat(filled / sizes, filled)
        self._shares = np.tile(shares.astype(np.float32), passes)

    def batches(
        self,
        generators: Sequence[torch.Generator],
        supervision: Sequence[Supervision],
        device: torch.device,
        resampled: Sequence[bool] = (),
    ) -> Iterator[Batch]:
        """One epoch for each member. In place of features, a batch holds its rows' positions.

        The generators are on the CPU, so that the order is the same on every device.
        """
        members = []
        for generator, (labels, groups, task, adversary), draws in zip_longest(
            generators, supervision, resampled
        ):
            orders = [torch.randperm(self._count, generator=generator).numpy() for _ in range(self._passes)]
            if draws:
                orders = [resample(task, generator)[order] for order in orders]
                # The draw has done the weights' work. What is left makes the groups count equally.
                task, adversary = np.ones_like(task), adversary / np.where(task > 0, task, 1)
            rows = np.concatenate([order[self._places] for order in orders])
            members.append(
                (rows, labels[rows], groups[rows], task[rows] * self._shares, adversary[rows] * self._shares)
            )
        columns = (torch.from_numpy(np.stack(column)).to(device) for column in zip(*members, strict=True))
        return map(Batch, *(column.split(self._sizes, 1) for column in columns))

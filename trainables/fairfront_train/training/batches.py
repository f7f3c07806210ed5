"""A split on the device, with the weight of each row, and its batches."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from fairfront_train.datasets.dataset import UNKNOWN, Split, Tokens
from fairfront_train.models.layers import shared_tensor
from fairfront_train.settings import Reweighting, TrainSettings

_WHITENING_ROWS_PER_UNIT = 4
_FEWEST_TEXTS = 32


class Batch(NamedTuple):
    features: Tensor
    labels: Tensor
    groups: Tensor
    """An unknown group reads 0 here, and has no adversary weight."""
    task_weights: Tensor
    adversary_weights: Tensor

    def groups_or_unknown(self) -> Tensor:
        """The groups with UNKNOWN put back, as penalties and erasers get them."""
        return self.groups.masked_fill(self.adversary_weights == 0, UNKNOWN)

    def take(self, index: Tensor) -> "Batch":
        return Batch(*(column.index_select(0, index) for column in self))


def load_rows(split: Split, reweight: Reweighting, device: torch.device) -> Batch:
    return with_targets(shared_tensor(split.features, device), split.labels, split.groups, reweight)


def with_targets(
    features: Tensor, labels: NDArray[np.int64], groups: NDArray[np.int64], reweight: Reweighting
) -> Batch:
    task = task_weights(labels, groups, reweight)
    columns = (labels, groups.clip(0), np.float32(task), np.float32(adversary_weights(groups, task)))
    return Batch(features, *(shared_tensor(np.asarray(column), features.device) for column in columns))


def task_weights(labels: NDArray[np.int64], groups: NDArray[np.int64], reweight: Reweighting) -> np.ndarray:
    """Weights with a mean of 1. A row of unknown group weighs what an average row of its label does."""
    weights = np.ones(len(labels))
    if reweight == "none":
        return weights
    known = groups != UNKNOWN
    if known.any():
        cell = labels[known], groups[known]
        counts = np.zeros((labels.max() + 1, groups.max() + 1))
        np.add.at(counts, cell, 1)
        # Each label's weight is shared among its groups as the groups share all rows, or equally.
        shares = (counts > 0) * (counts.sum(0) if reweight == "independence" else 1.0)
        weights[known] = shares[cell] / shares.sum(1)[cell[0]] * counts.sum(1)[cell[0]] / counts[cell]
    if reweight == "balance":
        weights /= np.bincount(labels)[labels]
    return weights / weights.mean()


def adversary_weights(groups: NDArray[np.int64], task: np.ndarray) -> np.ndarray:
    """The task's weights, scaled so that all groups count equally, as they do in leakage."""
    known = groups != UNKNOWN
    totals = np.bincount(groups[known], task[known])
    weights = np.zeros(len(groups))
    weights[known] = task[known] / totals[groups[known]] * len(groups) / max(np.count_nonzero(totals), 1)
    return weights


class BatchSampler:
    """Shuffled batches of near-equal size, so that the last is not too small to normalise."""

    def __init__(self, rows: Batch, settings: TrainSettings, text: Tokens | None = None) -> None:
        self._rows = rows
        count = len(rows.labels)
        size = settings.batch_size
        if text is not None:
            # A text encoder is costly and overfits quickly, so it gets smaller batches, not more passes.
            size = min(size, max(count // settings.min_epoch_steps, _FEWEST_TEXTS))
        if settings.normalization == "whiten":
            size = max(size, _WHITENING_ROWS_PER_UNIT * settings.width)
        self._batches = max(min(math.ceil(count / size), count // 2), 1)
        self._passes = math.ceil(settings.min_epoch_steps / self._batches)
        if text is not None and text.pretrained is not None:
            self._passes = 1
        self.steps = self._passes * self._batches

    def batches(self, generator: torch.Generator, rows: Batch | None = None) -> Iterator[Batch]:
        """One epoch, of the sampler's own rows or of as many others.

        The generator is on the CPU, so that the order is the same on every device.
        """
        rows = self._rows if rows is None else rows
        labels = rows.labels
        for _ in range(self._passes):
            order = torch.randperm(len(labels), generator=generator).to(labels.device)
            for index in order.tensor_split(self._batches):
                yield rows.take(index)

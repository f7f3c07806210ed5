"""Trains network attackers to their early stop: batched on a GPU, and one by one on a CPU."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np
import torch
from numpy.typing import NDArray

from fairfront_train.audit.attackers.batched import BatchedFits
from fairfront_train.audit.attackers.fitting import Fitting
from fairfront_train.audit.attackers.networks import Parts
from fairfront_train.metrics import Floats

if TYPE_CHECKING:
    from fairfront_train.audit.attackers.compiled import CompiledFits

_CHECKS = 12
_PROGRESS = 0.015
"""Training goes on while checks add this share to what the network has gained over guessing."""
_NOISE = 0.001
_MOST_BATCHED_VALUES = 2**29
"""The most inputs and activations of a `BatchedFits`: two gibibytes."""
_PADDED_CLASSES = (48, 320)
"""Inputs up to each of these widths are batched together."""
_MOST_COMPILED_INPUTS = 256
"""Beyond this, the first layer is a large product, at which BLAS is better."""


def train_fittings(fittings: Sequence[Fitting], *, batched: bool) -> Iterator[tuple[Fitting, Parts]]:
    """Each fitting with its best networks, in no set order. Nothing stays on the device."""
    trainers = map(BatchedFits, _companions(fittings)) if batched else map(_alone, fittings)
    for trainer in trainers:
        yield from _train(trainer).items()


def _alone(fitting: Fitting) -> "BatchedFits | CompiledFits":
    if fitting.task.device != "cpu" or fitting.width > _MOST_COMPILED_INPUTS:
        return BatchedFits([fitting])
    from fairfront_train.audit.attackers.compiled import CompiledFits

    return CompiledFits(fitting)


def _companions(fittings: Sequence[Fitting]) -> Iterator[list[Fitting]]:
    """The fittings in sets that can be batched together."""
    by_shape: dict[Hashable, list[Fitting]] = defaultdict(list)
    for fitting in fittings:
        padded = next((width for width in _PADDED_CLASSES if fitting.width <= width), fitting.width)
        by_shape[fitting.schedule, fitting.task.group_count, fitting.task.device, padded].append(fitting)
    for alike in by_shape.values():
        schedule = alike[0].schedule
        width, held = max(own.width for own in alike), max(len(own.held) for own in alike)
        per_fit = (held + schedule.batch) * (width + sum(schedule.hidden)) + alike[0].rows[:, 0].size
        size = _MOST_BATCHED_VALUES // max(len(own.task.x) * width + own.fits * per_fit for own in alike)
        count = -(-len(alike) // max(1, size))
        yield from (alike[first::count] for first in range(count))


@torch.inference_mode()
def _train(trainer: "BatchedFits | CompiledFits") -> dict[Fitting, Parts]:
    schedule, found = trainer.fittings[0].schedule, dict[Fitting, Parts]()
    progress = {fitting: _Progress(fitting) for fitting in trainer.fittings}
    step = 0
    for check in np.unique(np.geomspace(min(8, schedule.steps), schedule.steps, _CHECKS).round().astype(int)):
        trainer.train(step, step := int(check))
        errors, places = trainer.held_out_errors(), trainer.places()
        trainer.keep_as_best(
            np.concatenate([progress[own].check(errors[places[own]], step) for own in places])
        )
        if ended := [fitting for fitting in places if progress[fitting].has_ended(step)]:
            found |= trainer.release(ended)
        if not trainer.fittings:
            break
    return found


class _Progress:
    """One fitting's early stopping."""

    def __init__(self, fitting: Fitting) -> None:
        self._schedule, self._weights = fitting.schedule, fitting.task.weights[:, fitting.held]
        self._guessing = self._weights.sum(1) * (1 - 1 / fitting.task.group_count)
        self._least, self._improved = np.full(fitting.fits, np.inf), 0

    def check(self, errors: Floats, step: int) -> NDArray[np.bool_]:
        """Which fits are now at their best."""
        loss = (errors[:, : self._weights.shape[1]] * self._weights).sum(1)
        if (self._least - loss > _PROGRESS * (self._guessing - loss).clip(0) + _NOISE * self._guessing).any():
            self._improved = step
        best, self._least = loss <= self._least, np.minimum(loss, self._least)
        return best

    def has_ended(self, step: int) -> bool:
        steps = self._schedule.steps
        return step >= min(steps, max(self._schedule.least_steps, steps / 3, 2 * self._improved))

"""The network attackers of many models as one batched model in torch, which suits a GPU."""

from collections.abc import Iterator

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from fairfront_train.audit.attackers.fitting import Fitting
from fairfront_train.audit.attackers.networks import (
    Backpropagation,
    Networks,
    Optimizer,
    Parts,
    brier_scores,
)
from fairfront_train.metrics import Floats

_GATHERED_VALUES = 2**16


class BatchedFits:
    """Some fittings' fits on their device. A narrower fitting's inputs are padded with zeros."""

    def __init__(self, fittings: list[Fitting]) -> None:
        self.fittings, self._schedule, self._device = fittings, fittings[0].schedule, fittings[0].task.device
        width, held = max(own.width for own in fittings), max(len(own.held) for own in fittings)
        firsts = np.cumsum([0, *(len(fitting.task.x) for fitting in fittings)]).tolist()
        starts = list(zip(fittings, firsts, strict=False))
        arrays = (
            _one_below_another([fitting.task.x for fitting in fittings], width),
            # At each gathering torch would copy the whole of a transposed matrix.
            np.ascontiguousarray(np.concatenate([fitting.task.targets().T for fitting in fittings])),
            np.concatenate([own.rows + first for own, first in starts], axis=1),
            # Repeated rows fill the held places that early stopping ignores.
            np.stack([np.resize(own.held + first, held) for own, first in starts for _ in range(own.fits)]),
        )
        self._x, self._targets, self._rows, held_rows = map(self._tensor, arrays)
        self._held = next(gathered(self._x, self._targets, held_rows[None]))
        padded = [
            [np.pad(own.start[0], ((0, 0), (0, width - own.width), (0, 0))), *own.start[1:]]
            for own in fittings
        ]
        networks = Networks.of([np.concatenate(parts) for parts in zip(*padded, strict=True)], self._device)
        self._hold(networks, networks.copy(), networks.copy())

    def _hold(self, networks: Networks, averaged: Networks, best: Networks, *moments: Networks) -> None:
        self._networks, self._averaged, self._best = networks, averaged, best
        inputs = [fitting.width for fitting in self.fittings for _ in range(fitting.fits)]
        self._optimizer = Optimizer(networks, self._schedule.orthogonal, moments, inputs)
        self._backpropagate = Backpropagation(networks, self._optimizer.gradients, self._schedule.batch)

    def places(self) -> dict[Fitting, slice]:
        """Where each fitting's fits stand."""
        ends = np.cumsum([fitting.fits for fitting in self.fittings])
        return {
            fitting: slice(end - fitting.fits, end) for fitting, end in zip(self.fittings, ends, strict=True)
        }

    def train(self, done: int, until: int) -> None:
        for step, batch in enumerate(gathered(self._x, self._targets, self._rows[done:until]), done + 1):
            self._backpropagate(*batch)
            self._optimizer.step(step, self._schedule.steps)
            self._averaged.values.lerp_(self._networks.values, min(1, 10 / step))

    def held_out_errors(self) -> Floats:
        return brier_scores(self._averaged.logits(self._held[0]), self._held[1])

    def keep_as_best(self, fits: NDArray[np.bool_]) -> None:
        self._best.take(self._averaged, self._tensor(fits))

    def release(self, ended: list[Fitting]) -> dict[Fitting, Parts]:
        """These fittings' best networks, without padding. The others go on without them."""
        (first, *later), places = self._best.on_host(), self.places()
        stays = np.flatnonzero(
            [fitting not in ended for fitting in self.fittings for _ in range(fitting.fits)]
        )
        self.fittings = [fitting for fitting in self.fittings if fitting not in ended]
        if self.fittings:
            fits = self._tensor(stays)
            self._rows, self._held = self._rows[:, fits], (self._held[0][fits], self._held[1][fits])
            state = self._networks, self._averaged, self._best, *self._optimizer.moments
            self._hold(*(part.only(fits) for part in state))
        return {
            fitting: [part[places[fitting]].copy() for part in (first[:, : fitting.width], *later)]
            for fitting in ended
        }

    def _tensor(self, values: NDArray[np.generic]) -> Tensor:
        return torch.from_numpy(values).to(self._device)


def _one_below_another(matrices: list[Floats], width: int) -> Floats:
    if len(matrices) == 1 and matrices[0].shape[1] == width:
        return matrices[0]
    joined, first = np.zeros((sum(map(len, matrices)), width), np.float32), 0
    for matrix in matrices:
        joined[first : (first := first + len(matrix)), : matrix.shape[1]] = matrix
    return joined


def gathered(x: Tensor, targets: Tensor, rows: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    """Each step's inputs and targets, from steps × fits × batch of rows. Narrow ones are gathered ahead."""
    ahead = max(1, _GATHERED_VALUES // (rows[0].numel() * max(x.shape[1], targets.shape[1])))
    for chunk in rows.split(ahead):
        inputs, answers = (
            part.index_select(0, chunk.flatten()).view(*chunk.shape, -1) for part in (x, targets)
        )
        yield from zip(inputs, answers.mT.contiguous(), strict=True)

"""Trains one fitting on a CPU with a compiled kernel. It answers the calls that `BatchedFits` does."""

from itertools import accumulate

import numpy as np
import torch
from numpy.typing import NDArray

from fairfront_train.audit.attackers.fitting import Fitting
from fairfront_train.audit.attackers.networks import DECAY, Parts, brier_scores, learning_rate
from fairfront_train.audit.kernels import attacker
from fairfront_train.audit.kernels.perceptron import Layer
from fairfront_train.audit.kernels.products import workspace
from fairfront_train.audit.problem import distinct_rows
from fairfront_train.metrics import Floats


class CompiledFits:
    def __init__(self, fitting: Fitting) -> None:
        self.fittings, self._fitting, task, schedule = [fitting], fitting, fitting.task, fitting.schedule
        self._best = np.hstack([part.reshape(fitting.fits, -1) for part in fitting.start])
        self._state = np.zeros((fitting.fits, attacker.STATE_ROWS, self._best.shape[1]), np.float32)
        self._state[:, attacker.VALUES] = self._state[:, attacker.AVERAGE] = self._best
        self._x, self._point = np.ascontiguousarray(task.x, np.float32), np.arange(len(task.x))
        if fitting.rows_repeat:
            places, self._point = distinct_rows(self._x)
            self._x = self._x[places]
        self._held_x = task.x[fitting.held].astype(np.float32)
        self._held_targets = torch.from_numpy(task.targets()[:, fitting.held])
        widest = max(fitting.width, *schedule.hidden, task.group_count)
        layers = _layers(fitting.start)
        units, alive = (
            workspace(len(layers) + 2, widest, schedule.batch),
            np.zeros((len(layers) + 1, widest + 1), np.int64),
        )
        self._network = layers, units, layers.copy(), alive
        self._slots, self._spare = np.zeros(len(self._x), np.int32), workspace(4, widest, widest)

    def places(self) -> dict[Fitting, slice]:
        return {self._fitting: slice(None)}

    def train(self, done: int, until: int) -> None:
        fitting, schedule = self._fitting, self._fitting.schedule
        steps = range(done + 1, until + 1)
        rates = np.array([learning_rate(step, schedule.steps, schedule.orthogonal) for step in steps], "f")
        for fit, state in enumerate(self._state):
            rows = fitting.rows[done:until, fit]
            batches = (
                self._x,
                self._point.take(rows),
                fitting.task.groups.take(rows).astype(np.int64),
                self._slots,
            )
            attacker.train(
                state, *self._network, *batches, done, rates, DECAY, schedule.orthogonal, self._spare
            )

    def held_out_errors(self) -> Floats:
        logits = torch.empty(len(self._state), *self._held_targets.shape)
        for state, own in zip(self._state, logits.numpy(), strict=True):
            attacker.predict(state, *self._network, self._held_x, own)
        return brier_scores(logits, self._held_targets)

    def keep_as_best(self, fits: NDArray[np.bool_]) -> None:
        self._best[fits] = self._state[fits, attacker.AVERAGE]

    def release(self, ended: list[Fitting]) -> dict[Fitting, Parts]:
        self.fittings, start = [], self._fitting.start
        parts = np.split(self._best, np.cumsum([part[0].size for part in start[:-1]]), axis=1)
        return {self._fitting: [part.reshape(own.shape) for part, own in zip(parts, start, strict=True)]}


def _layers(parts: Parts) -> NDArray[np.int64]:
    """Where each layer lies in one fit's vector. Only the last holds its weights as outputs × inputs."""
    starts, count, layers = [0, *accumulate(part[0].size for part in parts)], len(parts) // 2, []
    for depth, weights in enumerate(parts[:count]):
        _, rows, columns = weights.shape
        if depth < count - 1:
            layers.append(Layer(columns, rows, starts[depth], 1, columns, starts[count + depth]))
        else:
            layers.append(Layer(rows, columns, starts[depth], columns, 1, starts[count + depth]))
    return np.array(layers)

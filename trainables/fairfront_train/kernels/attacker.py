"""Training steps of one network attacker, as `audit.attackers.networks` takes them for a stack."""

import math
from typing import Any

import numpy as np

from fairfront_train.kernels.compiling import (
    Indexes,
    IndexMatrix,
    Matrices,
    Matrix,
    Rows,
    Slots,
    Table,
    Vector,
    kernel,
)
from fairfront_train.kernels.lanes import LANES, filled, load, multiply_add, prefetch, store, total
from fairfront_train.kernels.perceptron import (
    BIASES,
    INPUTS,
    OUTPUTS,
    WEIGHTS,
    backward,
    cross_entropy,
    forward,
    weights_of,
)
from fairfront_train.kernels.products import product, transpose

# Muon's polynomial a + bG + cG², written as c((G + p)² + q), which needs no sum of matrices.
_C: Any = np.float32(2.0315)
_P = -4.775 / 2.0315 / 2
_Q = 3.4445 / 2.0315 - _P**2
_ONE: Any = np.float32(1)
_ROWS_AHEAD = 12


@kernel
def _gather(x: Table, rows: Indexes, groups: Indexes, slots: Slots, inputs: Matrix, targets: Matrix) -> int:
    """Fills in a batch, and returns its size in whole lanes. A row that is drawn again only counts again."""
    for group in range(len(targets)):
        for place in range(0, len(rows), LANES):
            store(targets, group, place, filled(0))
    size = 0
    for draw, row in enumerate(rows):
        prefetch(x, rows[min(draw + _ROWS_AHEAD, len(rows) - 1)], 0)
        if not slots[row]:
            for column in range(x.shape[1]):
                inputs[column, size] = x[row, column]
            slots[row] = size = size + 1
        targets[groups[draw], slots[row] - 1] += 1
    for row in rows:
        slots[row] = 0
    return -(-size // LANES) * LANES


@kernel
def _orthogonalise(matrix: Matrix, spare: Matrices) -> None:
    """Pushes the singular values towards 1 by Newton–Schulz steps."""
    tall = matrix.T if len(matrix) <= matrix.shape[1] else matrix
    (long, short), nothing = tall.shape, matrix[:0, :0]
    padded = -(-short // LANES) * LANES
    now, after = spare[0, :long, :padded], spare[1, :long, :padded]
    gram, polynomial, squares = spare[2, :short, :padded], spare[3, :short, :padded], filled(0)
    for row in range(long):
        store(now, row, padded - LANES, filled(0))
        for column in range(short):
            now[row, column] = tall[row, column]
    for row in range(long):
        for column in range(0, padded, LANES):
            squares = multiply_add(load(now, row, column), load(now, row, column), squares)
    scale: Any = np.float32(1 / (math.sqrt(total(squares)) + 1e-6))
    for _ in range(4):
        product(now[:, :short].T, now, nothing, gram, scale * scale, scale * scale, False)
        for row in range(short):
            gram[row, row] += _P
        product(gram[:, :short], gram, nothing, polynomial, _ONE, _ONE, False)
        for row in range(short):
            polynomial[row, row] += _Q
        product(now[:, :short], polynomial, nothing, after, _C * scale, _C * scale, False)
        now, after, scale = after, now, _ONE
    for row in range(long):
        for column in range(short):
            tall[row, column] = now[row, column]


@kernel
def _adam(state: Rows, start: int, count: int, step: int, rate: float, decay: float) -> None:
    span, forgetting = slice(start, start + count), np.float32(max(0.01, 1 / step))
    values, gradients, means, squares = state[0, span], state[1, span], state[2, span], state[3, span]
    for place in range(count):
        gradient = gradients[place] + np.float32(1e-12)
        means[place] += np.float32(0.1) * (gradient - means[place])
        squares[place] += forgetting * (gradient * gradient - squares[place])
        direction = means[place] / (math.sqrt(squares[place]) + np.float32(1e-6))
        values[place] = values[place] * (_ONE - rate * decay) - rate * direction


@kernel
def _muon(state: Rows, layer: Indexes, rate: float, decay: float, spare: Matrices) -> None:
    span = slice(layer[WEIGHTS], layer[WEIGHTS] + layer[OUTPUTS] * layer[INPUTS])
    values, gradients, means = state[0, span], state[1, span], state[2, span]
    for place in range(len(values)):
        gradient = gradients[place] + np.float32(1e-12)
        means[place] += np.float32(0.1) * (gradient - means[place])
        gradients[place] = gradient + np.float32(0.9) * (means[place] - gradient)
    _orthogonalise(weights_of(state[1], layer), spare)
    scale = np.float32(rate * 0.2 * math.sqrt(max(layer[OUTPUTS], layer[INPUTS])))
    for place in range(len(values)):
        values[place] = values[place] * (_ONE - rate * decay) - scale * gradients[place]


@kernel
def train(
    state: Rows,
    layers: IndexMatrix,
    slopes: Vector,
    x: Table,
    rows: IndexMatrix,
    groups: IndexMatrix,
    done: int,
    rates: Vector,
    decay: float,
    orthogonal: bool,
    slots: Slots,
    units: Matrices,
    spare: Matrices,
) -> None:
    """A step for each rate, on that line of `rows` and `groups`. `slots` holds a zero for each row of `x`.

    The rows of `state` are the parameters, their gradients, their two moments and their running average.
    `units` has three layers more than the network: one to spare, the inputs and the targets.
    """
    targets = units[-1, : layers[-1, OUTPUTS]]
    for place, rate in enumerate(rates):
        step, size = done + place + 1, _gather(x, rows[place], groups[place], slots, units[-2], targets)
        batch = units[:, :, :size]
        forward(state[0], layers, slopes, batch[-2], batch)
        cross_entropy(batch[-4], targets, batch[-3], False)
        backward(state[0], layers, slopes, batch[-2], batch, targets[:0, :0], state[1])
        for depth in range(len(layers)):
            layer = layers[depth]
            if orthogonal and depth < len(layers) - 1:
                _muon(state, layer, rate, decay, spare)
            else:
                _adam(state, layer[WEIGHTS], layer[OUTPUTS] * layer[INPUTS], step, rate, decay)
            _adam(state, layer[BIASES], layer[OUTPUTS], step, rate, decay)
        values, average, share = state[0], state[4], np.float32(min(1, 10 / step))
        for index in range(len(values)):
            average[index] += share * (values[index] - average[index])


@kernel
def predict(
    values: Vector, layers: IndexMatrix, slopes: Vector, x: Matrix, units: Matrices, logits: Matrix
) -> None:
    """Fills in the logits of these rows, as groups × rows."""
    for first in range(0, len(x), units.shape[2]):
        rows = x[first : first + units.shape[2]]
        transpose(rows, units[-2])
        forward(values, layers, slopes, units[-2], units[:, :, : -(-len(rows) // LANES) * LANES])
        for group in range(len(logits)):
            for row in range(len(rows)):
                logits[group, first + row] = units[-4, group, row]

"""The updates of an attacker's parameters, as `attackers.networks.Optimizer` makes them.

The first rows of `state` are the parameters, their gradients and their two moments.
"""

import math
from typing import Any

import numpy as np

from fairfront_train.audit.kernels.compiling import Indexes, Matrices, Matrix, Places, Rows, kernel
from fairfront_train.audit.kernels.lanes import LANES, filled, store
from fairfront_train.audit.kernels.perceptron import INPUTS, OUTPUTS, WEIGHTS, weights_of
from fairfront_train.audit.kernels.products import product

# Muon's polynomial a + bG + cG², written as c((G + p)² + q), which needs no sum of matrices.
_C: Any = np.float32(2.0315)
_P = -4.775 / 2.0315 / 2
_Q = 3.4445 / 2.0315 - _P**2
_ONE: Any = np.float32(1)
_NEGLIGIBLE = 1e-7
"""A line with this share of a matrix's length is no more than its rounding. A dead unit's soon has less."""


@kernel
def _lengths(matrix: Matrix, squares: Matrix) -> float:
    """The matrix's length. The squares of its rows' and columns' lengths go to the two rows of `squares`."""
    whole = np.float32(0)
    for column in range(matrix.shape[1]):
        squares[1, column] = 0
    for row in range(len(matrix)):
        own = np.float32(0)
        for column in range(matrix.shape[1]):
            square = matrix[row, column] * matrix[row, column]
            own, squares[1, column] = own + square, squares[1, column] + square
        squares[0, row], whole = own, whole + own
    return math.sqrt(whole)


@kernel
def _orthogonalise(matrix: Matrix, spare: Matrices, lines: Places) -> None:
    """Pushes the singular values towards 1 by Newton–Schulz steps, on the rows and columns that count."""
    length = _lengths(matrix, spare[3]) + 1e-6
    for axis in range(2):
        count = 0
        for line in range(matrix.shape[axis]):
            lines[axis, count] = line
            count += spare[3, axis, line] > (_NEGLIGIBLE * length) ** 2
        lines[axis, -1] = count
    side = int(lines[0, -1] <= lines[1, -1])
    tall, rows, columns = matrix.T if side else matrix, lines[side], lines[1 - side]
    long, short, nothing = rows[-1], columns[-1], matrix[:0, :0]
    padded = max(-(-short // LANES), 1) * LANES
    now, after = spare[0, :long, :padded], spare[1, :long, :padded]
    gram, polynomial = spare[2, :short, :padded], spare[3, :short, :padded]
    scale: Any = np.float32(1 / length)
    for row in range(long):
        store(now, row, padded - LANES, filled(0))
        for column in range(short):
            now[row, column] = tall[np.uint64(rows[row]), np.uint64(columns[column])] * scale
    for _ in range(4):
        product(now[:, :short].T, now, nothing, gram, _ONE, _ONE, False)
        for row in range(short):
            gram[row, row] += _P
        product(gram[:, :short], gram, nothing, polynomial, _ONE, _ONE, False)
        for row in range(short):
            polynomial[row, row] += _Q
        product(now[:, :short], polynomial, nothing, after, _C, _C, False)
        now, after = after, now
    for row in range(len(matrix)):
        for column in range(matrix.shape[1]):
            matrix[row, column] = 0
    for row in range(long):
        for column in range(short):
            tall[np.uint64(rows[row]), np.uint64(columns[column])] = now[row, column]


@kernel
def adam(state: Rows, start: int, count: int, step: int, rate: float, decay: float) -> None:
    span, forgetting = slice(start, start + count), np.float32(max(0.01, 1 / step))
    values, gradients, means, squares = state[0, span], state[1, span], state[2, span], state[3, span]
    for place in range(count):
        gradient = gradients[place] + np.float32(1e-12)
        means[place] += np.float32(0.1) * (gradient - means[place])
        squares[place] += forgetting * (gradient * gradient - squares[place])
        direction = means[place] / (math.sqrt(squares[place]) + np.float32(1e-6))
        values[place] = values[place] * (_ONE - rate * decay) - rate * direction


@kernel
def muon(state: Rows, layer: Indexes, rate: float, decay: float, spare: Matrices, lines: Places) -> None:
    span = slice(layer[WEIGHTS], layer[WEIGHTS] + layer[OUTPUTS] * layer[INPUTS])
    values, gradients, means = state[0, span], state[1, span], state[2, span]
    for place in range(len(values)):
        gradient = gradients[place] + np.float32(1e-12)
        means[place] += np.float32(0.1) * (gradient - means[place])
        gradients[place] = gradient + np.float32(0.9) * (means[place] - gradient)
    _orthogonalise(weights_of(state[1], layer).T, spare, lines)
    scale = np.float32(rate * 0.2 * math.sqrt(max(layer[OUTPUTS], layer[INPUTS])))
    for place in range(len(values)):
        values[place] = values[place] * (_ONE - rate * decay) - scale * gradients[place]

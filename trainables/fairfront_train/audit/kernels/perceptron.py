"""Forward and backward passes through one attacker's dense layers.

The parameters lie in a vector, and `layers` has a `Layer` in each row that says where. `units` is a
`workspace` of layers × units × rows. Each hidden layer ends in a ReLU.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from fairfront_train.audit.kernels.compiling import Indexes, IndexMatrix, Matrices, Matrix, Vector, kernel
from fairfront_train.audit.kernels.lanes import (
    LANES,
    filled,
    if_positive,
    load,
    multiply_add,
    power_of_two,
    rounded,
    store,
    total,
)
from fairfront_train.audit.kernels.products import dots, product


class Layer(NamedTuple):
    outputs: int
    inputs: int
    weights: int
    """The place of the first."""
    output_stride: int
    input_stride: int
    biases: int


OUTPUTS, INPUTS, WEIGHTS, OUTPUT_STRIDE, INPUT_STRIDE, BIASES = range(len(Layer._fields))
_ZERO: Any = np.float32(0)
_ONE: Any = np.float32(1)
_LOG_2 = math.log(2)
_EXP_SERIES = tuple(np.float32(1 / math.factorial(power)) for power in reversed(range(7)))
_LEAST_EXPONENT = -60


@kernel
def weights_of(values: Vector, layer: Indexes) -> Matrix:
    """Outputs × inputs."""
    strides = 4 * layer[OUTPUT_STRIDE], 4 * layer[INPUT_STRIDE]
    return as_strided(values[layer[WEIGHTS] :], (layer[OUTPUTS], layer[INPUTS]), strides)


@kernel
def forward(values: Vector, layer: Indexes, inputs: Matrix, outputs: Matrix, hidden: bool) -> None:
    biases = as_strided(values[layer[BIASES] :], (layer[OUTPUTS], 1), (4, 4))
    product(weights_of(values, layer), inputs, biases, outputs, _ONE, _ZERO if hidden else _ONE, False)


@kernel
def cross_entropy(logits: Matrix, targets: Matrix) -> None:
    """Replaces the logits by the gradient of -Σ targets · log softmax."""
    for row in range(0, logits.shape[1], LANES):
        top, mass, odds = load(logits, 0, row), filled(0), filled(0)
        for group in range(1, len(targets)):
            top = if_positive(load(logits, group, row) - top, load(logits, group, row), top)
        for group in range(len(targets)):
            shifted, mass = load(logits, group, row) - top, mass + load(targets, group, row)
            shifted = if_positive(_LEAST_EXPONENT - shifted, _LEAST_EXPONENT, shifted)
            doublings = rounded(shifted * (1 / _LOG_2))
            rest, series = multiply_add(doublings, -_LOG_2, shifted), filled(0)
            for coefficient in _EXP_SERIES:
                series = multiply_add(series, rest, coefficient)
            store(logits, group, row, series * power_of_two(doublings))
            odds = odds + load(logits, group, row)
        for group in range(len(targets)):
            store(logits, group, row, load(logits, group, row) * (mass / odds) - load(targets, group, row))


@kernel
def backward(values: Vector, layers: IndexMatrix, inputs: Matrix, units: Matrices, gradients: Vector) -> None:
    """From the errors in the last layer's units. Each hidden layer's errors take the place of its outputs."""
    for depth in range(len(layers) - 1, -1, -1):
        layer, errors, below = layers[depth], units[depth], units[depth - 1] if depth else inputs
        dots(errors, below, weights_of(gradients, layer))
        for unit in range(layer[OUTPUTS]):
            sums = filled(0)
            for row in range(0, errors.shape[1], LANES):
                sums = sums + load(errors, unit, row)
            gradients[layer[BIASES] + unit] = total(sums)
        if depth:
            product(weights_of(values, layer).T, errors, errors[:0, :0], below, _ONE, _ZERO, True)

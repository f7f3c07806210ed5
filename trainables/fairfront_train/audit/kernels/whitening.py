"""One model's h normalised and rounded, as `models.normalization` does it for a stack. h is units × rows."""

import math
from typing import Any

import numpy as np

from fairfront_train.audit.kernels.compiling import Doubles, Matrix, Rows, kernel
from fairfront_train.audit.kernels.lanes import LANES, filled, load, rounded, store, total
from fairfront_train.audit.kernels.products import dots, product

_ONE: Any = np.float32(1)


@kernel
def _centred(h: Rows, sample: Rows) -> Doubles:
    centred = np.empty(h.shape)
    for unit in range(len(h)):
        mean = 0.0
        for row in range(sample.shape[1]):
            mean += sample[unit, row]
        mean /= sample.shape[1]
        for row in range(h.shape[1]):
            centred[unit, row] = h[unit, row] - mean
    return centred


@kernel
def _inverse_factor(covariance: Doubles) -> Doubles:
    """The inverse of the Cholesky factor. numpy's would raise for a model that has diverged."""
    factor, inverse = np.zeros(covariance.shape), np.zeros(covariance.shape)
    for row in range(len(factor)):
        for column in range(row + 1):
            rest = covariance[row, column]
            for inner in range(column):
                rest -= factor[row, inner] * factor[column, inner]
            factor[row, column] = math.sqrt(rest) if column == row else rest / factor[column, column]
        inverse[row, row] = 1 / factor[row, row]
        for inner in range(row):
            for column in range(inner + 1):
                inverse[row, column] -= factor[row, inner] * inverse[row, row] * inverse[inner, column]
    return inverse


@kernel
def normalize(h: Rows, sample: Rows, scales: Doubles, ridge: float, white: Rows, whitening: Matrix) -> None:
    """`scales` multiplies the sample's sums of products. With no sample, h is its own."""
    fitted = centred = _centred(h, sample if sample.size else h)
    if sample.size:
        fitted = _centred(sample, sample)
    covariance = fitted @ fitted.T
    for row in range(len(h)):
        for column in range(len(h)):
            covariance[row, column] *= scales[row, column] / fitted.shape[1]
        covariance[row, row] += ridge
    inverse = _inverse_factor(covariance)
    found = inverse @ centred
    for unit in range(len(h)):
        for column in range(len(h)):
            whitening[unit, column] = inverse[unit, column]
        for row in range(h.shape[1]):
            white[unit, row] = found[unit, row]


@kernel
def round_to(values: Matrix, step: float, out: Matrix) -> None:
    for unit in range(len(values)):
        for row in range(0, values.shape[1], LANES):
            own = load(values, unit, row)
            store(out, unit, row, rounded(own / step) * step + 0 if step else own)


@kernel
def differentiate(errors: Matrix, white: Rows, whitening: Matrix, scales: Doubles, out: Matrix) -> None:
    """The gradient of h, from that of its own normalised values."""
    units, rows = errors.shape
    centred, pulls = np.empty((units, rows), np.float32), np.empty((units, units), np.float32)
    for unit in range(units):
        sums = filled(0)
        for row in range(0, rows, LANES):
            sums = sums + load(errors, unit, row)
        mean = total(sums) / rows
        for row in range(0, rows, LANES):
            store(centred, unit, row, load(errors, unit, row) - mean)
    dots(centred, white, pulls, True)
    for unit in range(units):
        for other in range(units):
            pulls[unit, other] *= -scales[unit, other] / rows
    product(pulls, white, centred, centred, _ONE, _ONE, False)
    product(whitening.T, centred, out[:0, :0], out, _ONE, _ONE, False)

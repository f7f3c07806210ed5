"""The MMD of one model's h with its gradient, as `settings.methods.mmd` computes it for a stack."""

import math

import numpy as np

from fairfront_train.audit.kernels.compiling import Matrix, kernel
from fairfront_train.audit.kernels.lanes import (
    LANES,
    filled,
    if_positive,
    load,
    multiply_add,
    repeated,
    rounded,
    store,
    total,
)
from fairfront_train.audit.kernels.products import dots, product

# Taylor series that are as exact as a float32 within a quarter turn of zero.
_COSINE = tuple(np.float32((-1) ** n / math.factorial(2 * n)) for n in reversed(range(7)))
_SINE = tuple(np.float32((-1) ** n / math.factorial(2 * n + 1)) for n in reversed(range(6)))
_PI = np.float32(math.pi)
_REST_OF_PI = math.pi - float(_PI)


@kernel
def _waves(phases: Matrix, sines: Matrix) -> None:
    """Replaces the phases by their cosines."""
    for row in range(len(phases)):
        for column in range(0, phases.shape[1], LANES):
            phase = load(phases, row, column)
            halves = rounded(phase * (1 / math.pi))
            rest = multiply_add(halves, -_REST_OF_PI, multiply_add(halves, -_PI, phase))
            # A phase of millions is rounded to more than a turn, and must not make the series explode.
            rest = if_positive(rest * rest - 4, 0, rest)
            odd = multiply_add(rounded(halves * 0.5), -2, halves)
            square, sign, cosine, sine = rest * rest, multiply_add(odd * odd, -2, 1), filled(0), filled(0)
            for coefficient in _COSINE:
                cosine = multiply_add(cosine, square, coefficient)
            for coefficient in _SINE:
                sine = multiply_add(sine, square, coefficient)
            store(phases, row, column, cosine * sign)
            store(sines, row, column, sine * rest * sign)


@kernel
def _phase_gradients(cosines: Matrix, sines: Matrix, pulls: Matrix, cell_weights: Matrix) -> None:
    """Replaces the cosines. `pulls` is the gradient of each cell's sums of cosines, and then of sines."""
    for row in range(len(cosines)):
        for column in range(0, cosines.shape[1], LANES):
            by_cosine = by_sine = filled(0)
            for cell in range(len(pulls)):
                weights = load(cell_weights, cell, column)
                by_cosine = multiply_add(repeated(pulls, cell, row), weights, by_cosine)
                by_sine = multiply_add(repeated(pulls, cell, len(cosines) + row), weights, by_sine)
            gradient = by_sine * load(cosines, row, column) - by_cosine * load(sines, row, column)
            store(cosines, row, column, gradient)


@kernel
def _distances(sums: Matrix, cell_weights: Matrix, groups: int, least_mass: float, scale: float) -> float:
    """The loss, from each cell's sums of cosines and sines. Their gradients take their place."""
    loss, masses = 0.0, sums[:, -1]
    for cell in range(len(sums)):
        mass = filled(0)
        for column in range(0, cell_weights.shape[1], LANES):
            mass = mass + load(cell_weights, cell, column)
        masses[cell] = total(mass)
    for first in range(0, len(sums), groups):
        for wave in range(sums.shape[1] - 1):
            stratum_sum = stratum_mass = 0.0
            for cell in range(first, first + groups):
                stratum_sum, stratum_mass = stratum_sum + sums[cell, wave], stratum_mass + masses[cell]
            for cell in range(first, first + groups):
                mean = sums[cell, wave] / max(masses[cell], least_mass)
                distance = mean - stratum_sum / max(stratum_mass, least_mass)
                loss += masses[cell] * distance * distance
                sums[cell, wave] = 2 * scale * distance
    return scale * loss


def mmd(
    h: Matrix,
    cell_weights: Matrix,
    frequencies: Matrix,
    strata: int,
    least_mass: float,
    waves: Matrix,
    gradient: Matrix,
) -> float:
    """`waves` is a workspace of twice as many rows as there are frequencies."""
    count, nothing = len(frequencies), h[:0, :0]
    cosines, sines, sums = (
        waves[:count],
        waves[count:],
        np.empty((len(cell_weights), 2 * count + 1), np.float32),
    )
    product(frequencies, h, nothing, cosines, 1.0, 1.0, False)
    _waves(cosines, sines)
    dots(cell_weights, waves, sums[:, :-1], False)
    loss = _distances(sums, cell_weights, len(sums) // strata, least_mass, 1 / (h.shape[1] * count))
    _phase_gradients(cosines, sines, sums, cell_weights)
    product(frequencies.T, cosines, nothing, gradient, 1.0, 1.0, False)
    return loss

"""An encoder's dropout, and a first layer that skips inputs that are zero, as most of a table's are.

Here values are laid out rows × units, and the units come in whole blocks. The weights are inputs × units,
with the biases as one more row.
"""

import numpy as np

from fairfront_train.audit.kernels.compiling import Bytes, Indexes, Matrix, Rows, Slots, Table, Vector, kernel
from fairfront_train.audit.kernels.lanes import (
    LANES,
    filled,
    if_positive,
    load,
    lowest_bit,
    multiply_add,
    nonzeros,
    prefetch,
    store,
)

BLOCK = 4 * LANES
_ROWS_AHEAD = 6
_WORD = np.uint64(64)


@kernel
def gather(
    table: Table, rows: Indexes, draws: Bytes, threshold: int, ends: Slots, columns: Slots, values: Vector
) -> None:
    """Lists the inputs of these rows that count, and where each row's end. With no draws, none is dropped."""
    count, width = np.uint64(0), table.shape[1]
    for place in range(len(rows)):
        for column in range(0, width, LANES):
            prefetch(table, rows[min(place + _ROWS_AHEAD, len(rows) - 1)], column)
        row = np.uint64(rows[place])
        for first in range(np.uint64(0), np.uint64(width), _WORD):
            nonzero, bits = np.uint64(0), min(_WORD, np.uint64(width) - first)
            if width < LANES:
                for bit in range(bits):
                    nonzero |= np.uint64(table[row, bit] != 0) << bit
            else:
                for bit in range(np.uint64(0), bits, np.uint64(LANES)):
                    # The last lanes overlap those before them, and so stay within the row.
                    back = np.uint64(np.maximum(np.int64(first + bit) + LANES - width, 0))
                    nonzero |= nonzeros(load(table, row, first + bit - back)) >> back << bit
            # Each entry is written, and overwritten if it is dropped, since a branch would be guessed wrong.
            while nonzero:
                column, nonzero = first + lowest_bit(nonzero), nonzero & (nonzero - np.uint64(1))
                columns[count], values[count] = column, table[row, column]
                count += np.uint64(not threshold or draws[place, column] >= threshold)
        ends[place + 1] = count


@kernel
def forward(
    weights: Rows, scale: float, slope: float, ends: Slots, columns: Slots, values: Vector, out: Matrix
) -> None:
    """The inputs count `scale` times. A `slope` of 0 is a ReLU, and one of 1 no activation."""
    biases = len(weights) - 1
    for first in range(0, weights.shape[1], BLOCK):
        for row in range(len(out)):
            s0 = s1 = s2 = s3 = filled(0)
            for entry in range(np.uint64(ends[row]), np.uint64(ends[row + 1])):
                column, value = columns[entry], values[entry]
                s0 = multiply_add(load(weights, column, first), value, s0)
                s1 = multiply_add(load(weights, column, first + LANES), value, s1)
                s2 = multiply_add(load(weights, column, first + 2 * LANES), value, s2)
                s3 = multiply_add(load(weights, column, first + 3 * LANES), value, s3)
            for part, sums in enumerate((s0, s1, s2, s3)):
                sums = multiply_add(sums, scale, load(weights, biases, first + part * LANES))
                store(out, row, first + part * LANES, if_positive(sums, sums, sums * slope))


@kernel
def differentiate(
    errors: Matrix, scale: float, ends: Slots, columns: Slots, values: Vector, gradients: Rows
) -> None:
    """Adds to the gradients of the weights and the biases."""
    biases = len(gradients) - 1
    for first in range(0, gradients.shape[1], BLOCK):
        for row in range(len(errors)):
            parts = (
                load(errors, row, first),
                load(errors, row, first + LANES),
                load(errors, row, first + 2 * LANES),
                load(errors, row, first + 3 * LANES),
            )
            for entry in range(np.uint64(ends[row]), np.uint64(ends[row + 1])):
                column, value = columns[entry], values[entry] * scale
                for part in range(4):
                    unit = first + part * LANES
                    store(
                        gradients,
                        column,
                        unit,
                        multiply_add(parts[part], value, load(gradients, column, unit)),
                    )
            for part in range(4):
                unit = first + part * LANES
                store(gradients, biases, unit, load(gradients, biases, unit) + parts[part])


@kernel
def drop(values: Rows, draws: Bytes, threshold: int, scale: float) -> None:
    """Dropout of the units that have a draw."""
    for row in range(len(draws)):
        for unit in range(draws.shape[1]):
            values[row, unit] *= scale * np.float32(draws[row, unit] >= threshold)

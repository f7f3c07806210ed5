"""The two matrix products that a small network needs. Neither copies its operands, as BLAS would."""

import numpy as np

from fairfront_train.audit.kernels.compiling import Matrices, Matrix, kernel
from fairfront_train.audit.kernels.lanes import (
    LANES,
    filled,
    if_positive,
    load,
    multiply_add,
    repeated,
    store,
    total,
)


def workspace(*shape: int) -> Matrices:
    """Zeros whose rows begin on cache lines, an odd number apart, so that a column spreads over the cache."""
    stride = (-(-shape[-1] // LANES) | 1) * LANES
    spare = np.zeros(np.prod(shape[:-1]) * stride + LANES, np.float32)
    aligned = spare[-spare.ctypes.data // 4 % LANES :][: len(spare) - LANES]
    return aligned.reshape(*shape[:-1], stride)[..., : shape[-1]]


@kernel
def product(
    left: Matrix, right: Matrix, start: Matrix, out: Matrix, above: float, below: float, gated: bool
) -> None:
    """out = start + left @ right, times `above` where that is positive and `below` elsewhere.

    If `gated`, the sign of what `out` held decides instead. `start` is a column, or empty.
    The columns of `out` come in whole lanes, and `left` sets its rows.
    """
    rows, last = len(left), len(left) - 1
    for r0 in range(0, rows, 6):
        r1, r2, r3 = min(r0 + 1, last), min(r0 + 2, last), min(r0 + 3, last)
        r4, r5 = min(r0 + 4, last), min(r0 + 5, last)
        for column in range(0, out.shape[1], LANES):
            s0 = s1 = s2 = s3 = s4 = s5 = filled(0)
            if start.shape[1]:
                s0, s1, s2 = repeated(start, r0, 0), repeated(start, r1, 0), repeated(start, r2, 0)
                s3, s4, s5 = repeated(start, r3, 0), repeated(start, r4, 0), repeated(start, r5, 0)
            for inner in range(left.shape[1]):
                values = load(right, inner, column)
                s0 = multiply_add(repeated(left, r0, inner), values, s0)
                s1 = multiply_add(repeated(left, r1, inner), values, s1)
                s2 = multiply_add(repeated(left, r2, inner), values, s2)
                s3 = multiply_add(repeated(left, r3, inner), values, s3)
                s4 = multiply_add(repeated(left, r4, inner), values, s4)
                s5 = multiply_add(repeated(left, r5, inner), values, s5)
            # The last row may stand in several times, so all are read before any is written.
            if gated:
                s0 = s0 * if_positive(load(out, r0, column), above, below)
                s1 = s1 * if_positive(load(out, r1, column), above, below)
                s2 = s2 * if_positive(load(out, r2, column), above, below)
                s3 = s3 * if_positive(load(out, r3, column), above, below)
                s4 = s4 * if_positive(load(out, r4, column), above, below)
                s5 = s5 * if_positive(load(out, r5, column), above, below)
            elif above != 1 or below != 1:
                s0, s1 = s0 * if_positive(s0, above, below), s1 * if_positive(s1, above, below)
                s2, s3 = s2 * if_positive(s2, above, below), s3 * if_positive(s3, above, below)
                s4, s5 = s4 * if_positive(s4, above, below), s5 * if_positive(s5, above, below)
            store(out, r0, column, s0)
            store(out, r1, column, s1)
            store(out, r2, column, s2)
            store(out, r3, column, s3)
            store(out, r4, column, s4)
            store(out, r5, column, s5)


@kernel
def dots(first: Matrix, second: Matrix, out: Matrix) -> None:
    """out = first @ second.T, which `out` gives the size of. The operands' columns come in whole lanes."""
    rows, columns = out.shape
    for r0 in range(0, rows, 3):
        r1, r2 = min(r0 + 1, rows - 1), min(r0 + 2, rows - 1)
        for c0 in range(0, columns, 2):
            c1 = min(c0 + 1, columns - 1)
            s00 = s01 = s10 = s11 = s20 = s21 = filled(0)
            for inner in range(0, first.shape[1], LANES):
                b0, b1, a = load(second, c0, inner), load(second, c1, inner), load(first, r0, inner)
                s00, s01 = multiply_add(a, b0, s00), multiply_add(a, b1, s01)
                a = load(first, r1, inner)
                s10, s11 = multiply_add(a, b0, s10), multiply_add(a, b1, s11)
                a = load(first, r2, inner)
                s20, s21 = multiply_add(a, b0, s20), multiply_add(a, b1, s21)
            out[r0, c0], out[r0, c1] = total(s00), total(s01)
            out[r1, c0], out[r1, c1] = total(s10), total(s11)
            out[r2, c0], out[r2, c1] = total(s20), total(s21)

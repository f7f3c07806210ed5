"""Finds equal rows with a hash table. `np.unique` sorts them, which takes several times as long."""

import numpy as np

from fairfront_train.audit.kernels.compiling import Places, Slots, Words, kernel

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_HALF = np.uint64(32)


@kernel
def number_rows(x: Words, table: Slots, out: Places) -> int:
    """Returns the count of distinct rows. `out` gets where each first stands, and each row's number.

    `table` holds zeros, and more of them than there are rows.
    """
    count = 0
    for row in range(len(x)):
        key = _GOLDEN
        for column in range(x.shape[1]):
            key = (key ^ (key >> _HALF) ^ x[row, column]) * _GOLDEN
        slot = (key >> _HALF) * np.uint64(len(table)) >> _HALF
        while table[slot]:
            other, differing = np.uint64(table[slot] - 1), np.uint32(0)
            for column in range(x.shape[1]):
                differing |= x[row, column] ^ x[other, column]
            if not differing:
                out[1, row] = out[1, other]
                break
            slot = (slot or np.uint64(len(table))) - np.uint64(1)
        else:
            table[slot], out[0, count], out[1, row] = row + 1, row, count
            count += 1
    return count

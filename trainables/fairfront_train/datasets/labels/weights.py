"""The column of sample weights."""

import numpy as np
from numpy.typing import NDArray

from fairfront_train.datasets.cells.quantities import (
    as_written,
    read_numbers,
    refuse_unreadable,
    table_notation,
)
from fairfront_train.datasets.cells.table import Table
from fairfront_train.datasets.spec import ReadOptions
from fairfront_train.errors import InputError

# Training multiplies by these in float32.
_WIDEST_RANGE = 1e12


def read_weights(
    table: Table, column: str, options: ReadOptions, rows: NDArray[np.int64]
) -> NDArray[np.float64]:
    """A weight for every row of the table. Those of `rows` are checked."""
    numbers = read_numbers(table, column, options, table_notation(table))
    refuse_unreadable(table, column, numbers, rows, "`weight` needs a number in every row.")
    values = as_written(numbers.values)
    if len(bad := rows[~(np.isfinite(values[rows]) & (values[rows] >= 0))]):
        found = "is missing" if np.isnan(values[bad[0]]) else f"is {values[bad[0]]:g}"
        others = f", and {len(bad) - 1:,} more are wrong" if len(bad) > 1 else ""
        raise InputError(
            f"{table.where(int(bad[0]))}: the `weight` {column!r} {found}{others}. Every row needs a finite "
            "weight of 0 or more. A weight of 0 leaves its row out."
        )
    used = values[rows][values[rows] > 0]
    if len(used) and used.max() / _WIDEST_RANGE > used.min():
        raise InputError(
            f"{table.source}: the `weight` {column!r} runs from {used.min():g} to {used.max():g}, and the "
            f"largest may be at most {_WIDEST_RANGE:g} times the smallest. Set the smallest to 0."
        )
    return values


def scaled_weights(
    weights: NDArray[np.float64] | None, rows: NDArray[np.int64]
) -> NDArray[np.float64] | None:
    """These rows' weights at a mean of 1. Each split is scaled alone, so that none depends on another."""
    if weights is None:
        return None
    own = weights[rows] / weights[rows].max(initial=0)
    return own * len(own) / own.sum()


def effective_rows(weights: NDArray[np.floating]) -> float:
    """How many equally weighted rows would give a mean as precise (Kish)."""
    return float(weights.sum(dtype=np.float64) ** 2 / np.square(weights, dtype=np.float64).sum())

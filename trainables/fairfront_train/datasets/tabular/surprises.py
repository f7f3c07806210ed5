"""Warns of new rows that are unlike the train rows. No warning quotes a train row's value."""

import math

import numpy as np
from numpy.typing import NDArray

from fairfront_train.datasets.cells.table import Table


def warn(table: Table, column: str, rows: NDArray[np.bool_], what: str) -> None:
    """Say in how many rows the column has `what`, if it has it in any."""
    if count := int(rows.sum()):
        table.warnings.append(
            f"In {count:,} of {len(rows):,} rows, {column!r} {what}. The first is "
            f"{table.where(int(np.argmax(rows)))}."
        )


def chance(rows: NDArray[np.bool_], usual: float) -> float:
    """Chernoff's bound on the chance of so many rows, or 1 if their share is not well above the usual one."""
    share = float(rows.mean()) if len(rows) else 0.0
    if share <= min(3 * usual, (1 + usual) / 2):
        return 1.0
    if not usual:
        return 0.0
    rest = (1 - share) * math.log((1 - share) / (1 - usual)) if share < 1 else 0.0
    return math.exp(-len(rows) * (share * math.log(share / usual) + rest))


def warn_of_missing(table: Table, column: str, missing: NDArray[np.bool_], usual: float | None) -> None:
    """`usual` is the share that train lacked. An earlier release did not store it."""
    dead = len(missing) >= 5 and missing.all()
    if usual == 0:
        warn(table, column, missing, "is missing, which it never was in train")
    elif dead if usual is None else chance(missing, usual) < (0.05 if dead else 1e-4):
        warn(table, column, missing, "is missing, which is far more often than in train")

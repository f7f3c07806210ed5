"""`split_by_time`: the earliest rows train, later ones steer the search, and the latest are the test."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from fairfront_train.datasets.cells.date_forms import OTHER_NUMBERS, YEAR_LAST_NUMBERS, iso, last_year
from fairfront_train.datasets.cells.doubts import date_doubt, fill_warning
from fairfront_train.datasets.cells.quantities import (
    kind_of,
    read_numbers,
    read_study_dates,
    refuse_unreadable,
    table_notation,
)
from fairfront_train.datasets.cells.table import Table
from fairfront_train.datasets.cells.values import value_key
from fairfront_train.datasets.spec import DataSpec
from fairfront_train.datasets.splitting.splits import DEV, TEST, TRAIN
from fairfront_train.errors import InputError


@dataclass(frozen=True)
class Times:
    values: NDArray[np.float64]
    """A number for every row of the table that rises with time, or NaN."""
    dates: bool

    def span(self, rows: NDArray[np.int64]) -> list[str]:
        """The first and the last time of these rows, as they were understood."""
        own = self.values[rows]
        return list(map(iso if self.dates else value_key, [own.min(), own.max()])) if len(own) else []


def read_times(table: Table, column: str, spec: DataSpec, rows: NDArray[np.int64]) -> Times:
    """The times of `rows` are checked."""
    dates, notation = kind_of(table, column, spec, rows, is_time=True) == "date", table_notation(table)
    if table.rules.knows_more_dates:
        notation = replace(notation, last_year=last_year(column, table.rules))
    times = (read_study_dates if dates else read_numbers)(table, column, spec, notation)
    fix = (
        '`split_by_time` needs dates or numbers. Give the form of the dates, as in `date_format: "%b-%y"` '
        "for Jul-23; or correct the cell, or declare it with `missing: [VALUE]`."
    )
    refuse_unreadable(table, column, times, rows, fix)
    cells, values = table.columns[column].iloc[rows], times.values[rows]
    settled = dates or not table.rules.knows_more_dates or column in map(table.lookup, spec.numeric)
    if not settled and (doubt := date_doubt(column, cells, values, YEAR_LAST_NUMBERS + OTHER_NUMBERS)):
        raise InputError(f"{table.source}: {doubt}")
    table.warnings += filter(None, [fill_warning(column, cells, values, dates)])
    return Times(times.values, dates)


def split_by_time(times: NDArray[np.float64], shares: dict[int, float], column: str) -> NDArray[np.int64]:
    """Each row's split. Rows of one time stay together, so the shares are met as nearly as that allows."""
    _, moment, counts = np.unique(times, return_inverse=True, return_counts=True)
    if len(counts) < 3:
        raise InputError(
            f"`split_by_time` needs three different times or more, for train, dev and test, and {column!r} "
            f"has {len(counts)}."
        )
    before = (np.cumsum(counts) - counts) / len(times)
    test = 2 + int(np.abs(before[2:] - (1 - shares[TEST])).argmin())
    dev = 1 + int(np.abs(before[1:test] - (before[test] - shares[DEV])).argmin())
    return np.select([moment >= test, moment >= dev], [TEST, DEV], TRAIN)

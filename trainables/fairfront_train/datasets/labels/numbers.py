"""Reads a label that is a number, and tells whether it is one."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from fairfront_train.datasets.cells.doubts import fill_warning
from fairfront_train.datasets.cells.quantities import (
    as_written,
    looks_like,
    read_numbers,
    refuse_unreadable,
    table_notation,
)
from fairfront_train.datasets.cells.table import Table
from fairfront_train.datasets.cells.values import CodedColumn
from fairfront_train.datasets.labels.targets import in_ranges, is_continuous, quantile_edges
from fairfront_train.datasets.response import Response
from fairfront_train.datasets.spec import DataSpec, ReadOptions
from fairfront_train.errors import InputError

# Fewer whole numbers than this may well be codes.
_MOST_CODES = 20
_STRATA = 4
_LARGEST = 1e30
_CLASS_KEYS = ("positive", "threshold", "select_rate", "skew", "balanced_attacker", "derive")


def is_regression(table: Table, label: str, spec: DataSpec) -> bool:
    """A key that only a label with classes can have says that it has them."""
    keys = [key for key in _CLASS_KEYS if getattr(spec, key) is not None and getattr(spec, key) is not False]
    keys += [
        k for k in ("cut", "merge", "select", "categorical") if label in map(table.lookup, getattr(spec, k))
    ]
    if spec.asks_regression and keys:
        raise InputError(
            f"`{keys[0]}` is for a label with classes, and {label!r} is to be predicted as a number."
        )
    if (
        spec.asks_regression
        or spec.task
        or keys
        or label in table.nominal
        or not table.rules.knows_regression
    ):
        return spec.asks_regression
    if looks_like(table.columns[label], table.rules) != "number":
        return False
    values = read_numbers(table, label, spec, table_notation(table)).values
    return is_continuous(np.unique(values[np.isfinite(values)]), _MOST_CODES, may_be_numbered=True)


def read_exposure(
    table: Table, column: str, options: ReadOptions, rows: NDArray[np.int64]
) -> NDArray[np.float64]:
    """That of every row of the table. Those of `rows` are checked."""
    numbers = read_numbers(table, column, options, table_notation(table))
    refuse_unreadable(table, column, numbers, rows, "`exposure` needs a number in every row.")
    values = as_written(numbers.values)
    _refuse(
        table,
        column,
        values,
        rows[~((values[rows] >= 0) & (values[rows] < _LARGEST))],
        "`exposure` needs 0 or more",
    )
    return values


def _refuse(
    table: Table, column: str, values: NDArray[np.float64], bad: NDArray[np.int64], need: str
) -> None:
    if len(bad):
        found = "missing" if np.isnan(values[bad[0]]) else f"{values[bad[0]]:g}"
        others = f" (as in {len(bad) - 1:,} more rows)" * (len(bad) > 1)
        raise InputError(f"{table.where(int(bad[0]))}: {column!r} is {found}{others}, and {need}.")


@dataclass(frozen=True)
class NumericLabel:
    """The arrays have an entry for every row read. A missing label is NaN."""

    name: str
    values: NDArray[np.float64]
    exposure: NDArray[np.float64] | None = None

    @classmethod
    def read(cls, table: Table, label: str, spec: DataSpec) -> Self:
        numbers, rows = read_numbers(table, label, spec, table_notation(table)), np.arange(len(table))
        if label not in map(table.lookup, spec.numeric):
            fix = "A regression needs numbers. Correct the cell, or declare it with `missing: [VALUE]`."
            refuse_unreadable(table, label, numbers, rows, fix)
        table.warnings += filter(
            None, [fill_warning(label, table.columns[label], numbers.values, dates=False)]
        )
        return cls(label, as_written(numbers.values))

    def checked(self, table: Table, spec: DataSpec, exposure: str | None, rows: NDArray[np.int64]) -> Self:
        """With its exposure, once these rows are known to suit the loss."""
        values, own = self.values, self.values[rows]
        _refuse(table, self.name, values, rows[abs(own) > _LARGEST], f"a label's limit is ±{_LARGEST:g}")
        if spec.loss in ("poisson", "tweedie"):
            _refuse(table, self.name, values, rows[own < 0], f"`loss: {spec.loss}` needs 0 or more")
        if spec.loss == "gamma":
            _refuse(
                table,
                self.name,
                values,
                rows[own <= 0],
                "`loss: gamma` needs more than 0. `tweedie` allows 0",
            )
        if exposure is None:
            return self
        units = read_exposure(table, exposure, spec, rows)
        _refuse(table, exposure, units, rows[units[rows] == 0], "a rate needs an `exposure` above 0")
        return replace(self, exposure=units)

    def strata(self, rows: NDArray[np.int64]) -> CodedColumn:
        """The label in ranges, at the quartiles of these rows. Splits and "within the label" go by them."""
        return in_ranges(self.values, quantile_edges(self.values[rows], _STRATA))

    def response(
        self, spec: DataSpec, rows: NDArray[np.int64], weights: NDArray[np.float64] | None
    ) -> Response:
        values, exposure, weights = (
            None if own is None else own[rows] for own in (self.values, self.exposure, weights)
        )
        assert values is not None
        found = Response.fit(spec.loss or "squared", spec.tweedie_power, values, exposure, weights)
        return replace(found, exposure=spec.exposure)

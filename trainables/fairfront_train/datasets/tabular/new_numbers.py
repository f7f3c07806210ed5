"""Reads the numbers and dates of new rows in the unit, the spelling and the century that train had."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from fairfront_train.datasets.cells.doubts import is_usual_fill
from fairfront_train.datasets.cells.quantities import (
    Notation,
    ParsedColumn,
    has_two_readings,
    read_dates,
    read_numbers,
)
from fairfront_train.datasets.cells.table import Table
from fairfront_train.datasets.cells.values import distinct, quoted, truth, value_key
from fairfront_train.datasets.spec import ReadOptions
from fairfront_train.datasets.tabular.surprises import warn

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]
_EPOCH_UNITS = {"seconds": 864e2, "milliseconds": 864e5, "microseconds": 864e8, "nanoseconds": 864e11}
_CURRENCIES = {"usd": "$", "eur": "€", "gbp": "£", "jpy": "¥", "inr": "₹"}


@dataclass(frozen=True)
class Range:
    """Where a column's train values lay."""

    lowest: float
    highest: float
    median: float
    spread: float
    heavy_tailed: bool

    def holds(self, values: Floats) -> bool:
        """Whether most of the values are within the range, or nearly so."""
        low, high = self.lowest - abs(self.lowest) / 2, self.highest + abs(self.highest) / 2
        return _most((low <= values) & (values <= high))

    def dwarfs(self, values: Floats) -> bool:
        """Whether the values, zeros aside, are all tiny beside train's median."""
        return bool(values.any() and (np.abs(values) < abs(self.median) / 30).all())

    def far(self, values: Floats, dates: bool) -> Mask:
        """The values that rows like train's would hardly ever have."""
        if len(values) < 5 and ((values >= self.lowest) & (values <= self.highest)).all():
            return np.zeros(len(values), bool)
        span, known = self.highest - self.lowest, ~np.isnan(values)
        far = (values < self.lowest - span) | (values > self.highest + span)
        if self.heavy_tailed and not _most(far[known]):
            # A long tail goes on well beyond the longest that train happened to hold.
            far &= (values < self.lowest - 10 * (self.median - self.lowest + self.spread)) | (
                values > self.highest + 10 * (self.highest - self.median + self.spread)
            )
        if dates:
            return far
        # A unit that is too large moves values towards zero, which is never a whole span away.
        tiny = (values < self.lowest / 10) & (self.lowest > 0)
        if self.lowest > self.median / 10 or _most(tiny[known]):
            far |= tiny
        if np.count_nonzero(values[known]) >= 5 and self.dwarfs(values[known]) and self.lowest >= 0:
            far |= known
        outside = (values < min(self.lowest, 0)) | (values > max(self.highest, 990))
        fills = [
            one for one in np.unique(values[outside]) if is_usual_fill(one) and (one > 0 or self.lowest >= 0)
        ]
        return far | np.isin(values, fills)


def _most(rows: Mask) -> bool:
    return 2 * int(rows.sum()) > len(rows)


def new_dates(
    table: Table, column: str, options: ReadOptions, shown: Notation, trained: Notation, usual: Range
) -> ParsedColumn:
    """`shown` is the notation that the new rows show, and `trained` that of the study."""
    first, middle, last = (_year(days) for days in (usual.lowest, usual.median, usual.highest))
    last_year = trained.last_year or ((first + last) // 2 if last - first < 100 else middle) + 50
    day_first = trained.day_first if shown.day_first is None else shown.day_first
    dates = read_dates(table, column, options, Notation(None, day_first, last_year))
    if dates.unreadable.any() and np.isnan(dates.values).all():
        return _since_epoch(table, column, options, usual) or dates
    if dates.marked is not None and trained.last_year is None and last - first >= 100:
        warn(table, column, dates.marked, "has a two-digit year, and train's dates span more than a century")
    if shown.day_first is None and options.day_first is None and dates.notation.day_first is False:
        codes, texts = distinct(table.columns[column])
        dotted = np.array([text[:6].count(".") == 2 for text in texts], dtype=bool)[codes]
        if dotted.any() and read_dates(table, column, options, Notation()).ambiguity:
            warn(
                table, column, dotted, "is read month first, as in the study, though points suggest day first"
            )
    return dates


def _since_epoch(table: Table, column: str, options: ReadOptions, usual: Range) -> ParsedColumn | None:
    """JSON holds dates as counts since 1970. Train's range tells their unit."""
    counts = read_numbers(table, column, options, Notation("."))
    known = counts.values[~np.isnan(counts.values)]
    # Smaller numbers are more likely a spreadsheet's days, or dates such as 20230721.
    if not _most(np.abs(known) >= 1e8):
        return None
    fitting = [
        unit for unit, per_day in _EPOCH_UNITS.items() if _most(~usual.far(known / per_day, dates=True))
    ]
    if not fitting:
        return None
    if len(fitting) > 1:
        warn(table, column, ~np.isnan(counts.values), f"is a number, and is read as {fitting[0]} since 1970")
    return replace(counts, values=counts.values / _EPOCH_UNITS[fitting[0]])


def _year(days: float) -> int:
    return int(np.datetime64(int(days), "D").astype("datetime64[Y]").astype(int)) + 1970


def new_numbers(
    table: Table,
    column: str,
    options: ReadOptions,
    shown: Notation,
    trained: Notation,
    usual: Range,
    unit: str | None,
) -> ParsedColumn:
    """`unit` is that of the study's cells, or None if the model did not store it."""
    numbers = read_numbers(table, column, options, Notation(shown.decimal or trained.decimal))
    if has_two_readings(table.columns[column], settled_by_cells=options.decimal is None):
        numbers = _with_fitting_mark(table, column, options, shown, numbers, usual)
    if (usual.lowest, usual.highest) == (0, 1) and numbers.unreadable.any():
        codes, texts = distinct(table.columns[column])
        truths = np.array([truth(value_key(text)) for text in texts], dtype=np.float64)[codes]
        values = np.where(numbers.unreadable, truths, numbers.values)
        numbers = replace(numbers, values=values, unreadable=numbers.unreadable & np.isnan(truths))
    return replace(numbers, values=_in_unit(table, column, numbers, usual, unit))


def _with_fitting_mark(
    table: Table, column: str, options: ReadOptions, shown: Notation, numbers: ParsedColumn, usual: Range
) -> ParsedColumn:
    """The two readings of 4.800 are a thousand times apart, so train's range seldom holds both."""
    swapped = replace(options, decimal="," if numbers.notation.decimal == "." else ".")
    other = read_numbers(table, column, swapped, Notation())
    differ = np.abs(other.values - numbers.values) > 0
    if not usual.holds(other.values[differ]):
        return numbers
    if not usual.holds(numbers.values[differ]):
        return other
    unsettled = options.decimal is None and read_numbers(table, column, options, shown).ambiguity
    if unsettled or (options.decimal is None and usual.dwarfs(numbers.values[differ])):
        taken = f"{numbers.notation.decimal!r} is read as the decimal mark"
        warn(table, column, differ, f"has a number that can be read in two ways; {taken}")
    return numbers


def _in_unit(table: Table, column: str, numbers: ParsedColumn, usual: Range, unit: str | None) -> Floats:
    values = numbers.values.copy()
    known = np.isfinite(values)
    marked = known & (False if numbers.marked is None else numbers.marked)
    typical = abs(usual.median) + usual.spread
    if numbers.unit == "%" and not unit:
        if usual.holds(values[marked] / 100) and not usual.holds(values[marked]):
            values[marked] /= 100
        elif unit == "" and typical <= 1.5:
            warn(table, column, marked, "is a percentage, which train did not have; 1% is read as 1")
    elif numbers.unit and unit is not None and not _is_same_unit(numbers.unit, unit):
        had = f"was in {quoted(unit)}" if unit else "had no unit"
        warn(table, column, marked, f"is in {quoted(numbers.unit)} and train {had}; it is not converted")
    # A spreadsheet shows 45% and saves 0.45.
    plain = known & ~marked
    shares = values[plain]
    if typical > 3 and (shares % 1).any() and (np.abs(shares) <= max(1, usual.highest / 80)).all():
        fits = usual.holds(shares)
        if unit == "%" and not fits and usual.holds(100 * shares):
            values[plain] *= 100
        elif unit == "%" or (usual.highest <= 200 and usual.median > 3 and (not fits or len(shares) >= 4)):
            warn(table, column, plain, "looks like a fraction, where train had numbers like percentages")
    return values


def _is_same_unit(new: str, trained: str) -> bool:
    """A currency sign on numbers that had none is only a format."""
    return _unit_key(new) == _unit_key(trained) if trained else _unit_key(new) in _CURRENCIES.values()


def _unit_key(unit: str) -> str:
    return _CURRENCIES.get(unit.casefold(), unit.casefold().removesuffix("s") or "s")

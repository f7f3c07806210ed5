"""Parses numbers and dates in any common notation. An ambiguous spelling is an error, never a guess."""

import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairfront_train.datasets.cells.date_forms import (
    SHORT_YEAR,
    YEAR_LAST,
    day_orders,
    days,
    formatted_days,
    may_start_with_year,
    one_reading,
)
from fairfront_train.datasets.cells.rules import Rules
from fairfront_train.datasets.cells.table import Table
from fairfront_train.datasets.cells.values import (
    distinct,
    is_missing,
    missing_in,
    missing_numbers,
    name_key,
    quoted,
    spell,
    value_key,
)
from fairfront_train.datasets.spec import ReadOptions
from fairfront_train.errors import InputError

_SAMPLE = 200
_FORMATTED_NUMBER = re.compile(
    r"(?P<sign>[-+(]?) ?(?P<before>[$€£¥₹]?) ?(?P<inner>-?)(?P<digits>[.,]?\d(?:[\d.,' ]*\d)?\.?)"
    r"(?P<exponent>[eE][+-]?\d+)?(?P<after> ?[%$€£¥₹]| [^\W\d_]{1,12}|)(?P<end>[-)]?)",
    re.ASCII,
)
_WITH_MARK = {
    mark: re.compile(
        rf"(\d*|[1-9]\d{{0,2}}([{other}' ]\d{{3}})+|[1-9]\d?([{other}]\d\d)+[{other}]\d{{3}})"
        rf"({re.escape(mark)}\d*)?"
    )
    for mark, other in (".,", ",.")
}


@dataclass(frozen=True)
class Notation:
    """The decimal mark and the date order to assume where a column's own cells do not show them."""

    decimal: str | None = None
    day_first: bool | None = None
    last_year: int | None = None
    """Two-digit years fall in the century that ends with this year. Without it, pandas places them."""


@dataclass(frozen=True)
class ParsedColumn:
    values: NDArray[np.float64]
    """NaN where a cell is missing or unreadable. Dates are days since 1970."""
    unreadable: NDArray[np.bool_]
    notation: Notation
    ambiguity: InputError | None = None
    """The error to raise if the column is used, when some cells can be read in two ways."""
    unit: str = ""
    """What stands beside the numbers, such as % or kg."""
    marked: NDArray[np.bool_] | None = None
    """The rows that carry the unit, or that are dates with a two-digit year. None if there are none."""


def table_notation(table: Table) -> Notation:
    """The notation that the table's first rows agree on, as far as they show one."""
    marks, orders = set(), set()
    rows = min(_SAMPLE, max(5, 20_000 // max(1, len(table.columns))))
    for cells in table.columns.values():
        if cells.dtype.kind in "OU":
            texts = [text for text in map(spell, cells.array[:rows].tolist()) if not is_missing(text)]
            readings = [_readings(text)[0] for text in texts]
            if all(readings):
                marks |= {next(iter(reading)) for reading in readings if len(reading) == 1}
            orders |= day_orders(texts)
    if not marks and all(form.get("separator", ",") == "," for form in table.form.values()):
        marks = {"."}
    return Notation(marks.pop() if len(marks) == 1 else None, orders.pop() if len(orders) == 1 else None)


def looks_like(cells: pd.Series, rules: Rules) -> str | None:
    """Return `number` or `date` if at least half of a sample of the cells are such, or else None."""
    if cells.dtype.kind in "fium":
        return "number"
    if cells.dtype.kind == "M":
        return "date"
    texts = _sample(cells)
    if 2 * sum(bool(_readings(text)[0]) for text in texts) >= len(texts) > 0:
        return "number"
    dates = [text for text in texts if YEAR_LAST.fullmatch(text) or one_reading(text, rules)]
    return "date" if 2 * len(dates) >= len(texts) > 0 else None


def _sample(cells: pd.Series) -> list[str]:
    texts: list[str] = []
    for sample in (cells.iloc[:: max(1, len(cells) // 40)], cells):
        texts = texts or [text for text in map(spell, sample.tolist()) if not is_missing(text)][:_SAMPLE]
    return texts


def date_format(options: ReadOptions, column: str) -> str | None:
    if not isinstance(options.date_format, dict):
        return options.date_format
    return {name_key(name): form for name, form in options.date_format.items()}.get(name_key(column))


def kind_of(
    table: Table, name: str, options: ReadOptions, rows: NDArray[np.int64], *, is_time: bool = False
) -> str | None:
    """As `looks_like`, under `date_format`. One that names no column makes dates of no numbers but a time."""
    cells, form = table.columns[name].iloc[rows], date_format(options, name)
    if form and isinstance(options.date_format, dict):
        return "date"
    kind = looks_like(cells, table.rules)
    if form and (kind is None or is_time) and (texts := _sample(cells)):
        return "date" if np.isnan(formatted_days(texts, form)).mean() <= 0.5 else kind
    return kind


def read_numbers(table: Table, name: str, options: ReadOptions, notation: Notation) -> ParsedColumn:
    cells = table.columns[name]
    mark = options.decimal or notation.decimal
    values = _plain_numbers(cells, mark)
    if values is not None:
        result = ParsedColumn(
            values, np.zeros(len(cells), dtype=bool), replace(notation, decimal=mark or ".")
        )
    else:
        result = _written_numbers(table, name, options, notation)
    if declared := missing_numbers(options, name):
        result = replace(result, values=np.where(np.isin(result.values, declared), np.nan, result.values))
    return result


def as_written(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """Undo the rounding of numbers that were stored as float32, in which 0.7 is less than 0.7."""
    with np.errstate(over="ignore"):
        single = values.astype(np.float32)
    # Numbers such as 3/1024 are exact in float32, and leave its last bits empty.
    if not np.array_equal(single, values, equal_nan=True) or not (single.view(np.uint32) & 0xF).any():
        return values
    levels, rows = np.unique(single, return_inverse=True)
    return levels.astype(str).astype(np.float64)[rows]


def _plain_numbers(cells: pd.Series, mark: str | None) -> NDArray[np.float64] | None:
    """Convert a column of plain numbers quickly. Return None if its cells need parsing one by one."""
    if cells.dtype.kind == "m":
        return (cells.dt.total_seconds() / 86400).to_numpy(np.float64, na_value=np.nan)
    if cells.dtype.kind in "fiub":
        is_plain = isinstance(cells.dtype, np.dtype)
        return (
            cells.to_numpy().astype(np.float64) if is_plain else cells.to_numpy(np.float64, na_value=np.nan)
        )
    if isinstance(cells.dtype, pd.ArrowDtype):
        import pyarrow as pa
        import pyarrow.compute as pc

        texts = pa.array(cells.array)
        with suppress(ValueError, NotImplementedError):
            if mark == "." or not pc.any(pc.match_substring(texts, ".")).as_py():
                numbers = pc.if_else(pc.equal(texts, ""), None, texts).cast(pa.float64())
                return numbers.to_numpy(zero_copy_only=False)
    return None


def _present(texts: list[str], missing: Iterable[object]) -> dict[int, str]:
    declared = set(map(value_key, missing))
    return {
        index: text
        for index, text in enumerate(texts)
        if (text[:1].isdigit() or not is_missing(text)) and not (declared and value_key(text) in declared)
    }


def _written_numbers(table: Table, name: str, options: ReadOptions, notation: Notation) -> ParsedColumn:
    codes, texts = distinct(table.columns[name])
    parsed = {index: _readings(text) for index, text in _present(texts, missing_in(options, name)).items()}
    shown = {next(iter(readings)) for readings, _ in parsed.values() if len(readings) == 1}
    mark: str | None = options.decimal
    if mark is None:
        mark = next(iter(shown)) if len(shown) == 1 else None if shown else notation.decimal
    some_whole = any(texts[index].lstrip("-").isdigit() for index in parsed)

    def is_ambiguous(text: str) -> bool:
        # Where every cell is like 1.250, both readings give the same inputs; beside 900 they do not.
        return "," in text or bool(shown) or some_whole

    # 5 kg beside 5 lb is not one quantity.
    units = {unit for readings, unit in parsed.values() if readings and unit}
    one_unit = len(units) <= 1
    values, unreadable, ambiguity = np.full(len(texts), np.nan), np.zeros(len(texts), dtype=bool), None
    for index, (readings, unit) in parsed.items():
        if not readings or (unit and not one_unit):
            unreadable[index] = True
            continue
        values[index] = readings.get(mark or ".", next(iter(readings.values())))
        if (
            mark is None
            and ambiguity is None
            and len(set(readings.values())) > 1
            and is_ambiguous(texts[index])
        ):
            ambiguity = InputError(
                f"{table.where(int(np.argmax(codes == index)))}: {quoted(texts[index])} in {name!r} may be "
                f'{readings["."]:g} or {readings[","]:g}. Set `decimal: "."` or `decimal: ","`.'
            )
    result = ParsedColumn(values[codes], unreadable[codes], replace(notation, decimal=mark or "."), ambiguity)
    if len(units) != 1:
        return result
    marked = np.isin(codes, [index for index, (readings, unit) in parsed.items() if readings and unit])
    return replace(result, unit=units.pop(), marked=marked)


def has_two_readings(cells: pd.Series, settled_by_cells: bool) -> bool:
    """Whether some cell is like 4.800. With `settled_by_cells`, a cell like 4.8 settles all the others."""
    if cells.dtype.kind not in "OU":
        return False
    found = False
    for text in distinct(cells)[1]:
        if "." in text or "," in text:
            readings = _readings(text)[0]
            if len(readings) == 1 and settled_by_cells:
                return False
            found = found or len(set(readings.values())) > 1
    return found


def _readings(text: str) -> tuple[dict[str, float], str]:
    """The number that a cell is under each decimal mark that fits it, and its unit."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).replace("−", "-").replace("’", "'").replace("∞", "inf")
    if text.lower().lstrip("+-") in ("inf", "infinity") and text[1] not in "+-":
        return dict.fromkeys(".,", float(text)), ""
    match = _FORMATTED_NUMBER.fullmatch(text) if len(text) < 400 else None
    if not match or (match["sign"] == "(") != (match["end"] == ")"):
        return {}, ""
    sign = "-" if match["sign"] in ("-", "(") or match["inner"] or match["end"] else ""
    readings = {}
    for mark, pattern in _WITH_MARK.items():
        if pattern.fullmatch(match["digits"]):
            whole, _, fraction = match["digits"].partition(mark)
            digits = whole if whole.isdigit() else re.sub(r"\D", "", whole)
            readings[mark] = float(f"{sign}{digits or 0}.{fraction}{match['exponent'] or ''}")
    return readings, (match["before"] + match["after"]).strip()


def read_dates(table: Table, name: str, options: ReadOptions, notation: Notation) -> ParsedColumn:
    cells = table.columns[name]
    if cells.dtype.kind == "M":
        values = days(cells)
        if table.rules.knows_more_dates:
            declared = [one_reading(spell(value), table.rules) for value in missing_in(options, name)]
            values[np.isin(values, days(declared))] = np.nan
        return ParsedColumn(values, np.zeros(len(cells), dtype=bool), notation)
    codes, texts = distinct(cells)
    present = _present(texts, missing_in(options, name))
    written, ambiguity, short = [present.get(index, "") for index in range(len(texts))], None, list[int]()
    if form := date_format(options, name):
        values = formatted_days(written, form, notation.last_year)
        short = np.flatnonzero(~np.isnan(values)).tolist() if "%y" in form else []
        # A spreadsheet or pandas saves the same dates in ISO 8601.
        plain = ["" if SHORT_YEAR.fullmatch(text) else one_reading(text, table.rules) for text in written]
        values = np.where(np.isnan(values), days(plain), values)
    else:
        shown, day_first = day_orders(present.values()), options.day_first
        if day_first is None:
            day_first = next(iter(shown)) if len(shown) == 1 else None if shown else notation.day_first
        for index, text in present.items():
            match = YEAR_LAST.fullmatch(text)
            if match and day_first is None and ambiguity is None and int(match[1]) != int(match[3]):
                ambiguity = InputError(
                    f"{table.where(int(np.argmax(codes == index)))}: {quoted(text)} in {name!r} may have the "
                    "day or the month first. Set `day_first: true` or `day_first: false`."
                )
            written[index] = _in_order(match, day_first) if match else one_reading(text, table.rules)
            if match := SHORT_YEAR.fullmatch(written[index]):
                short.append(index)
                if (last := notation.last_year) is not None:
                    written[index] = f"{match[1]}{last - (last - int(match[2])) % 100}{match[3]}"
        values, notation = days(written), replace(notation, day_first=day_first)
    unreadable = np.isnan(values) & np.isin(np.arange(len(texts)), list(present))
    marked = np.isin(codes, short) if short else None
    return ParsedColumn(values[codes], unreadable[codes], notation, ambiguity, marked=marked)


def _in_order(date: re.Match[str], day_first: bool | None) -> str:
    """pandas reads ISO 8601 far quicker than other forms, but not with a two-digit year."""
    day, month = (date[1], date[3]) if day_first else (date[3], date[1])
    if int(month) > 12:
        return ""
    return (f"{date[4]}-{month}-{day}" if len(date[4]) == 4 else f"{month}/{day}/{date[4]}") + date[5]


def read_study_dates(table: Table, name: str, options: ReadOptions, notation: Notation) -> ParsedColumn:
    """As `read_dates`, where no model tells whether 23-07-21 starts or ends with its year."""
    dates, cells = read_dates(table, name, options, notation), table.columns[name]
    settled = options.day_first is not None or date_format(options, name) or cells.dtype.kind == "M"
    if settled or not table.rules.knows_more_dates or not (form := may_start_with_year(distinct(cells)[1])):
        return dates
    row = next(row for row, cell in enumerate(cells) if YEAR_LAST.fullmatch(spell(cell)))
    doubt = InputError(
        f"{table.where(row)}: {quoted(spell(cells.iloc[row]))} in {name!r} may have the year first or last. "
        f'If first, set `date_format: {{{name}: "{form}"}}`; if last, `day_first: true`.'
    )
    return replace(dates, ambiguity=doubt)


def refuse_unreadable(
    table: Table, name: str, quantities: ParsedColumn, rows: NDArray[np.int64], fix: str
) -> None:
    """Raise if any of these rows could not be read, or could be read in two ways."""
    if len(bad := rows[quantities.unreadable[rows]]):
        text = quoted(spell(table.columns[name].iloc[bad[0]]))
        others = f", nor are {len(bad) - 1:,} more" if len(bad) > 1 else ""
        raise InputError(
            f"{table.where(int(bad[0]))}: {text} in {name!r} is no number or date like the rest of the "
            f"column{others}. {fix.replace('VALUE', text)}"
        )
    if quantities.ambiguity:
        raise quantities.ambiguity

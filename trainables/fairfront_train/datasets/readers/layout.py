"""Finds the table in the lines of a text file or the rows of a sheet."""

import re
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fairfront_train.datasets import limits
from fairfront_train.datasets.cells.table import (
    BLANK,
    SECOND_HEADER,
    TITLE,
    Origin,
    ReadRequest,
    Table,
    build_table,
)
from fairfront_train.datasets.cells.values import is_missing, name_key, quoted, value_key
from fairfront_train.errors import InputError

SAMPLE_RECORDS = 100
_CELLS_PER_BLOCK = 1_000_000
_NUMERIC = re.compile(r"\s*[-+−($€£]*[.,]?\d[\d\s.,:/'%$€£)eE+-]*")
_TOTAL = re.compile(r"(grand )?totals?:?", re.IGNORECASE)
_EMPTY_ROW = "empty row"
_MOST_FURTHER_HEADERS = 3
_QUALTRICS_ID = re.compile(r"""\s*\{["']ImportId["']""")
_SURVEYMONKEY_KINDS = ("Response", "Open-Ended Response")


class Line(NamedTuple):
    line: int
    cells: list[str]
    """A blank line has none."""


def best_header(sample: Sequence[Line], wanted: Sequence[str]) -> tuple[int, int]:
    """The index of the record that holds most of the wanted names, and how many it holds."""
    keys = {name_key(name) for name in wanted}
    best = (0, 0, 0)
    for index, (_, cells) in enumerate(sample):
        found = len(keys.intersection(map(name_key, cells)))
        best = max(best, (found, _filled(cells), -index))
        if found == len(keys) > 1:
            break
    return -best[2], best[0]


def usual_width(sample: Sequence[Line]) -> int:
    widths = Counter(len(cells) for _, cells in sample if _filled(cells))
    return max(widths, key=lambda width: (widths[width], width), default=0)


def tabulate(records: Iterable[Line], source: str, request: ReadRequest, unit: str, **form: Any) -> Table:
    skipped = defaultdict[str, list[int]](list)
    records = _without_blanks(records, skipped[BLANK])
    sample = list(islice(records, max(SAMPLE_RECORDS, (request.options.header or 0) + 20)))
    if not any(_filled(cells) for _, cells in sample):
        raise InputError(f"{source} is empty.")
    limits.check_shape(source, 0, max(len(cells) for _, cells in sample))
    names, header, first = _find_names(sample, source, request)
    above = [line for line, cells in sample[:first] if _filled(cells) and line != header]
    # With no header to mark where the table starts, these may be rows, and so count as dropped.
    skipped[TITLE if header else "line above the table"] += above
    further = _further_headers(sample[first:], names, request)
    skipped[SECOND_HEADER] += [line for line, _ in sample[first : first + further]]
    first += further
    rows = _rows(chain(sample[first:], records), names, f"{source}, {unit}", skipped)
    lines, columns = _columns(rows, len(names), source)
    if lines.size > 1 and _ends_in_total(columns, names, request):
        skipped["row of totals"].append(int(lines[-1]))
        lines, columns = lines[:-1], [column.iloc[:-1] for column in columns]
    skipped[BLANK] = [line for line in skipped[BLANK] if line > header]
    if len(names) == 1 or unit == "row":
        # This is how a single column, or a sheet, holds a row with no values.
        skipped[_EMPTY_ROW] += skipped.pop(BLANK)
    table = build_table(Origin(source, lines, unit), names, columns, **form, header=header)
    table.typed = False
    for reason, numbers in skipped.items():
        if numbers:
            table.skipped_lines[source, unit, reason] = numbers
            if reason not in (TITLE, BLANK, _EMPTY_ROW):
                table.skipped[reason] = len(numbers)
    return table


def _without_blanks(records: Iterable[Line], blank: list[int]) -> Iterator[Line]:
    for record in records:
        if record.cells:
            yield record
        else:
            blank.append(record.line)


def _is_known(names: Sequence[str], cells: Sequence[str], request: ReadRequest) -> bool:
    """Whether one of these cells is a category that the model was trained on."""
    return any(
        cell.strip() and value_key(cell) in request.categories.get(name_key(name), ())
        for name, cell in zip(names, cells, strict=False)
    )


def _filled(cells: Sequence[str]) -> int:
    return sum(1 for cell in cells if cell.strip())


def _find_names(sample: list[Line], source: str, request: ReadRequest) -> tuple[list[str], int, int]:
    """The column names, the line of the header (0 without one), and the index of the first row."""
    given, header = request.options.columns, request.options.header
    if header:
        index = next((index for index, record in enumerate(sample) if record.line == header), None)
        if index is None:
            raise InputError(f"{source}: no row starts on line {header}, which `header` names.")
        named = not given
    else:
        index, found = best_header(sample, request.wanted)
        if header == 0 and not given:
            raise InputError("With `header: 0`, name the columns in order: `columns: [age, sex, ...]`.")
        named = not given or (header is None and found == len(set(map(name_key, request.wanted))) > 0)
        if not found or not named:
            index = _first_full(sample, skip_words=not given)
    if named and not (given and len(set(sample[index].cells)) < len(sample[index].cells) == len(given)):
        return _fitted(sample[index].cells, sample[index + 1 :]), sample[index].line, index + 1
    names = _given_names(sample[index:], source, request)
    if named or header:
        return names, sample[index].line, index + 1
    return names, 0, index


def _first_full(sample: list[Line], skip_words: bool) -> int:
    """The first record below the titles. Of two rows of words above numbers, the lower names the columns."""
    width = usual_width(sample)
    most = max(_filled(cells) for _, cells in sample)
    for index, (_, cells) in enumerate(sample):
        is_comment = cells[0].startswith("#") and len(cells) != width
        if len(cells) >= width - 1 and _filled(cells) >= min(2, most) and not is_comment:
            below = sample[index + 1 :]
            lower = skip_words and _is_second_header(below) and _filled(below[0].cells) >= _filled(cells)
            return index + lower
    return 0


def _given_names(sample: list[Line], source: str, request: ReadRequest) -> list[str]:
    layouts = [request.options.columns or [], *request.shorter_layouts]
    width = usual_width(sample)
    for names in layouts:
        if len(names) == width:
            return list(names)
    if len(layouts[0]) < width and not any(_filled(cells[len(layouts[0]) :]) for _, cells in sample):
        return list(layouts[0])
    raise InputError(f"{source} has {width} columns, and `columns` names {len(layouts[0])}.")


def _fitted(names: list[str], below: list[Line]) -> list[str]:
    """Trim or extend the header to the width of the rows."""
    width = usual_width(below)
    if len(names) > width > 0 and not _filled(names[width:]):
        return names[:width]
    if len(names) == width - 1 and all(cells[-1].strip() for _, cells in below if len(cells) == width):
        # R writes row names without a heading. They differ from row to row, unlike most other first columns.
        firsts = [cells[0] for _, cells in below if len(cells) == width]
        if len(set(firsts)) == len(firsts) == sum(len(cells) > 1 for _, cells in below) > 2:
            return ["", *names]
    return [names[0].removeprefix("# "), *names[1:]]


def _further_headers(records: Sequence[Line], names: Sequence[str], request: ReadRequest) -> int:
    """How many of the records below the header hold units, questions or other names."""
    most = _MOST_FURTHER_HEADERS if request.rules.knows_survey_headers else 1
    for count in range(min(most, len(records)) if request.options.header != 0 else 0, 0, -1):
        tops, below = records[:count], records[count:]
        if request.rules.knows_survey_headers and _ends_survey_header(tops[-1].cells, below):
            return count
        if request.second_header and all(
            _is_second_header([top, *below]) and not _is_known(names, top.cells, request) for top in tops
        ):
            return count
    return 0


def _ends_survey_header(cells: Sequence[str], below: Sequence[Line]) -> bool:
    """Qualtrics ends its header with each question's id, and SurveyMonkey with the kind of its answers."""
    if any(_QUALTRICS_ID.match(cell) for cell in cells):
        return True
    kinds = [place for place, cell in enumerate(cells) if cell.strip() in _SURVEYMONKEY_KINDS]
    recurs = any(other[place : place + 1] == [cells[place]] for place in kinds for _, other in below)
    return bool(kinds) and not recurs and (len(kinds) > 1 or not cells[0].strip())


def _is_second_header(records: Sequence[Line]) -> bool:
    """Whether the first record has words (names, units) where the others have numbers."""
    if len(records) < 4:
        return False
    top, words = records[0].cells, 0
    below = [cells for _, cells in records[1:20] if len(cells) == len(top)]
    for cell, column in zip(top, zip(*below, strict=True), strict=False):
        if _NUMERIC.fullmatch(cell) or (cell.strip() and cell in column):
            return False
        present = [other for other in column if not is_missing(other.strip())]
        if present and all(_NUMERIC.fullmatch(other) for other in present):
            words += not is_missing(cell.strip()) or cell.strip() == "-"
    return words > 0


def _rows(
    records: Iterator[Line], names: list[str], place: str, skipped: dict[str, list[int]]
) -> Iterator[Line]:
    width = len(names)
    empty: list[Line] = []
    note: Line | None = None
    for record in records:
        cells = record.cells
        if len(cells) != width:
            filled = _filled(cells)
            if not filled:
                skipped[BLANK if len(cells) == 1 else _EMPTY_ROW].append(record.line)
                continue
            if (filled == 1 and len(cells) < width - 1) or cells[0].startswith("#"):
                # A lone cell is a footnote if no row follows it.
                note = note if cells[0].startswith("#") else note or record
                skipped["comment or footnote"].append(record.line)
                continue
            if len(cells) < width or _filled(cells[width:]):
                raise _ragged(record, width, place)
            del cells[width:]
        if not any(cells) and width > 1:
            empty.append(record)
        elif note:
            raise _ragged(note, width, place)
        elif cells == names and width > 1:
            skipped["repeated header"].append(record.line)
        else:
            if empty:
                # Only empty rows at the end are a spreadsheet's leftovers; others keep their place.
                yield from empty
                empty = []
            yield record
    skipped[_EMPTY_ROW] += [record.line for record in empty]


def _ragged(record: Line, width: int, place: str) -> InputError:
    return InputError(
        f"{place} {record.line} has {len(record.cells)} fields where the table has {width} "
        f"(it starts {quoted(record.cells[0])}). Correct it, and put quotes around any value that holds the "
        "separator; or set `separator` or `header`, if they were misread."
    )


def _columns(rows: Iterator[Line], width: int, source: str) -> tuple[Any, list[pd.Series]]:
    """Blocks of rows go into Arrow as they come, since a Python string takes ten times the memory."""
    lines, blocks = array("q"), []
    while True:
        cells: list[str] = []
        for line, row in islice(rows, max(1, _CELLS_PER_BLOCK // width)):
            lines.append(line)
            cells += row
        if not cells:
            break
        limits.check_shape(source, len(lines), width)
        by_column = np.arange(len(cells)).reshape(-1, width).T.ravel()
        blocks.append(pc.utf8_trim_whitespace(pa.array(cells, pa.large_string())).take(by_column))
    columns = []
    for position in range(width):
        pieces = [block.slice(position * (len(block) // width), len(block) // width) for block in blocks]
        columns.append(pd.Series(pd.arrays.ArrowExtensionArray(pa.chunked_array(pieces, pa.large_string()))))
    return np.array(lines, dtype=np.int64), columns


def _ends_in_total(columns: list[pd.Series], names: list[str], request: ReadRequest) -> bool:
    name, first = next((pair for pair in zip(names, columns, strict=True) if pair[1].iloc[-1]), ("", None))
    if first is None or len(columns) == 1 or not _TOTAL.fullmatch(first.iloc[-1]):
        return False
    return bool((first == first.iloc[-1]).sum() == 1) and not _is_known([name], [first.iloc[-1]], request)

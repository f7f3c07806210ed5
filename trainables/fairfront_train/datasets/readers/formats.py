"""Parquet, JSON Lines, workbooks and ARFF."""

import io
import json
import re
import warnings
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from fairfront_train.datasets import limits
from fairfront_train.datasets.cells.table import Origin, ReadRequest, Table, from_frame, numbered
from fairfront_train.datasets.cells.values import spell
from fairfront_train.datasets.readers.files import failing_as
from fairfront_train.datasets.readers.layout import SAMPLE_RECORDS, Line, best_header, tabulate
from fairfront_train.datasets.spec import ReadOptions
from fairfront_train.errors import InputError, suggest

_ARFF_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_ARFF_ATTRIBUTE = re.compile(rf"@attribute\s+({_ARFF_QUOTED}|[^\s{{]+)\s*(.*)", re.IGNORECASE)
_ARFF_VALUE = re.compile(rf"(?:^|,)\s*+({_ARFF_QUOTED}|[^,]*+)\s*+(?=,|$)")


def read_parquet(file: Path | io.BytesIO, source: str) -> Table:
    with failing_as(source, "Parquet", pa.ArrowException), pq.ParquetFile(file) as parquet:
        about = parquet.metadata
        limits.check_shape(source, about.num_rows, about.num_columns)
        stored = sum(about.row_group(group).total_byte_size for group in range(about.num_row_groups))
        # Repeated values take next to no room in the file, and their full room in memory.
        limits.check_size(source, max(stored, 4 * about.num_rows * about.num_columns), copies=3)
        return from_arrow(parquet.read(), source, "Parquet")


def from_arrow(table: pa.Table, source: str, form: str) -> Table:
    # Without pandas' metadata, an index that was saved is a column like any other.
    frame = table.flatten().to_pandas(ignore_metadata=True, integer_object_nulls=True)
    return from_frame(frame, numbered(source, len(frame)), format=form)


def read_json(content: bytes, source: str) -> Table:
    """One object a line, or one list of objects."""
    limits.check_memory(source, 10 * len(content))
    whole = content.lstrip()[:1] == b"["
    texts = [(0, content)] if whole else list(enumerate(content.splitlines()))
    rows: list[Any] = []
    lines: list[int] = []
    for before, text in texts:
        if text.strip():
            try:
                rows.append(json.loads(text))
            except (ValueError, RecursionError) as error:
                line, fault = before + getattr(error, "lineno", 1), getattr(error, "msg", "too large")
                raise InputError(
                    f"{source}, line {line} is no JSON ({fault}). Write one object a line, or a list of them."
                ) from error
            lines.append(before + 1)
    if len(rows) == 1 and _is_by_column(rows[0]):
        raise InputError(f'{source} is saved column by column. Save it with `to_json(orient="records")`.')
    rows = rows[0] if whole else rows
    origin = numbered(source, len(rows)) if whole else Origin(source, np.array(lines, dtype=np.int64))
    names: dict[str, None] = {}
    for position, row in enumerate(rows):
        if not isinstance(row, dict):
            raise InputError(
                f'{source}, {origin.unit} {origin.lines[position]} is no object like {{"age": 3}}.'
            )
        rows[position] = row = dict(_flattened(row, ""))
        names.update(dict.fromkeys(row))
        limits.check_shape(source, position, len(names))
    limits.check_memory(source, 16 * len(rows) * len(names))
    columns = {name: pd.Series([row.get(name) for row in rows], dtype=object) for name in names}
    return from_frame(pd.DataFrame(columns, index=range(len(rows))), origin, format="JSON")


def _is_by_column(document: Any) -> bool:
    """Whether this is what pandas writes by default: {"age": {"0": 31, "1": 45}}."""
    columns = document.values() if isinstance(document, dict) and document else [None]
    return all(isinstance(column, dict) and all(map(str.isdigit, column)) for column in columns)


def _flattened(row: dict[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for name, value in row.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def read_workbook(content: bytes, source: str, request: ReadRequest) -> Table:
    # Each engine has errors of its own for a damaged file, and warns of styles that do not matter here.
    with failing_as(source, "a workbook", Exception), warnings.catch_warnings(action="ignore"):
        if content.startswith(b"PK"):
            with zipfile.ZipFile(io.BytesIO(content)) as archive:
                limits.check_size(source, sum(member.file_size for member in archive.infolist()), copies=4)
        with pd.ExcelFile(io.BytesIO(content)) as book:
            sheet = _choose_sheet(book, source, request)
            return tabulate(_sheet_rows(book, sheet), source, request, "row", format="Excel", sheet=sheet)


def _sheet_rows(book: pd.ExcelFile, sheet: str, count: int | None = None) -> Iterator[Line]:
    frame = book.parse(sheet, header=None, dtype=object, na_filter=False, nrows=count)
    for line, row in enumerate(frame.to_numpy().tolist(), 1):
        cells = [spell(cell) for cell in row]
        yield Line(line, cells if any(cells) else [])


def _choose_sheet(book: pd.ExcelFile, source: str, request: ReadRequest) -> str:
    sheets = [str(name) for name in book.sheet_names]
    if request.options.sheet is not None:
        if (sheet := str(request.options.sheet)) not in sheets:
            raise InputError(f"{source} has no sheet {sheet!r}. {suggest(sheet, sheets)}")
        return sheet
    samples = {
        sheet: [row for row in _sheet_rows(book, sheet, SAMPLE_RECORDS) if row.cells] for sheet in sheets
    }
    found = {sheet: best_header(rows, request.wanted)[1] for sheet, rows in samples.items() if rows}
    best = [sheet for sheet in found if found[sheet] == max(found.values())]
    if len(best) > 1:
        raise InputError(
            f"{source} has several sheets that may hold the data ({', '.join(map(repr, best))}). "
            f"Name one: `sheet: {best[0]}`."
        )
    return best[0] if best else sheets[0]


def read_arff(content: bytes, source: str) -> Table:
    """Values are taken as they stand: published files hold some that their header does not declare."""
    stripped = ((number, line.decode().strip()) for number, line in enumerate(content.splitlines(), 1))
    lines = ((number, line) for number, line in stripped if line and not line.startswith("%"))
    kinds: list[tuple[str, str]] = []
    for _, line in lines:
        if attribute := _ARFF_ATTRIBUTE.match(line):
            kinds.append((_unquoted(attribute[1]), attribute[2]))
        elif line.lower().startswith("@data"):
            break
    first = list(islice(lines, 1))
    if not kinds or not first:
        raise InputError(f"{source} needs @attribute lines, then @data and the rows, to be read as ARFF.")
    request = ReadRequest(replace(ReadOptions(), header=0, columns=[name for name, _ in kinds]))
    records = (
        Line(number, _arff_cells(line, f"{source}, line {number}")) for number, line in chain(first, lines)
    )
    table = tabulate(records, source, request, "line", format="ARFF")
    table.nominal = {name for name, kind in kinds if kind.startswith("{")}
    return table


def _arff_cells(line: str, place: str) -> list[str]:
    if line.startswith("{"):
        raise InputError(f"{place} is sparse ARFF, which is not read. Save the file as dense ARFF or CSV.")
    if "'" not in line and '"' not in line:
        return line.split(",")
    return [_unquoted(value) for value in _ARFF_VALUE.findall(line)]


def _unquoted(value: str) -> str:
    if not re.fullmatch(_ARFF_QUOTED, value):
        return value
    escapes = {"n": "\n", "r": "\r", "t": "\t"}
    return re.sub(r"\\(.)", lambda match: escapes.get(match[1], match[1]), value[1:-1])

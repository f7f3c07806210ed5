"""CSV and its relatives.

The standard library splits the lines, because it alone reports the line of a fault and refuses a quote that
never closes; pandas pads short rows, and Arrow reads the rest of the file into the open quote.
"""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from fairfront_train.datasets import limits
from fairfront_train.datasets.cells.table import ReadRequest, Table
from fairfront_train.datasets.readers.layout import SAMPLE_RECORDS, Line, best_header, tabulate, usual_width
from fairfront_train.errors import InputError

_SEPARATORS = "\t;,| "
"""In order of preference: a comma may be a decimal mark, and a space part of a value."""
_NO_SEPARATOR = "\x1f"
_NAMED = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
_SAMPLE_BYTES = 2**20
_EXCEL_HINT = re.compile(rb'"?sep=(.)"?(?=[\r\n])')


def read_delimited(content: bytes, source: str, request: ReadRequest, encoding: str) -> Table:
    csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_CELL_CHARACTERS))
    separator = request.options.separator
    if hint := _EXCEL_HINT.match(content):
        content, separator = content[hint.end() :], separator or hint[1].decode()
    separator = _NAMED.get(separator, separator) if separator else _find_separator(content, request)
    if len(separator) != 1 or separator in '"\r\n':
        raise InputError(f"`separator` is one character, `tab` or `space`, not {separator!r}.")
    splitter = _NO_SEPARATOR if _is_one_column(content, separator, request) else separator
    quoting = not (splitter == "\t" and _has_bare_quotes(content))
    records = _records(content, source, splitter, strict=True, quoting=quoting)
    return tabulate(records, source, request, "line", format="CSV", separator=separator, encoding=encoding)


def _lines(content: bytes) -> io.TextIOWrapper:
    return io.TextIOWrapper(io.BytesIO(content), encoding="utf-8", errors="replace", newline=None)


def _records(content: bytes, source: str, separator: str, *, strict: bool, quoting: bool) -> Iterator[Line]:
    lines: Any = _lines(content)
    if separator == " ":
        lines = (line.replace("\t", " ").strip(" \n") + "\n" for line in lines)
    elif re.search(rb'" +[\r\n' + re.escape(separator.encode()) + rb"]", content[:_SAMPLE_BYTES]):
        padded = re.compile(rf'(?<!")((?:"")*") +(?=[\n{re.escape(separator)}])')
        lines = (padded.sub(r"\1", line) for line in lines)
    reader = csv.reader(
        lines,
        delimiter=separator,
        skipinitialspace=True,
        strict=strict,
        quoting=csv.QUOTE_MINIMAL if quoting else csv.QUOTE_NONE,
    )
    line = 1
    try:
        for cells in reader:
            yield Line(line, cells)
            line = reader.line_num + 1
    except csv.Error as error:
        if "field limit" in str(error):
            fault = (
                f"a cell is longer than {limits.MAX_CELL_CHARACTERS:,} characters, which is the limit. "
                "Is a quote left open?"
            )
        else:
            fault = 'a quoted value does not end where its field does. Write a quote inside a value as "".'
        raise InputError(f"{source}, line {line}: {fault}") from error


def _sample(content: bytes, separator: str) -> list[Line]:
    sample: list[Line] = []
    with suppress(InputError):
        for record in _records(content[:_SAMPLE_BYTES], "", separator, strict=False, quoting=True):
            sample += [record] if record.cells else []
            if len(sample) == SAMPLE_RECORDS:
                break
    return sample


def _is_one_column(content: bytes, separator: str, request: ReadRequest) -> bool:
    """Whether the header is the one wanted name alone. No program quotes a separator that it does not use."""
    if len(request.wanted) != 1 or request.options.columns:
        return False
    sample = _sample(content, separator)
    index, found = best_header(sample, request.wanted)
    if not found or len(sample[index].cells) > 1:
        return False
    # A row name, as R writes it, or a separator at the end of each line, does give a second field.
    rows = [cells for _, cells in sample[index + 1 :]]
    numbered = all(len(cells) == 2 and cells[0].isdigit() for cells in rows) and len(rows) > 2
    return not (numbered or all(len(cells) > 1 and not cells[-1] for cells in rows))


def _find_separator(content: bytes, request: ReadRequest) -> str:
    start = content[:_SAMPLE_BYTES]

    def fit(separator: str) -> tuple[int, bool, float]:
        sample = _sample(start, separator)
        width = usual_width(sample)
        found = best_header(sample, request.wanted)[1]
        if width < 2 and not found:
            return 0, False, 0.0
        regular = sum(len(cells) == width for _, cells in sample) / len(sample)
        return found, width == len(request.options.columns or ()), round(regular, 1)

    present = [separator for separator in _SEPARATORS if separator.encode() in start or separator == ","]
    fits = {separator: fit(separator) for separator in present}
    best = max(present, key=fits.__getitem__)
    return best if any(fits[best]) else ","


def _has_bare_quotes(content: bytes) -> bool:
    """Whether this is a TSV in which quotes are text: each line is a whole row, and quotes do not pair up."""
    if b'"' not in content or len({line.count("\t") for line in _lines(content) if line.strip()}) != 1:
        return False
    paired = re.compile(r' *"([^"]|"")*+" *')
    return any(
        cell.startswith('"') and not paired.fullmatch(cell)
        for line in _lines(content)
        for cell in line.rstrip("\n").split("\t")
    )

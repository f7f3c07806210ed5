"""What every reader returns: named columns whose cells are not yet interpreted."""

import math
import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairfront_train.datasets import limits
from fairfront_train.datasets.cells.rules import LATEST, Rules
from fairfront_train.datasets.cells.values import is_number, name_key, quoted, spell, value_key
from fairfront_train.datasets.spec import ReadOptions
from fairfront_train.errors import InputError, suggest

SECOND_HEADER = "row of names or units"
TITLE = "above the header"
BLANK = "blank"
_MOST_LINES_LISTED = 10
VECTORS = "vectors"
"""The name of a matrix that came without one."""


@dataclass(frozen=True)
class ReadRequest:
    """The options and hints that a reader is given."""

    options: ReadOptions = field(default_factory=ReadOptions)
    wanted: Sequence[str] = ()
    """Columns that the caller will ask for. They tell the header from the rows above it."""
    shorter_layouts: Sequence[Sequence[str]] = ()
    """Other names for a file without a header, by its width: rows to predict may lack the label."""
    second_header: bool = True
    """Whether a first row with words above numbers may be skipped, as one of names or units."""
    derive: str | None = None
    """The task that will be derived, so that a huge corpus can pass over rows of no use to it."""
    rules: Rules = LATEST
    categories: Mapping[str, Collection[str]] = field(default_factory=dict)
    """A model's categories by `name_key`. A row that holds one is data, and no row of units or totals."""
    likely_encoding: str | None = None
    """The encoding of the study's file, which later files may or may not share."""


@dataclass(frozen=True)
class Origin:
    """The source and the line numbers of some consecutive rows."""

    source: str
    lines: NDArray[np.int64]
    unit: str = "line"


@dataclass
class Table:
    origins: list[Origin]
    columns: dict[str, pd.Series]
    matrices: dict[str, NDArray[Any]] = field(default_factory=dict)
    """Blocks of vectors, a row for each row."""
    form: dict[str, dict[str, Any]] = field(default_factory=dict)
    """How each source was read."""
    typed: bool = True
    """Whether the source tells the number 1 from the text "1"."""
    strings: set[str] = field(default_factory=set)
    """Columns whose cells came as strings."""
    nominal: set[str] = field(default_factory=set)
    """Columns that the source declares categorical."""
    beside_vectors: bool = False
    """Whether the columns annotate the vectors, and so are not inputs unless asked for."""
    repeats: dict[str, str] = field(default_factory=dict)
    """The columns that were renamed because an earlier one had their name, with that name."""
    shapes: dict[str, tuple[int, ...]] = field(default_factory=dict)
    """The shape that a matrix's rows had before they were flattened, if they had several axes."""
    unaligned: dict[str, int] = field(default_factory=dict)
    """Arrays that were set aside because their length is not the table's, with that length."""
    parts: NDArray[np.int64] | None = None
    """Each row's split, when each split came from its own source."""
    skipped: Counter[str] = field(default_factory=Counter)
    """How many lines were skipped because they are not data rows, by reason."""
    unusable: dict[str, NDArray[np.bool_]] = field(default_factory=dict)
    """Rows that a study must drop, by reason."""
    cell_files: bool = False
    """Whether the rows are those of the papers' four files, in order from the first of pos_pos."""
    usual_train_rows: int | None = None
    """How many rows of this corpus its paper trains on."""
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """What is worth saying of rows to predict, but is no reason to doubt or refuse them."""
    skipped_lines: dict[tuple[str, str, str], list[int]] = field(default_factory=dict)
    """The lines that gave no row, by their source, its word for a line, and the reason."""
    rules: Rules = LATEST

    def __len__(self) -> int:
        return sum(len(origin.lines) for origin in self.origins)

    @property
    def source(self) -> str:
        return " + ".join(dict.fromkeys(origin.source for origin in self.origins))

    @property
    def names(self) -> list[str]:
        return [*self.columns, *self.matrices]

    def where(self, row: int) -> str:
        for origin in self.origins:
            if row < len(origin.lines):
                break
            row -= len(origin.lines)
        return f"{origin.source}, {origin.unit} {origin.lines[row]}"

    def skips(self) -> list[tuple[str, str]]:
        """Each reason for which lines gave no row, with a sentence that names those lines."""
        found = []
        for (source, unit, reason), lines in self.skipped_lines.items():
            listed = ", ".join(map(str, sorted(lines)[:_MOST_LINES_LISTED]))
            if len(lines) > _MOST_LINES_LISTED:
                listed += f" and {len(lines) - _MOST_LINES_LISTED:,} more"
            found.append((reason, f"{source}: skipped {unit}{'s' * (len(lines) > 1)} {listed} ({reason})."))
        return found

    def lookup(self, name: str) -> str | None:
        """Return the table's own spelling of a column name, or None."""
        if name in self.columns or name in self.matrices:
            return name
        alike = [own for own in self.names if name_key(own) == name_key(name)]
        return alike[0] if len(alike) == 1 else None

    def find(self, name: str, setting: str) -> str:
        """As `lookup`, but raise an error that names the `setting` if there is no such column."""
        if (own := self.lookup(name)) is not None:
            return own
        if name in self.unaligned:
            raise InputError(
                f"{self.source}: {name!r} has {self.unaligned[name]:,} rows, and the vectors {len(self):,}."
            )
        advice = suggest(name, self.names)
        if not self.columns:
            advice = "It holds vectors alone: name the table of their labels with `table: labels.csv`."
        if not self.typed and any(is_number(value_key(own)) for own in self.columns):
            advice += " If the file has no header, name its columns in order: `columns: [age, sex, ...]`."
        raise InputError(f"{self.source} has no column {name!r} (`{setting}`). {advice}")

    def find_role(self, name: str, setting: str) -> str:
        """As `find`, for a column that must hold one value a row and have its name to itself."""
        own = self.find(name, setting)
        if own in self.matrices:
            raise InputError(f"{self.source}: {own!r} (`{setting}`) holds vectors, not one value a row.")
        for repeat, first in self.repeats.items():
            if first == own and not self.columns[repeat].equals(self.columns[own]):
                raise InputError(
                    f"{self.source} has two different columns named {own!r} (`{setting}`). "
                    "Rename one, or name all columns in order with `columns: [...]`."
                )
        return own


def build_table(origin: Origin, names: Iterable[object], cells: Iterable[pd.Series], **form: Any) -> Table:
    """A table whose columns have names of their own, and hold one dtype each."""
    table = Table([origin], {}, form={origin.source: form})
    given = [" ".join(spell(name).replace("\ufeff", "").split()) for name in names]
    limits.check_shape(origin.source, len(origin.lines), len(given))
    taken, uses = set(given), Counter[str]()
    for position, (name, column) in enumerate(zip(given, cells, strict=True)):
        if not name and (column.isna() | (column == "")).all():
            continue
        own = name = name or f"Unnamed: {position}"
        while uses[name] and own in taken:
            own = f"{name}.{uses[name]}"
            uses[name] += 1
        if own != name:
            table.repeats[own] = name
            table.warnings.append(
                f"Two columns are named {quoted(name)}; the later is read as {quoted(own)}."
            )
        uses[name] = max(uses[name], 1)
        taken.add(own)
        _add(table, own, column if _counts_rows(column.index) else column.reset_index(drop=True))
    return table


def _counts_rows(index: pd.Index) -> bool:
    return isinstance(index, pd.RangeIndex) and (index.start, index.step, index.name) == (0, 1, None)


def from_frame(frame: pd.DataFrame, origin: Origin | None = None, **form: Any) -> Table:
    origin = origin or numbered("the DataFrame", len(frame))
    names, cells = list(frame.columns), [column for _, column in frame.reset_index(drop=True).items()]
    return build_table(origin, names, cells, **(form or {"format": "DataFrame"}))


def with_index_columns(frame: pd.DataFrame, wanted: Iterable[str]) -> pd.DataFrame:
    """Copy the levels of the index that are asked for, and that no column stands for, into columns."""
    lacking = set(map(name_key, wanted)) - {name_key(str(name)) for name in frame.columns}
    levels = {
        str(name): frame.index.get_level_values(position).array
        for position, name in enumerate(frame.index.names)
        if name is not None and name_key(str(name)) in lacking
    }
    return frame.assign(**levels) if levels else frame


def from_matrix(array: NDArray[Any], source: str, form: str) -> Table:
    table = Table([numbered(source, len(array))], {}, form={source: {"format": form}})
    add_matrix(table, VECTORS, array)
    return table


def add_matrix(table: Table, name: str, array: NDArray[Any]) -> None:
    table.matrices[name] = array.reshape(len(array), math.prod(array.shape[1:]))
    if array.ndim > 2:
        table.shapes[name] = array.shape[1:]


def numbered(source: str, rows: int) -> Origin:
    return Origin(source, np.arange(1, rows + 1), "row")


def is_unnamed(name: str) -> bool:
    return re.fullmatch(r"Unnamed: \d+(\.\d+)?|__index_level_\d+__", name) is not None


def as_text(cells: pd.Series) -> pd.Series:
    return pd.Series([spell(cell) for cell in cells.tolist()], dtype=object)


def _add(table: Table, name: str, cells: pd.Series) -> None:
    if isinstance(cells.dtype, pd.CategoricalDtype):
        table.nominal.add(name)
        cells = cells.astype(object)
    elif isinstance(cells.dtype, pd.SparseDtype):
        cells = cells.sparse.to_dense()
    elif isinstance(cells.dtype, pd.ArrowDtype) and cells.dtype.kind == "O":
        cells = cells.astype(object)
    elif cells.dtype == np.float16:
        cells = cells.astype(np.float32)
    if cells.dtype.kind not in "fiub" and pd.api.types.infer_dtype(cells) in ("string", "bytes"):
        table.strings.add(name)
    if cells.dtype == object:
        if (matrix := _stacked(table, name, cells)) is not None:
            table.matrices[name] = matrix
            return
        inferred = cells.infer_objects()
        # Integers with missing values would become floats, which spell 1 as 1.0 and round long ids.
        widened = inferred.dtype.kind == "f" and pd.api.types.infer_dtype(cells) == "integer"
        cells = as_text(cells) if widened or inferred.dtype == object else inferred
    table.columns[name] = cells


def _stacked(table: Table, name: str, cells: pd.Series) -> NDArray[Any] | None:
    """The matrix of a column whose cells are embeddings."""
    first = next((cell for cell in cells if cell is not None), None)
    if not isinstance(first, list | tuple | np.ndarray) or len(first) < 2:
        return None
    if not any(isinstance(item, float | np.floating) for item in first):
        return None
    for row, cell in enumerate(cells):
        if not isinstance(cell, list | tuple | np.ndarray) or len(cell) != len(first):
            raise InputError(f"{table.where(row)}: {name!r} holds no vector of {len(first)} numbers.")
    try:
        return np.array(cells.tolist(), dtype=np.float32)
    except (ValueError, TypeError) as error:
        raise InputError(f"{table.source}: the vectors in {name!r} hold more than numbers.") from error

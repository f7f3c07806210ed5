"""Tables of figures over seeds, beside the figures that a paper published."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import fmean, stdev
from typing import Any, NamedTuple

import pandas as pd
import rich.table

from fairfront.reporting.formats import percent
from fairfront.reporting.tables.writer import Column, Row, Table, markdown_text, to_csv
from fairfront.system.files import write_atomically

_BLANK = "–"


class Published(NamedTuple):
    """A figure in percent, as the paper prints it."""

    mean: str
    deviation: str | None = None

    def __str__(self) -> str:
        return " ± ".join(filter(None, self))


@dataclass(frozen=True)
class Measured:
    """A fraction, measured once under each seed."""

    values: Sequence[float]
    published: Published | None = None

    @property
    def spread(self) -> tuple[float | None, float | None]:
        """The mean, and the standard deviation if there are several seeds."""
        return fmean(self.values) if self.values else None, stdev(self.values) if self.values[1:] else None

    def joined(self, separator: str) -> str:
        figure = " ± ".join(percent(each) for each in self.spread if each is not None) or _BLANK
        return figure + (f"{separator}[{self.published}]" if self.published else "")


Cell = Measured | str | int | float | None


@dataclass(frozen=True)
class ResultTable:
    title: str
    columns: dict[str, str]
    """Each column's name in CSV, and its heading."""
    rows: list[dict[str, Cell]]
    """A key that is not among the columns appears only in the CSV file."""
    notes: list[str] = field(default_factory=list)
    in_summary: bool = True
    most_typeset: int | None = None
    """LaTeX gets no more rows than this, since a table there must fit on a page."""

    def frame(self) -> pd.DataFrame:
        rows = [
            {name: value for key, cell in row.items() for name, value in _csv_cells(key, cell).items()}
            for row in self.rows
        ]
        if not rows:
            return pd.DataFrame(columns=list(self.columns))
        frame = pd.DataFrame(rows)
        return frame[sorted(frame.columns, key=lambda name: name.startswith("published_"))]

    def markdown(self) -> str:
        parts = [f"## {markdown_text(self.title)}", self._table().markdown(), *map(markdown_text, self.notes)]
        return "\n\n".join(parts) + "\n"

    def latex(self) -> str:
        table, caption = self._table(), " ".join([f"{self.title}.", *self.notes])
        return replace(table, rows=table.rows[: self.most_typeset], caption=caption).latex("scriptsize")

    def for_terminal(self) -> rich.table.Table:
        # The paper's figure goes under ours, since a terminal is narrow.
        return self._table(separator="\n").terminal(wrap_figures=True)

    def write(self, stem: Path) -> None:
        write_atomically(stem.with_suffix(".csv"), to_csv(self.frame()))
        write_atomically(stem.with_suffix(".md"), self.markdown())
        write_atomically(stem.with_suffix(".tex"), self.latex())

    def _table(self, separator: str = " ") -> Table:
        columns = [
            Column(heading, figures=not any(isinstance(row.get(key), str) for row in self.rows))
            for key, heading in self.columns.items()
        ]
        return Table(
            columns, [Row([_shown(row.get(key), separator) for key in self.columns]) for row in self.rows]
        )


def _shown(cell: Cell, separator: str) -> str:
    if isinstance(cell, Measured):
        return cell.joined(separator)
    if isinstance(cell, float):
        return f"{cell:.4g}"
    if isinstance(cell, int):
        return f"{cell:,}"
    return _BLANK if cell is None else cell


def _csv_cells(key: str, cell: Cell) -> dict[str, Any]:
    if not isinstance(cell, Measured):
        return {key: cell}
    mean, deviation = cell.spread
    cells = {f"{key}_mean": mean, f"{key}_sd": deviation}
    for suffix, figure in zip(("mean", "sd"), cell.published or (), strict=False):
        if figure is not None:
            cells[f"published_{key}_{suffix}"] = float(f"{figure}e-2")
    return cells

"""Tables of figures over seeds, as CSV, Markdown, LaTeX and terminal text."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean, stdev
from typing import Any, NamedTuple

import pandas as pd
import rich.table

from fairfront.reporting.display import Spread
from fairfront.reporting.files import write_text
from fairfront.reporting.tables import latex_text, markdown_text, to_csv
from fairfront.system.terminal import printable

_BLANK = "–"
_LONGEST_UNWRAPPED = 45


class Published(NamedTuple):
    """In percent, as the paper prints it."""

    mean: str
    deviation: str | None = None

    def __str__(self) -> str:
        return " ± ".join(filter(None, self))


@dataclass(frozen=True)
class Measured:
    """A fraction under each seed."""

    values: Sequence[float]
    published: Published | None = None

    @property
    def spread(self) -> Spread | None:
        if not self.values:
            return None
        return Spread(fmean(self.values), stdev(self.values) if len(self.values) > 1 else None)

    def joined(self, separator: str) -> str:
        return f"{self.spread or _BLANK}" + (f"{separator}[{self.published}]" if self.published else "")


Cell = Measured | str | int | float | None


@dataclass(frozen=True)
class ResultTable:
    title: str
    columns: dict[str, str]
    """Each column's name in CSV, and its heading."""
    rows: list[dict[str, Cell]]
    """A key that is no column is for the CSV alone."""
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
        rule = ["---" if is_text else "---:" for is_text in self._text_columns()]
        header, *rows = ([markdown_text(cell) for cell in row] for row in self._lines())
        table = "\n".join(f"| {' | '.join(cells)} |" for cells in [header, rule, *rows])
        return "\n\n".join([f"## {markdown_text(self.title)}", table, *map(markdown_text, self.notes)]) + "\n"

    def latex(self) -> str:
        """For the booktabs package."""
        lines = self._lines(self.most_typeset)
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        share = 0.75 / max(1, sum(width > _LONGEST_UNWRAPPED for width in widths))
        alignments = [
            "r" if not is_text else "l" if width <= _LONGEST_UNWRAPPED else rf"p{{{share:.2f}\textwidth}}"
            for is_text, width in zip(self._text_columns(), widths, strict=True)
        ]
        # The \\ that ends a row would take a star that begins the next for its own.
        header, *rows = (re.sub(r"^\*", "{*}", " & ".join(map(latex_text, row))) + r" \\" for row in lines)
        return "\n".join(
            [
                r"\begin{table*}",
                r"\centering\scriptsize",
                rf"\begin{{tabular}}{{{''.join(alignments)}}}",
                *(r"\toprule", header, r"\midrule", *rows, r"\bottomrule"),
                r"\end{tabular}",
                rf"\caption{{{latex_text(' '.join([f'{self.title}.', *self.notes]))}}}",
                "\\end{table*}\n",
            ]
        )

    def for_terminal(self) -> rich.table.Table:
        columns = (
            rich.table.Column(printable(name), justify="left" if is_text else "right", overflow="fold")
            for name, is_text in zip(self.columns.values(), self._text_columns(), strict=True)
        )
        table = rich.table.Table(*columns, box=None, pad_edge=False)
        for row in self.rows:
            # The paper's figure goes under ours, since a terminal is narrow.
            cells = (row.get(key) for key in self.columns)
            table.add_row(
                *(c.joined("\n") if isinstance(c, Measured) else printable(_shown(c)) for c in cells)
            )
        return table

    def write(self, stem: Path) -> None:
        write_text(stem.with_suffix(".csv"), to_csv(self.frame()))
        write_text(stem.with_suffix(".md"), self.markdown())
        write_text(stem.with_suffix(".tex"), self.latex())

    def _lines(self, most: int | None = None) -> list[list[str]]:
        rows = ([_shown(row.get(key)) for key in self.columns] for row in self.rows[:most])
        return [list(self.columns.values()), *rows]

    def _text_columns(self) -> list[bool]:
        return [any(isinstance(row.get(key), str) for row in self.rows) for key in self.columns]


def _shown(cell: Cell) -> str:
    if isinstance(cell, Measured):
        return cell.joined(" ")
    if isinstance(cell, float):
        return f"{cell:.4g}"
    if isinstance(cell, int):
        return f"{cell:,}"
    return _BLANK if cell is None else cell


def _csv_cells(key: str, cell: Cell) -> dict[str, Any]:
    if not isinstance(cell, Measured):
        return {key: cell}
    mean, deviation = cell.spread[:2] if cell.spread else (None, None)
    cells = {f"{key}_mean": mean, f"{key}_sd": deviation}
    for suffix, figure in zip(("mean", "sd"), cell.published or (), strict=False):
        if figure is not None:
            cells[f"published_{key}_{suffix}"] = float(f"{figure}e-2")
    return cells

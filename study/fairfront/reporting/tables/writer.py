"""The one table writer. In each of its forms, users' text stays text."""

import html
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from fairfront.system.terminal import printable

if TYPE_CHECKING:
    import pandas as pd
    import rich.table

_LONGEST_UNWRAPPED = 45
# Where commas are decimal points, a spreadsheet also starts a cell after a semicolon or a line feed.
_FORMULA_START = re.compile(r"(^|[;\n])(?=[\s\"]*[-=+@＝＋－＠])")
_SIGN_OR_NUMBER = re.compile(r"[-+]((\d+\.?\d*|\.\d+)([eE][-+]?\d+)?)?")
_MARKDOWN_SIGNS = re.compile(r"[\\`*_\[\]{}|~#!]|^[-+]")
_MARKDOWN_LIST_NUMBER = re.compile(r"^(\d+)([.)])(?= |$)")
# Not every renderer honours a backslash before these; the last three would start a link.
_MARKDOWN_ENTITIES = re.compile(r"[&<>$@]|:(?=//)|(?<=www)\.", re.IGNORECASE)
_CSS = {"bold": "font-weight:bold", "dim": "opacity:0.7", "italic": "font-style:italic"}
_LATEX = str.maketrans(
    {sign: "\\" + sign for sign in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}"}
    | {"±": r"$\pm$", "†": r"\dag{}", "–": "--", "λ": r"$\lambda$"}
    | {"Δ": r"$\Delta$", "ŷ": r"$\hat{y}$", "×": r"$\times$"}
)


class Column(NamedTuple):
    heading: str
    figures: bool = False
    """Figures are aligned to the right, and text to the left."""


class Cell(NamedTuple):
    """Text with a style that only Markdown shows."""

    text: str
    link: str | None = None
    code: bool = False

    def __str__(self) -> str:
        return self.text


class Row(NamedTuple):
    cells: Sequence[str | Cell]
    style: str | None = None
    """`bold`, `dim` or `italic`. Only a terminal and HTML show it."""


@dataclass(frozen=True)
class Table:
    """Cells that are ready to be read by a person. For unrounded values, see `to_csv`."""

    columns: Sequence[Column]
    rows: Sequence[Row]
    caption: str = ""

    def lines(self) -> list[list[str]]:
        """The headings, and then each row's cells."""
        return [[column.heading for column in self.columns], *(list(map(str, r.cells)) for r in self.rows)]

    def text(self) -> list[str]:
        """Aligned lines of plain text, which are never wrapped."""
        from rich.cells import cell_len

        lines = [[printable(cell).replace("\n", "\\n") for cell in line] for line in self.lines()]
        widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]

        def padded(cell: str, column: Column, width: int) -> str:
            space = " " * (width - cell_len(cell))
            return space + cell if column.figures else cell + space

        return ["  ".join(map(padded, line, self.columns, widths)).rstrip() for line in lines]

    def terminal(self, *, wrap_figures: bool = False) -> "rich.table.Table":
        """A table for a rich console, which fits it to the terminal's width."""
        from rich import box
        from rich.table import Table as RichTable
        from rich.text import Text

        caption = Text(printable(self.caption), style="table.caption") if self.caption else None
        table = RichTable(
            box=box.SIMPLE_HEAD,
            caption=caption,
            caption_justify="left",
            pad_edge=False,
            collapse_padding=True,
        )
        for heading, figures in self.columns:
            table.add_column(
                Text(printable(heading)),
                justify="right" if figures else "left",
                overflow="fold",
                no_wrap=figures and not wrap_figures,
            )
        for cells, style in self.rows:
            table.add_row(*(Text(printable(cell)) for cell in cells), style=style)
        return table

    def markdown(self) -> str:
        lines = [
            [markdown_text(column.heading) for column in self.columns],
            ["---:" if column.figures else "---" for column in self.columns],
            *(list(map(_markdown_cell, row.cells)) for row in self.rows),
        ]
        table = "\n".join(f"| {' | '.join(cells)} |" for cells in lines)
        return f"{table}\n\n{markdown_text(self.caption)}" if self.caption else table

    def html(self) -> str:
        def line(tag: str, cells: Sequence[str | Cell], style: str | None = None) -> str:
            sides = ("right;white-space:nowrap" if column.figures else "left" for column in self.columns)
            inner = "".join(
                f'<{tag} style="text-align:{side}">{html_text(cell)}</{tag}>'
                for cell, side in zip(cells, sides, strict=True)
            )
            return f'<tr style="{_CSS.get(style or "", "")}">{inner}</tr>'

        head, body = line("th", self.lines()[0]), "".join(line("td", *row) for row in self.rows)
        caption = f'<caption style="caption-side:bottom;text-align:left">{html_text(self.caption)}</caption>'
        return f"<table>{caption}<thead>{head}</thead><tbody>{body}</tbody></table>"

    def latex(self, size: str = "footnotesize") -> str:
        """A floating table that needs the booktabs package. Columns of long text are wrapped."""
        lines = self.lines()
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        share = 0.75 / max(1, sum(width > _LONGEST_UNWRAPPED for width in widths))
        alignments = [
            "r" if column.figures else "l" if width <= _LONGEST_UNWRAPPED else rf"p{{{share:.2f}\textwidth}}"
            for column, width in zip(self.columns, widths, strict=True)
        ]
        # The \\ that ends a row would take a star that begins the next for its own.
        header, *rows = (re.sub(r"^\*", "{*}", " & ".join(map(latex_text, row))) + r" \\" for row in lines)
        return "\n".join(
            [
                r"\begin{table*}",
                rf"\centering\{size}",
                rf"\begin{{tabular}}{{{''.join(alignments)}}}",
                *(r"\toprule", header, r"\midrule", *rows, r"\bottomrule"),
                r"\end{tabular}",
                rf"\caption{{{latex_text(self.caption)}}}",
                "\\end{table*}\n",
            ]
        )


def to_csv(frame: "pd.DataFrame") -> str:
    """CSV in which a spreadsheet finds no formula and a terminal no control character."""
    safe = frame.copy()
    for name in frame.select_dtypes(exclude=["number", "bool"]):
        safe[name] = frame[name].map(_spreadsheet_cell)
    return safe.rename(columns=_spreadsheet_cell).to_csv(index=False, lineterminator="\n")


def markdown_text(text: object, *, code: str | None = None) -> str:
    """The text on one line, such that Markdown shows it as written, in a table cell too.

    What stands between backticks and matches the pattern `code` is left to be shown as code.
    """
    parts = re.split(rf"(?<!\S)(`{code}`)(?!`)", _one_line(text)) if code else [_one_line(text)]
    return "".join(part if place % 2 else _markdown_escaped(part) for place, part in enumerate(parts))


def _markdown_escaped(text: str) -> str:
    escaped = _MARKDOWN_SIGNS.sub(r"\\\g<0>", text)
    escaped = _MARKDOWN_LIST_NUMBER.sub(r"\1\\\2", escaped)
    return _MARKDOWN_ENTITIES.sub(lambda match: f"&#{ord(match.group())};", escaped)


def html_text(text: object) -> str:
    return html.escape(_one_line(text))


def latex_text(text: object) -> str:
    """The text on one line, such that LaTeX runs none of it."""
    return _one_line(text).translate(_LATEX)


def _markdown_cell(cell: str | Cell) -> str:
    text, link, code = cell if isinstance(cell, Cell) else Cell(cell)
    # Nothing can be escaped between backticks, so only a plain name goes there.
    shown = f"`{text}`" if code and re.fullmatch(r"[\w.]+", text) else markdown_text(text)
    if not link:
        return shown
    address = re.sub(r"[\s()<>|\\]", lambda match: f"%{ord(match.group()):02X}", link)
    return f"[{shown}]({address})"


def _spreadsheet_cell(value: object) -> object:
    if not isinstance(value, str | list | tuple | dict) or _SIGN_OR_NUMBER.fullmatch(str(value)):
        return value
    return _FORMULA_START.sub(r"\1'", printable(value))


def _one_line(text: object) -> str:
    return " ".join(printable(text).split())

"""`derive`: turns a table of raw tweets into one of Elazar and Goldberg's tasks."""

import numpy as np
import pandas as pd

from fairfront_train.datasets.cells.table import Table
from fairfront_train.datasets.cells.values import name_key, spell
from fairfront_train.datasets.corpora import tweets
from fairfront_train.datasets.spec import DataSpec
from fairfront_train.datasets.splitting.splits import NAMES, read_split_column
from fairfront_train.errors import InputError

NO_SENTIMENT = "no emoji or emoticon of either sentiment"
MIXED = "both sentiments"
DUPLICATE = "duplicate text"


def derive_task(table: Table, spec: DataSpec) -> None:
    """Add the label as a column named after the task, take it out of the text, and mark rows to drop."""
    task = str(spec.derive)
    if table.cell_files:
        raise InputError("The papers' cell files come with their label, so remove `derive`.")
    if not spec.text:
        raise InputError(f"`derive: {task}` reads tweets. Name their column with `text` (--text COL).")
    if task not in map(name_key, [spec.label, *spec.protected_columns]):
        raise InputError(f"`derive: {task}` makes the label, so remove `label: {spec.label}`.")
    column = table.find_role(spec.text_columns[0], "text")
    if (own := table.lookup(task)) == column:
        raise InputError(f"`derive` makes a column {task!r}, which is the name of the text. Rename that.")
    if own is not None:
        table.warnings.append(f"`derive` replaces the data's own column {own!r}.")
        table.columns.pop(own, None)
    cells = table.columns[column]
    derived = [tweets.derive(spell(cell), task) for cell in cells.astype(object).where(cells.notna(), "")]
    labels, texts = (pd.Series(values, dtype=object) for values in zip(*derived, strict=True))
    table.columns[column], table.columns[task] = texts, labels.where(labels != tweets.MIXED).fillna("")
    table.strings.add(task)
    table.unusable |= {
        NO_SENTIMENT: labels.isna().to_numpy(),
        MIXED: (labels == tweets.MIXED).to_numpy(),
        "no text left": (texts == "").to_numpy(),
    }
    if labels.isna().all():
        raise InputError(
            f"{table.source}: no text in {column!r} holds a happy or sad emoji or emoticon, so no sentiment "
            "can be derived. `derive` needs the tweets as they were written."
        )
    _mark_duplicates(table, spec, texts)


def _mark_duplicates(table: Table, spec: DataSpec, texts: pd.Series) -> None:
    """Keep the first copy of each text. A copy in train comes first, so train never depends on test."""
    given = read_split_column(table, table.find_role(spec.split, "split")) if spec.split else table.parts
    usable = np.flatnonzero(~np.logical_or.reduce(list(table.unusable.values())))
    if given is not None:
        usable = usable[np.argsort(given[usable] % (len(NAMES) + 1), kind="stable")]
    seen: dict[str, int] = {}
    copies = np.zeros(len(table), dtype=bool)
    for row, text in zip(usable.tolist(), texts.to_numpy()[usable], strict=True):
        copies[row] = seen.setdefault(text.casefold(), row) != row
    table.unusable[DUPLICATE] = copies

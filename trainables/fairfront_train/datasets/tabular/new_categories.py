"""Reads the categories of new rows in the spelling that train had."""

from collections import Counter
from dataclasses import replace

import numpy as np

from fairfront_train.datasets.cells.table import Table
from fairfront_train.datasets.cells.values import (
    MISSING_AMONG_NUMBERS,
    CodedColumn,
    is_number,
    missing_in,
    positions,
    read_categories,
    read_codes,
    recode,
    truth,
    value_key,
)
from fairfront_train.datasets.dataset import UNKNOWN
from fairfront_train.datasets.spec import ReadOptions
from fairfront_train.datasets.tabular.surprises import warn

_LOST_TO_PANDAS = {"none", "na", "n/a", "null"}
"""`read_csv`, which MLflow uses too, turns these words into missing values."""


def new_categories(
    table: Table, column: str, options: ReadOptions, categories: list[str], codes: bool
) -> CodedColumn:
    """Return the column with each key spelt as in `categories`, where one of them means the same."""
    cells, missing = table.columns[column], missing_in(options, column)
    if codes:
        fractions = any(is_number(key) and "." in key for key in categories)
        names = read_codes(cells, missing, undo_floats=not fractions)
    else:
        names = read_categories(cells, missing)
    respelt = _truths(names.keys, categories)
    if codes and cells.dtype.kind in "fiu":
        # Numbers have lost their zeros, so they are matched by value.
        uses = Counter(map(value_key, categories))
        respelt |= {value_key(key): key for key in categories if uses[value_key(key)] == 1}
        alike = np.isin(names.codes, [code for code, key in enumerate(names.keys) if uses[key] > 1])
        warn(table, column, alike, "is a number that stands for several of train's codes; pass it as text")
    keys = [respelt.get(key, key) for key in names.keys]
    merged = list(dict.fromkeys(keys))
    names = replace(names, codes=recode(names.codes, positions(keys, merged)), keys=merged)
    return _with_lost_words(table, column, names, categories) if table.typed else names


def _truths(keys: list[str], categories: list[str]) -> dict[str, str]:
    """Train's spelling for each spelling of true or false, if those are all that train had."""
    words = [key for key in categories if key and key not in MISSING_AMONG_NUMBERS]
    own = {truth(key): key for key in words}
    if len(words) != 2 or own.keys() != {True, False}:
        return {}
    return {key: own[truth(key)] for key in keys if truth(key) is not None}


def _with_lost_words(table: Table, column: str, names: CodedColumn, categories: list[str]) -> CodedColumn:
    lost = sorted(_LOST_TO_PANDAS.intersection(categories) - set(names.keys))
    if not lost:
        return names
    empty = names.codes == UNKNOWN
    words = " or ".join(map(repr, lost))
    advice = "Pass the file's path, or read it with `keep_default_na=False`"
    if len(lost) > 1 or "" in categories:
        warn(table, column, empty, f"is missing, and may be the category {words} that pandas drops. {advice}")
        return names
    warn(table, column, empty, f"is missing, and is read as the category {words} that pandas drops. {advice}")
    return replace(names, codes=np.where(empty, len(names.keys), names.codes), keys=[*names.keys, *lost])

"""Warns of columns that are read as numbers, though they may be something else."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairfront_train.datasets.cells.date_forms import YEAR_LAST_NUMBERS, hidden_format
from fairfront_train.datasets.cells.values import distinct, spell, value_key

_POSTAL = re.compile(r"(^|[\W_])(zip|post(al)?[\W_]?code|postal|plz|fips|pin[\W_]?code)|zip[\W_]?code", re.I)
_NINES = re.compile(r"-9|-?9+[6-9](\.9+)?")
_LEAST_SHARE = 0.008
"""A value that fewer rows hold does little harm, and may be a true extreme."""


def code_warning(name: str, cells: pd.Series, values: NDArray[np.float64]) -> str | None:
    """Postal codes and the like have no order. `values` are the finite numbers in `cells`."""
    if (values != values.round()).any() or len(np.unique(values)) < 3:
        return None
    if _POSTAL.search(name):
        sign = "is named like a postal code"
    elif cells.dtype.kind in "OU" and any(re.fullmatch(r"0\d{2,}", text) for text in distinct(cells)[1]):
        sign = "has leading zeros, as codes do"
    else:
        return None
    return f"{name!r} is read as a quantity, but {sign}. If it holds codes, set `categorical: [{name}]`."


def date_doubt(name: str, cells: pd.Series, values: NDArray[np.float64], forms: Iterable[str]) -> str | None:
    """Dates such as 072023 are numbers too, but in another order."""
    rows = np.flatnonzero(np.isfinite(values))
    # Equal numbers may be spelt apart, as 2023.1 and 2023.10 are.
    rows = rows[~cells.iloc[rows].duplicated().to_numpy()]
    rows = rows[:: max(1, len(rows) // 2000)]
    texts = distinct(cells.iloc[rows])[1]
    if len(rows) < 2 or not (form := hidden_format(texts, values[rows], forms)):
        return None
    return (
        f"{name!r} holds numbers such as {texts[0]} that may be dates, and as numbers are in another order. "
        f'If they are dates, give their form, as in `date_format: {{{name}: "{form}"}}`; if not, set '
        f"`numeric: [{name}]`."
    )


def date_warning(name: str, cells: pd.Series, values: NDArray[np.float64]) -> str | None:
    """Among features, only a whole year at the end is sign enough of a date."""
    first = map(spell, cells.iloc[np.flatnonzero(np.isfinite(values))[:3]].tolist())
    ends_in_year = all(re.fullmatch(r"\d{1,4}\.?(19|20)\d\d?(\.0)?", text) for text in first)
    return date_doubt(name, cells, values, YEAR_LAST_NUMBERS) if ends_in_year else None


def is_usual_fill(value: float) -> bool:
    """Whether this is one of the numbers, such as -1 or 9999, that people write for a missing value."""
    return value == -1 or _NINES.fullmatch(value_key(value)) is not None


def fill_warning(name: str, cells: pd.Series, values: NDArray[np.float64], dates: bool) -> str | None:
    """A value that many rows share, far from all the others, usually stands for a missing one."""
    levels, counts = np.unique(values[np.isfinite(values)], return_counts=True)
    if len(levels) < 5:
        return None
    common = levels[counts >= max(3, _LEAST_SHARE * len(values))]
    usual = [] if dates else [value for value in common if is_usual_fill(value)]
    fills = []
    for value in sorted({*usual, *np.intersect1d(common, levels[[0, -1]])}):
        rest = np.setdiff1d(levels, [value, *usual])
        if len(rest) < 4 or (value == 0 and not dates):
            continue
        spans_away = max(rest[0] - value, value - rest[-1]) / (rest[-1] - rest[0])
        only_negative = value < 0 <= rest[0] and len(rest) > 10
        if spans_away > 5 or (value in usual and (only_negative or spans_away > 0.5)):
            fills.append(value)
    if not fills:
        return None
    written = ", ".join(
        repr(spell(cells.iloc[int(np.argmax(values == value))])) if dates else value_key(value)
        for value in fills
    )
    return (
        f"{name!r} holds {written} in {np.isin(values, fills).mean():.0%} of the rows, apart from its other "
        f"values. If that stands for a missing value, set `missing: {{{name}: [{written}]}}`."
    )

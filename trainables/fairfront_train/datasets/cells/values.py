"""Decides when two cells hold the same value, and when a cell is missing."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from decimal import Decimal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairfront_train.datasets.dataset import UNKNOWN
from fairfront_train.datasets.spec import ReadOptions, Value

ALWAYS_MISSING = frozenset(
    ["", "?", "NaN", "nan", "<NA>", "NaT", "#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"]
)
MISSING_AMONG_NUMBERS = frozenset(
    ["na", "n/a", "n.a", "nan", "null", "none", "nil", "missing", "-", "--", "–", "—", ".", "\\n"]
)
"""These mean a missing value among numbers. Among categories they may be real: NA can be Namibia."""

_PLAIN_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d{1,2})?|[+-]?\d+,\d{1,2}", re.ASCII)
_WHOLE_AS_FLOAT = re.compile(r"-?(0|[1-9]\d*)[.,]0", re.ASCII)
TRUTHS = {
    **dict.fromkeys(["true", "t", "yes", "y", "1", "wahr", "ja", "vrai", "oui", "verdadero", "sí"], True),
    **dict.fromkeys(["false", "f", "no", "n", "0", "falsch", "nein", "faux", "non", "falso"], False),
}
INVISIBLE = dict.fromkeys(map(ord, "\u200b\u200e\u200f\u2060\ufeff\u00ad"))


def spell(value: object) -> str:
    """Return a cell as text without surrounding space. A null cell gives the empty string."""
    if isinstance(value, str):
        return value.strip()
    if isinstance(value, bytes):
        return value.decode(errors="replace").strip()
    return "" if value is None or value is pd.NA or value is pd.NaT else str(value)


def fold(text: str) -> str:
    """The text without differences of letter case, width and spacing."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).translate(INVISIBLE)
    return " ".join(text.casefold().split())


def value_key(value: object) -> str:
    """Return a key that all spellings of a value share, such as `Male` and `MALE.`, or `1` and `1.0`."""
    key = fold(spell(value))
    if len(key) > 1 and key[-1] == "." and key[-2] != ".":
        key = key[:-1]
    if not _PLAIN_NUMBER.fullmatch(key):
        return key
    # Decimal keeps the long identifiers apart that a float would join.
    digits = format(Decimal(key.replace(",", ".")), "f")
    digits = digits.rstrip("0").rstrip(".") if "." in digits else digits
    return "0" if digits == "-0" else digits


def code_key(value: object) -> str:
    """As `value_key`, but a number keeps its spelling, because 038 and 38 are different codes."""
    key = value_key(value)
    return fold(spell(value)).replace(",", ".") if is_number(key) else key


def truth(key: str) -> bool | None:
    """Whether a `value_key` spells true or false, or None if it spells neither."""
    return TRUTHS.get(key)


def name_key(name: str) -> str:
    """Return a key that all spellings of a column name share, such as `work_hours` and `Work hours`."""
    return re.sub(r"[ _-]+", "", fold(name))


def name_words(name: str) -> str:
    """`PatientNo.`, `patient_no` and `Patient #` all give `patient no`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).replace("#", " no")
    return " ".join(re.findall(r"[^\W_]+", spaced.casefold()))


def missing_in(options: ReadOptions, column: str) -> list[Value]:
    """The values that the user declares missing in a column. The name `*` stands for every column."""
    if not isinstance(options.missing, dict):
        return options.missing
    own = [values for name, values in options.missing.items() if name_key(name) in ("*", name_key(column))]
    return [value for values in own for value in (values if isinstance(values, list) else [values])]


def missing_numbers(options: ReadOptions, column: str) -> list[float]:
    return [float(key) for key in map(value_key, missing_in(options, column)) if is_number(key)]


def is_number(key: str) -> bool:
    return _PLAIN_NUMBER.fullmatch(key) is not None


def is_missing(text: str) -> bool:
    """Whether a cell in a column of numbers or dates is missing."""
    return text in ALWAYS_MISSING or value_key(text) in MISSING_AMONG_NUMBERS


def distinct(cells: pd.Series) -> tuple[NDArray[np.int64], list[str]]:
    """Return each row's index into the column's distinct spellings, and those spellings."""
    # Given a Series, pandas would build an index of the values.
    codes, values = pd.factorize(cells.array if isinstance(cells.dtype, pd.StringDtype) else cells)
    # tolist() would widen a float32, and spell 0.1 as 0.10000000149.
    spellings = [
        spell(value) for value in (values.to_numpy() if cells.dtype.kind == "f" else values.tolist())
    ]
    if (codes < 0).any():
        codes = np.where(codes < 0, len(spellings), codes)
        spellings.append("")
    return codes.astype(np.int64, copy=False), spellings


@dataclass(frozen=True)
class CodedColumn:
    """A column read as categories, with an integer code for each row."""

    codes: NDArray[np.int64]
    """Each row's index into `keys`, or UNKNOWN."""
    keys: list[str]
    """The different values, numbers first and in order, so that codes do not depend on the order of rows."""
    spelled: NDArray[np.int64]
    """Each row's index into `spellings`."""
    spellings: list[str]

    def counts(self, rows: NDArray[np.int64]) -> NDArray[np.int64]:
        return np.bincount(self.codes[rows] + 1, minlength=len(self.keys) + 1)[1:]

    def usual_spellings(self, rows: NDArray[np.int64]) -> list[str]:
        """Return each key's commonest spelling in these rows, or its spelling elsewhere if they lack it."""
        uses = np.bincount(self.spelled[rows], minlength=len(self.spellings))
        code_of = np.full(len(self.spellings), UNKNOWN)
        code_of[self.spelled] = self.codes
        ranked = sorted(zip(-uses, map(len, self.spellings), self.spellings, code_of, strict=True))
        usual = {code: spelling for _, _, spelling, code in reversed(ranked)}
        return [usual.get(code, key) for code, key in enumerate(self.keys)]


def read_categories(cells: pd.Series, missing: Iterable[object] = ()) -> CodedColumn:
    spelled, spellings = distinct(cells)
    return _coded(spelled, spellings, list(map(value_key, spellings)), set(map(value_key, missing)))


def read_codes(
    cells: pd.Series,
    missing: Iterable[object] = (),
    key: Callable[[str], str] = code_key,
    undo_floats: bool = True,
) -> CodedColumn:
    """As `read_categories`, for codes. Cells that are stored as numbers have no spelling to keep."""
    if cells.dtype.kind in "fiub":
        return read_categories(cells, missing)
    spelled, spellings = distinct(cells)
    keys = list(map(key, spellings))
    numbers = [one for one in keys if is_number(one)]
    if undo_floats and all(map(_WHOLE_AS_FLOAT.fullmatch, numbers)):
        # pandas writes 1.0 and 2.0 for a column of whole numbers with an empty cell.
        keys = [one[:-2] if is_number(one) else one for one in keys]
    declared = {key(spell(value)) for value in missing}
    # A number in `missing` has lost its spelling, so it stands for all of them.
    by_value = {value_key(value) for value in missing if not isinstance(value, str)}
    if by_value:
        declared |= {one for one in keys if value_key(one) in by_value}
    return _coded(spelled, spellings, keys, declared)


def _coded(
    spelled: NDArray[np.int64], spellings: list[str], keys: list[str], missing: set[str]
) -> CodedColumn:
    keys = ["" if spelling in ALWAYS_MISSING else key for spelling, key in zip(spellings, keys, strict=True)]
    ordered = sorted(set(keys) - {"", *missing}, key=_order)
    return CodedColumn(positions(keys, ordered)[spelled], ordered, spelled, spellings)


def _order(key: str) -> tuple[int, float, str]:
    return (0, float(key.replace(",", ".")), key) if is_number(key) else (1, 0.0, key)


def positions(keys: list[str], among: list[str]) -> NDArray[np.int64]:
    """Where each key stands in `among`, or UNKNOWN."""
    index = {key: position for position, key in enumerate(among)}
    return np.array([index.get(key, UNKNOWN) for key in keys], dtype=np.int64)


def recode(codes: NDArray[np.int64], new: NDArray[np.int64]) -> NDArray[np.int64]:
    """Return `new[codes]`, except that UNKNOWN stays UNKNOWN."""
    return np.append(new, UNKNOWN)[codes]


def quoted(text: str, longest: int = 40) -> str:
    """Quote a cell or a name, shortened to fit in a message."""
    return repr(text if len(text) <= longest else text[:longest] + "…")

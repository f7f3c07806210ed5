"""The label and the protected columns as classes and groups."""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairfront_train.datasets import limits
from fairfront_train.datasets.cells.doubts import fill_warning, is_usual_fill
from fairfront_train.datasets.cells.quantities import (
    as_written,
    looks_like,
    read_numbers,
    refuse_unreadable,
    table_notation,
)
from fairfront_train.datasets.cells.rules import Rules
from fairfront_train.datasets.cells.table import Table
from fairfront_train.datasets.cells.values import (
    MISSING_AMONG_NUMBERS,
    CodedColumn,
    code_key,
    is_number,
    missing_in,
    positions,
    quoted,
    read_categories,
    read_codes,
    recode,
    spell,
    value_key,
)
from fairfront_train.datasets.dataset import UNKNOWN
from fairfront_train.datasets.spec import DataSpec, Value
from fairfront_train.errors import InputError, suggest

_PARTS = {"median": 2, "tertiles": 3, "quartiles": 4, "quintiles": 5, "deciles": 10}
_MAX_CODES = 10
_MAX_FRACTIONS = 5
_NOT_AVAILABLE = {"na", "n/a", "n.a", "null", "\\n"}
_PLACE = re.compile(r"countr|nation|region|continent", re.IGNORECASE)
_AFFIRMATIVE = re.compile(r"yes|y|true|t|pos|positive|pass|passed|good|high|approved|accepted|granted|hired")
_NEGATED = re.compile(r"(no|not|non)([ _-].*)?")
_PLUS = re.compile(r".*\+(ve)?|\(\+\)")
_MINUS = re.compile(r".*[-−–](ve)?|\([-−–]\)")


def by_column(table: Table, setting: str, values: Mapping[str, Any]) -> dict[str, Any]:
    """Return a setting that is keyed by column, with its keys spelt as the table spells them."""
    return {table.find_role(name, setting): value for name, value in values.items()}


def holds_codes(table: Table, column: str, spec: DataSpec) -> bool:
    """Whether the user or the source declares the column categorical, so that 038 is not 38."""
    declared = column in table.nominal or column in map(table.lookup, spec.categorical)
    return declared and table.rules.keeps_codes_apart


def read_target(table: Table, column: str, spec: DataSpec) -> CodedColumn:
    """Read a column as categories, and apply the user's `cut` and `merge`."""
    read, key = (read_codes, code_key) if holds_codes(table, column, spec) else (read_categories, value_key)
    if column in by_column(table, "cut", spec.cut):
        values, edges = cut_of(table, column, spec)
        table.warnings += filter(None, [fill_warning(column, table.columns[column], values, dates=False)])
        names = in_ranges(values, edges)
    else:
        declared = missing_in(spec, column)
        names = read(table.columns[column], declared)
        if column not in map(table.lookup, spec.categorical) and (missing := _missing_words(column, names)):
            written = [name for name in names.spellings if value_key(name) in missing]
            table.warnings.append(
                f"{', '.join(map(quoted, sorted(set(written))[:5]))} in {column!r} is taken as missing. "
                f"If it is a name, set `categorical: [{column}]`."
            )
            names = read(table.columns[column], [*declared, *missing])
    merges = by_column(table, "merge", spec.merge).get(column)
    return _merged(names, column, merges, key) if merges else names


def _missing_words(column: str, names: CodedColumn) -> set[str]:
    """Return the words that mean a missing value here. NA does beside f and m, but not beside US and DE."""
    words = MISSING_AMONG_NUMBERS.intersection(names.keys)
    others = set(names.keys) - words
    if len(others) < 2:
        return set()
    if all(is_number(key) or key in ("true", "false") for key in others):
        return set(words)
    lengths = {len(key) for key in others - {"yes", "no"} if key.isalpha()}
    is_place = 2 in lengths or (_PLACE.search(column) is not None and lengths != {3})
    return _NOT_AVAILABLE & words - ({"na"} if is_place else set())


def cut_of(table: Table, column: str, spec: DataSpec) -> tuple[NDArray[np.float64], list[float]]:
    """The numbers of a column that `cut` names, and its thresholds."""
    given, numbers = (
        by_column(table, "cut", spec.cut)[column],
        read_numbers(table, column, spec, table_notation(table)),
    )
    if column not in [table.lookup(name) for name in spec.numeric]:
        fix = "`cut` needs numbers. Correct the cell, or declare it with `missing: [VALUE]`."
        refuse_unreadable(table, column, numbers, np.arange(len(table)), fix)
    values = as_written(numbers.values) if table.rules.cuts_as_written else numbers.values
    if isinstance(given, str):
        return values, quantile_edges(values, _PARTS[given])
    edges = sorted(set(given if isinstance(given, list) else [given]))
    if not edges or not np.isfinite(edges).all():
        raise InputError(f"`cut` needs finite thresholds for {column!r}, such as [25, 60].")
    return values, edges


def quantile_edges(values: NDArray[np.float64], parts: int) -> list[float]:
    """Values that cut the rows into so many parts, or into fewer if many are equal. None is then empty."""
    if len(levels := np.unique(finite := values[np.isfinite(values)])) < 2:
        return levels.tolist() or [0.0]
    edges = np.quantile(finite, np.arange(1, parts) / parts, method="higher")
    return np.unique(edges.clip(levels[1])).tolist()


def in_ranges(values: NDArray[np.float64], edges: list[float]) -> CodedColumn:
    texts = [value_key(edge) for edge in edges]
    ranges = [f"<{texts[0]}", *(f"{low} to <{high}" for low, high in pairwise(texts)), f">={texts[-1]}"]
    codes = np.where(np.isnan(values), UNKNOWN, np.searchsorted(edges, values, side="right"))
    return CodedColumn(codes, ranges, np.where(codes < 0, len(ranges), codes), [*ranges, ""])


def is_continuous(levels: NDArray[np.float64], most_codes: int, *, may_be_numbered: bool) -> bool:
    """Of a column's distinct numbers. Classes are often numbered from 0 or 1, however many they are."""
    if len(levels) <= _MAX_FRACTIONS:
        return False
    numbered = may_be_numbered and levels[0] in (0, 1) and levels[-1] - levels[0] + 1 == len(levels)
    return not (levels == levels.round()).all() or (len(levels) > most_codes and not numbered)


def code_of(names: CodedColumn, value: Value, column: str, setting: str) -> int:
    if (code := _position(value, names.keys, column, setting)) is None:
        advice = suggest(spell(value), names.usual_spellings(np.arange(len(names.codes))))
        raise InputError(f"`{setting}` names {spell(value)!r}, which {column!r} does not hold. {advice}")
    return code


def _position(value: Value, names: list[str], column: str, setting: str) -> int | None:
    """Where a setting's value stands among the names. Its spelling counts only among codes that are alike."""
    key = value_key(value)
    alike = [position for position, name in enumerate(names) if value_key(name) == key or name == key]
    if len(alike) < 2:
        return alike[0] if alike else None
    if not isinstance(value, str):
        raise InputError(
            f"`{setting}` names the number {value}, and {column!r} holds the codes "
            f"{' and '.join(quoted(names[position]) for position in alike)}. Put the code in quotes."
        )
    return next((position for position in alike if code_key(names[position]) == code_key(value)), None)


def _merged(
    names: CodedColumn, column: str, merges: dict[Value, list[Value]], key_of: Callable[[object], str]
) -> CodedColumn:
    renamed: dict[int, str] = {}
    for new, members in merges.items():
        for member in members:
            if renamed.setdefault(code_of(names, member, column, "merge"), spell(new)) != spell(new):
                raise InputError(f"`merge` puts {spell(member)!r} of {column!r} under two names.")
    new_keys = [key_of(renamed[code]) if code in renamed else key for code, key in enumerate(names.keys)]
    keys = list(dict.fromkeys(new_keys))
    if all(map(is_number, keys)):
        keys.sort(key=float)
    spellings = list(names.spellings)
    for spelled, code in zip(*np.unique(np.stack([names.spelled, names.codes]), axis=1), strict=True):
        spellings[spelled] = renamed.get(code, spellings[spelled])
    return replace(
        names, codes=recode(names.codes, positions(new_keys, keys)), keys=keys, spellings=spellings
    )


def check_discrete(
    table: Table, column: str, names: CodedColumn, rows: NDArray[np.int64], spec: DataSpec, is_label: bool
) -> None:
    """Refuse a continuous column or one with too many values, and warn of values that may be mistakes."""
    what, limit = ("classes", limits.MAX_CLASSES) if is_label else ("groups", limits.MAX_GROUPS)
    keys = [names.keys[code] for code in np.flatnonzero(names.counts(rows))]
    settled = column in {*table.nominal, *map(table.lookup, [*spec.categorical, *spec.cut])}
    settled = settled or (is_label and spec.task == "classification")
    if (
        not settled
        and len(keys) > _MAX_FRACTIONS
        and looks_like(table.columns[column].iloc[rows], table.rules) == "number"
    ):
        values = read_numbers(table, column, spec, table_notation(table)).values[rows]
        values = values[np.isfinite(values)]
        levels = np.unique(values)
        if len(levels) > _MAX_FRACTIONS:
            cut = f"`cut: {{{column}: [{np.median(values):g}]}}`"
            may_regress = is_label and not spec.is_encoder and table.lookup(spec.label) == column
            cut += ". To predict it as a number, set `task: regression`" if may_regress else " or `quartiles`"
            if is_continuous(levels, _MAX_CODES, may_be_numbered=is_label):
                raise InputError(
                    f"{table.source}: {column!r} looks continuous ({len(keys):,} values from {levels[0]:g} "
                    f"to {levels[-1]:g}). Cut it into {what} at thresholds of your choice, as in {cut}. "
                    f"If the numbers are codes, set `categorical: [{column}]`."
                )
            table.warnings.append(
                f"The {len(keys)} numbers in {column!r} are taken as {what} without an order. If they are a "
                f"scale, cut it, as in {cut}."
            )
    if len(keys) > limit:
        raise InputError(
            f"{table.source}: {column!r} has {len(keys):,} {what}, and the limit is {limit:,}. "
            "Join some with `merge`, or keep some with `select`."
        )
    settled = settled or sorted(keys) == ["+", "-"]
    doubtful = {*MISSING_AMONG_NUMBERS, *_fill_codes(keys)}.intersection(keys)
    for code, spelling in enumerate(names.usual_spellings(rows)):
        if not settled and names.keys[code] in doubtful:
            table.warnings.append(
                f"{quoted(spelling)} is taken as one of the {what} of {column!r}. If it means that the value "
                f"is missing, set `missing: {{{column}: [{quoted(spelling)}]}}`."
            )


def _fill_codes(keys: list[str]) -> list[str]:
    """Those such as -9 or 99 that stand apart from two other values or more. -1 beside 0 and 1 is a scale."""
    numbers = {key: float(key.replace(",", ".")) for key in keys if is_number(key)}
    fills = [key for key, number in numbers.items() if is_usual_fill(number)]
    others = [number for key, number in numbers.items() if key not in fills]
    apart = [key for key in fills if all(abs(numbers[key] - other) > 1 for other in others)]
    return apart if len(keys) - len(fills) >= 2 else []


def intersect(attributes: NDArray[np.int64], names: list[list[str]]) -> tuple[NDArray[np.int64], list[str]]:
    """The groups that the protected columns form together. A row lacking any of them has none."""
    known = (attributes != UNKNOWN).all(axis=1)
    groups = np.full(len(attributes), UNKNOWN)
    codes = np.zeros(int(known.sum()), dtype=np.int64)
    for column, own in zip(attributes[known].T, names, strict=True):
        _, first, codes = np.unique(codes * len(own) + column, return_index=True, return_inverse=True)
    if len(first) > limits.MAX_GROUPS:
        raise InputError(
            f"The protected columns form {len(first):,} groups together, and the limit is "
            f"{limits.MAX_GROUPS}. Name fewer columns, or join groups with `merge`."
        )
    groups[known] = codes
    members = attributes[known][first]
    return groups, [" & ".join(own[code] for own, code in zip(names, row, strict=True)) for row in members]


def choose_positive(classes: list[str], label: str, named: Value | None, rules: Rules) -> int | None:
    """Choose the class that the user names, or else the one that means yes, or else the last in order."""
    keys = [value_key(name) for name in classes]
    if named is not None:
        if len(classes) != 2:
            raise InputError(
                f"`positive` is for a label with two classes, and {label!r} has {len(classes)}. "
                "Remove it, or join classes with `merge`."
            )
        if (position := _position(named, classes, label, "positive")) is None:
            raise InputError(
                f"`positive` names {spell(named)!r}, which is no class of {label!r}. "
                f"{suggest(spell(named), classes)}"
            )
        return position
    if len(classes) != 2:
        return None
    first, second = (bool(_AFFIRMATIVE.fullmatch(key)) - bool(_NEGATED.fullmatch(key)) for key in keys)
    if first == second and rules.knows_signs:
        first, second = (bool(_PLUS.fullmatch(key)) - bool(_MINUS.fullmatch(key)) for key in keys)
    return 0 if first > second else 1


def python_values(classes: list[str], is_text: bool) -> list[Value]:
    """The classes as a DataFrame of the user's data would hold them."""
    # As numbers, the codes 250.1 and 250.10 would be one class.
    if not is_text and len(set(map(value_key, classes))) == len(classes):
        if all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", name) for name in classes):
            return [int(name) for name in classes]
        if all(re.fullmatch(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?", name) for name in classes):
            return [float(name) for name in classes]
        if {name.lower() for name in classes} == {"true", "false"}:
            return [name.lower() == "true" for name in classes]
    return list(classes)

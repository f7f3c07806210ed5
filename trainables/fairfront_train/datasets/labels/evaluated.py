"""The labels, groups and weights of rows on which a finished model, or a column of scores, is judged."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairfront_train.datasets.cells.quantities import read_numbers, refuse_unreadable, table_notation
from fairfront_train.datasets.cells.table import Table
from fairfront_train.datasets.cells.values import CodedColumn, quoted, recode
from fairfront_train.datasets.dataset import UNKNOWN, Schema, Split
from fairfront_train.datasets.labels.annotations import Roles, read_targets, restrict_to_rows
from fairfront_train.datasets.labels.kept import KeptRows
from fairfront_train.datasets.labels.targets import (
    check_discrete,
    choose_positive,
    code_of,
    intersect,
    read_target,
)
from fairfront_train.datasets.labels.weights import read_weights, scaled_weights
from fairfront_train.datasets.spec import DataSpec, Value
from fairfront_train.datasets.splitting.splits import read_persons
from fairfront_train.errors import InputError

_LEAST_ROWS = 10
_SMALL_GROUP = 30
_MOST_LISTED = 10


def as_the_study_read(table: Table, spec: DataSpec, keys: Mapping[str, Any]) -> DataSpec:
    """The spec, filled in with a study's keys as far as these rows have their values and columns."""
    categorical, numeric = ([*keys.get(key, ()), *getattr(spec, key)] for key in ("categorical", "numeric"))
    spec = replace(spec, cut=keys.get("cut", {}) | spec.cut, categorical=categorical, numeric=numeric)
    for key, loss in (("weight", "all rows count equally"), ("group_by", "each row counts as a person")):
        column = None if getattr(spec, key) else keys.get(key)
        if column and table.lookup(column):
            spec = replace(spec, **{key: column})
        elif column:
            table.warnings.append(f"{table.source} lacks the study's `{key}` column {column!r}, so {loss}.")

    def held(column: str, values: list[Value]) -> list[Value]:
        names = read_target(replace(table, warnings=[]), table.find_role(column, "protected"), spec)
        return [value for value in values if _code(names, value) is not None]

    merges = {
        column: {name: held(column, members) for name, members in merged.items()}
        for column, merged in keys.get("merge", {}).items()
    }
    spec = replace(spec, merge=merges | spec.merge)
    # A choice by any other column, such as the year, described the study's rows and not these.
    targets = {table.lookup(column) for column in (spec.label, *spec.protected_columns)} - {None}
    chosen = {
        column: own for column, own in keys.get("select", {}).items() if table.lookup(column) in targets
    }
    return replace(spec, select={column: held(column, own) for column, own in chosen.items()} | spec.select)


def evaluated_rows(table: Table, spec: DataSpec, trained: Schema | None = None) -> tuple[Schema, Split]:
    """The rows that count, with no features. Whatever is left out or in doubt goes to `table.warnings`.

    The classes are those of the `trained` model, if there is one. The groups are always the rows' own, so
    that a group which the study never saw counts in every gap.
    """
    roles = Roles.find(table, spec)
    assert roles.label is not None
    targets = read_targets(table, roles, spec)
    kept, weights = _kept_rows(table, roles, spec, targets)
    rows = kept.rows
    for column, names in targets.items():
        check_discrete(table, column, names, rows, spec, is_label=column == roles.label)
    kept.check_losses(targets, needs_two=False)
    if trained is None:
        labels, classes = restrict_to_rows(targets[roles.label], rows)
        if len(classes) < 2:
            raise InputError(f"{table.source}: {roles.label!r} has one class, {quoted(classes[0])}.")
        positive = choose_positive(classes, roles.label, spec.positive, table.rules)
    else:
        classes, positive = trained.classes, trained.positive
        labels = _as_classes(table, roles.label, targets[roles.label], classes, rows)

    codes, attributes = [], {}
    for column, given in zip(roles.protected, spec.protected_columns, strict=True):
        known = trained.attributes[given] if trained else None
        own, attributes[given if trained else column] = _groups(table, column, targets[column], rows, known)
        codes.append(own[rows])
    members = np.stack(codes, axis=1)
    _check_sizes(table, " & ".join(map(repr, roles.protected)), members)
    groups, group_names = intersect(members, list(attributes.values()))
    sizes = np.bincount(groups[groups != UNKNOWN])
    if small := [f"{name!r} ({n})" for name, n in zip(group_names, sizes, strict=True) if n < _SMALL_GROUP]:
        table.warnings.append(
            f"Groups with under {_SMALL_GROUP} rows make the figures unstable: {_some(small)}."
        )
    persons = read_persons(table, roles.group_by)[rows] if roles.group_by else None
    features = np.empty((len(rows), 0), np.float32)
    split = Split(features, labels[rows], groups, members, persons, rows, scaled_weights(weights, rows))
    return Schema(roles.label, classes, positive, attributes, group_names), split


def read_scores(table: Table, name: str, spec: DataSpec, rows: NDArray[np.int64]) -> NDArray[np.float64]:
    """These rows' scores. A row without one is refused, as leaving it out could flatter the model."""
    column = table.find_role(name, "scores")
    if setting := dict(Roles.find(table, spec).pairs()).get(column):
        raise InputError(f"{column!r} is named twice, by `{setting}` and by `scores`.")
    numbers = read_numbers(table, column, spec, table_notation(table))
    refuse_unreadable(table, column, numbers, rows, "`scores` needs a number in every row.")
    if len(bad := rows[~np.isfinite(numbers.values[rows])]):
        raise InputError(
            f"{table.where(int(bad[0]))}: {column!r} has no finite score ({len(bad):,} such rows in all). "
            "Fill those in, or take the rows out."
        )
    return numbers.values[rows]


def _kept_rows(
    table: Table, roles: Roles, spec: DataSpec, targets: Mapping[str, CodedColumn]
) -> tuple[KeptRows, NDArray[np.float64] | None]:
    kept, weights = KeptRows(table), None
    kept.select(spec, targets)
    kept.drop(targets[str(roles.label)].codes == UNKNOWN, "no label")
    if roles.weight:
        weights = read_weights(table, roles.weight, spec, kept.rows)
        kept.drop(weights == 0, "weight 0")
    dropped = ", ".join(f"{count:,} ({reason})" for reason, count in kept.dropped.items())
    if not kept.mask.any():
        raise InputError(f"{table.source} has no rows to evaluate. Left out: {dropped or 'none'}.")
    if dropped:
        table.warnings.append(f"Some rows are left out: {dropped}.")
    return kept, weights


def _code(names: CodedColumn, value: Value) -> int | None:
    with suppress(InputError):
        return code_of(names, value, "", "")
    return None


def _as_classes(
    table: Table, column: str, names: CodedColumn, classes: list[str], rows: NDArray[np.int64]
) -> NDArray[np.int64]:
    mapping = np.full(len(names.keys), UNKNOWN)
    for position, name in enumerate(classes):
        if (code := _code(names, name)) is not None:
            mapping[code] = position
    labels = recode(names.codes, mapping)
    if len(unseen := rows[labels[rows] == UNKNOWN]):
        raise InputError(
            f"{table.where(int(unseen[0]))}: {quoted(names.spellings[names.spelled[unseen[0]]])} in "
            f"{column!r} is no class of the model, which has {_some(list(map(quoted, classes)))}. Turn it "
            "into one with `merge` or `cut`, or leave its rows out with `select`."
        )
    if absent := [quoted(name) for code, name in enumerate(classes) if code not in labels[rows]]:
        table.warnings.append(f"No row's {column!r} is {_some(absent)}, so some metrics cannot be measured.")
    return labels


def _groups(
    table: Table, column: str, names: CodedColumn, rows: NDArray[np.int64], known: list[str] | None
) -> tuple[NDArray[np.int64], list[str]]:
    """Each row's group in one column, and the groups' names. Those that are `known` keep their spelling."""
    codes, groups = restrict_to_rows(names, rows)
    if missing := np.count_nonzero(codes[rows] == UNKNOWN):
        table.warnings.append(f"{missing:,} rows have no {column!r}, and count in no gap or leakage of it.")
    if known is None:
        return codes, groups
    spelt = {_code(names, name): name for name in known}
    held = np.flatnonzero(names.counts(rows))
    groups = [spelt.get(int(code), name) for code, name in zip(held, groups, strict=True)]
    for some, others, where in ((groups, known, "in the study"), (known, groups, "among these rows")):
        if lacking := [quoted(name) for name in some if name not in others]:
            table.warnings.append(
                f"No {column!r} was {_some(lacking)} {where}, so gaps and leakage are between other groups "
                "than on the card."
            )
    return codes, groups


def _check_sizes(table: Table, protected: str, members: NDArray[np.int64]) -> None:
    stated = members[(members != UNKNOWN).all(1)]
    for groups in (stated, *stated.T):
        if np.count_nonzero(np.unique(groups, axis=0, return_counts=True)[1] >= _LEAST_ROWS) < 2:
            raise InputError(
                f"{table.source}: gaps and leakage need two groups with {_LEAST_ROWS} rows or more in every "
                f"protected column, and {protected} has fewer among its {len(stated):,} rows."
            )


def _some(names: list[str]) -> str:
    return ", ".join(names[:_MOST_LISTED]) + ", ..." * (len(names) > _MOST_LISTED)

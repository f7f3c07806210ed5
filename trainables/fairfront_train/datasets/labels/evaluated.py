"""The labels, groups and weights of rows on which a finished model, or a column of scores, is judged."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairfront_train.datasets.cells.doubts import fill_warning
from fairfront_train.datasets.cells.quantities import (
    as_written,
    read_numbers,
    refuse_unreadable,
    table_notation,
)
from fairfront_train.datasets.cells.table import Table
from fairfront_train.datasets.cells.values import CodedColumn, quoted, recode, truth, value_key
from fairfront_train.datasets.dataset import NUMBERS, UNKNOWN, Schema, Split
from fairfront_train.datasets.labels.annotations import Roles, read_label, restrict_to_rows
from fairfront_train.datasets.labels.kept import KeptRows
from fairfront_train.datasets.labels.numbers import NumericLabel
from fairfront_train.datasets.labels.targets import (
    by_column,
    check_discrete,
    choose_positive,
    code_of,
    intersect,
    read_target,
)
from fairfront_train.datasets.labels.weights import read_weights, scaled_weights
from fairfront_train.datasets.response import Response
from fairfront_train.datasets.spec import DataSpec, Value
from fairfront_train.datasets.splitting.splits import read_persons
from fairfront_train.errors import InputError

LEAST_ROWS = 10
_DECISIONS = ["not selected", "selected"]
_SMALL_GROUP = 30
_MOST_LISTED = 10


def as_the_study_read(table: Table, spec: DataSpec, keys: Mapping[str, Any]) -> DataSpec:
    """The spec, filled in with a study's keys as far as these rows have their values and columns."""
    if table.lookup(spec.label) is None:
        table.warnings.append(f"{table.source} has no column {spec.label!r}, so no row has a label.")
        table.columns[spec.label] = pd.Series([""] * len(table), dtype=object)
    categorical, numeric = ([*keys.get(key, ()), *getattr(spec, key)] for key in ("categorical", "numeric"))
    spec = replace(spec, cut=keys.get("cut", {}) | spec.cut, categorical=categorical, numeric=numeric)
    losses = {"weight": "all rows count equally", "group_by": "each row counts as a person"}
    for key, loss in (losses | {"exposure": "each row has an exposure of 1"}).items():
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
    that a group which the study never saw counts in every gap. A row with no label stays, since an outcome is
    often known only for those who were selected.
    """
    roles = Roles.find(table, spec)
    targets, number = read_label(table, roles, spec, is_number=bool(trained.response) if trained else None)
    if spec.asks_regression and not roles.label:
        number = NumericLabel("", np.full(len(table), np.nan))
    discrete = {column: targets[column] for column in (roles.protected if number else targets)}
    if roles.label and (chosen := by_column(table, "select", spec.select).get(roles.label)) is not None:
        names = targets[roles.label]
        is_chosen = np.isin(names.codes, [code_of(names, value, roles.label, "select") for value in chosen])
        targets[roles.label] = replace(names, codes=np.where(is_chosen, names.codes, UNKNOWN))
        spec = replace(spec, select={c: v for c, v in spec.select.items() if table.lookup(c) != roles.label})
    kept, weights = _kept_rows(table, roles, spec, targets)
    rows = kept.rows
    for column, names in discrete.items():
        check_discrete(table, column, names, rows, spec, is_label=column == roles.label)
    kept.check_losses(discrete, needs_two=False)
    if number:
        number = number.checked(table, spec, roles.exposure, rows)
        (labels, classes), positive = restrict_to_rows(number.strata(rows), rows), None
    else:
        labels, classes, positive = _labels(table, spec, roles.label, targets, rows, trained)
    if roles.label and 0 < (lacking := np.count_nonzero(labels[rows] == UNKNOWN)) < len(rows):
        table.warnings.append(
            f"{lacking:,} rows have no label. They count in the gaps that need none and in leakage, and the "
            f"other figures describe only the {len(rows) - lacking:,} labelled rows."
        )

    codes, attributes = [], {}
    for column, given in zip(roles.protected, spec.protected_columns, strict=True):
        known = trained.attributes[given] if trained else None
        own, attributes[given if trained else column] = _groups(table, column, targets[column], rows, known)
        codes.append(own[rows])
    members = np.stack(codes, axis=1)
    stated = members[(members != UNKNOWN).all(1)]
    # A model's other figures can do without a second group.
    if not len(stated) or not (trained or has_two_groups(members)):
        raise InputError(
            f"{table.source}: gaps and leakage need two groups with {LEAST_ROWS} rows or more in every "
            f"protected column, and {' & '.join(map(repr, roles.protected))} has fewer."
        )
    groups, group_names = intersect(members, list(attributes.values()))
    sizes = np.bincount(groups[groups != UNKNOWN])
    if small := [f"{name!r} ({n})" for name, n in zip(group_names, sizes, strict=True) if n < _SMALL_GROUP]:
        table.warnings.append(
            f"Groups with under {_SMALL_GROUP} rows make the figures unstable: {_some(small)}."
        )
    persons = read_persons(table, roles.group_by)[rows] if roles.group_by else None
    features = np.empty((len(rows), 0), np.float32)
    split = Split(features, labels[rows], groups, members, persons, rows, scaled_weights(weights, rows))
    schema = Schema(roles.label or "", classes, positive, attributes, group_names)
    if not number:
        return schema, split
    known = rows[labels[rows] != UNKNOWN]
    response = (
        trained.response if trained else number.response(spec, known, weights) if len(known) else Response()
    )
    exposure = None if number.exposure is None else number.exposure[rows]
    return replace(schema, target=NUMBERS, response=response), replace(
        split, values=number.values[rows], exposure=exposure
    )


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
    table.warnings += filter(None, [fill_warning(column, table.columns[column], numbers.values, dates=False)])
    return as_written(numbers.values[rows])


def _kept_rows(
    table: Table, roles: Roles, spec: DataSpec, targets: Mapping[str, CodedColumn]
) -> tuple[KeptRows, NDArray[np.float64] | None]:
    kept, weights = KeptRows(table), None
    kept.select(spec, targets)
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


def _labels(
    table: Table,
    spec: DataSpec,
    label: str | None,
    targets: Mapping[str, CodedColumn],
    rows: NDArray[np.int64],
    trained: Schema | None,
) -> tuple[NDArray[np.int64], list[str], int | None]:
    """Each row's class, the classes and the positive one."""
    if trained is not None and label:
        return (
            _as_classes(table, label, targets[label], trained.classes, rows),
            trained.classes,
            trained.positive,
        )
    if not label or not targets[label].counts(rows).any():
        return np.full(len(table), UNKNOWN), _DECISIONS, 1
    labels, classes = restrict_to_rows(targets[label], rows)
    if len(classes) > 1:
        return labels, classes, choose_positive(classes, label, spec.positive, table.rules)
    key = value_key(classes[0])
    if (is_positive := truth(key) if spec.positive is None else key == value_key(spec.positive)) is None:
        raise InputError(
            f"{table.source}: {label!r} has one class, {quoted(classes[0])}. Name the `positive` class, or "
            "leave `label` out to measure what needs none."
        )
    return labels, [classes[0], f"not {classes[0]}"], 0 if is_positive else 1


def _as_classes(
    table: Table, column: str, names: CodedColumn, classes: list[str], rows: NDArray[np.int64]
) -> NDArray[np.int64]:
    mapping = np.full(len(names.keys), UNKNOWN)
    for position, name in enumerate(classes):
        if (code := _code(names, name)) is not None:
            mapping[code] = position
    labels = recode(names.codes, mapping)
    if len(unseen := rows[(labels[rows] == UNKNOWN) & (names.codes[rows] != UNKNOWN)]):
        raise InputError(
            f"{table.where(int(unseen[0]))}: {quoted(names.spellings[names.spelled[unseen[0]]])} in "
            f"{column!r} is no class of the model, which has {_some(list(map(quoted, classes)))}. Turn it "
            "into one with `merge` or `cut`, or declare it `missing`."
        )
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


def has_two_groups(members: NDArray[np.int64]) -> bool:
    """Whether each of rows × protected columns has two groups of `LEAST_ROWS`, as do all together."""
    stated = members[(members != UNKNOWN).all(1)]
    sizes = (np.unique(groups, axis=0, return_counts=True)[1] for groups in (stated, *stated.T))
    return all(np.count_nonzero(own >= LEAST_ROWS) >= 2 for own in sizes)


def _some(names: list[str]) -> str:
    return ", ".join(names[:_MOST_LISTED]) + ", ..." * (len(names) > _MOST_LISTED)

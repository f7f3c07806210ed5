"""Which rows a study keeps, and the class, group and split of each."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from fairfront_train.datasets.cells.table import Table
from fairfront_train.datasets.cells.values import CodedColumn, quoted, recode, spell
from fairfront_train.datasets.dataset import NUMBERS, UNKNOWN, UNLABELLED, Schema
from fairfront_train.datasets.labels.annotations import Roles, read_label, restrict_to_rows
from fairfront_train.datasets.labels.kept import KeptRows
from fairfront_train.datasets.labels.targets import (
    check_discrete,
    choose_positive,
    intersect,
    read_target,
)
from fairfront_train.datasets.labels.weights import read_weights
from fairfront_train.datasets.spec import NO_LABEL, DataSpec
from fairfront_train.datasets.splitting.assignment import Assignment
from fairfront_train.datasets.splitting.protocols import follow_protocol
from fairfront_train.datasets.splitting.splits import (
    DEV,
    NAMES,
    TEST,
    TRAIN,
    read_persons,
    read_split_column,
    stratified_group_split,
)
from fairfront_train.datasets.splitting.times import Times, read_times, split_by_time
from fairfront_train.errors import InputError
from fairfront_train.metrics import probe_metrics


def assign_rows(table: Table, roles: Roles, spec: DataSpec, seed: int) -> Assignment:
    if roles.label is None and not spec.is_encoder:
        raise InputError(NO_LABEL)
    targets, number = read_label(table, roles, spec)
    persons = read_persons(table, roles.group_by) if roles.group_by else None
    chosen = KeptRows(table)
    if roles.label:
        chosen.drop(targets[roles.label].codes == UNKNOWN, "no label")
    chosen.select(spec, targets)
    splits, weights, times = _given_splits(table, roles, spec, chosen, persons)
    dropped, pool = dict(table.skipped + chosen.dropped), np.flatnonzero(splits == TRAIN)
    if not len(pool):
        reasons = ", ".join(f"{reason}: {count:,}" for reason, count in dropped.items())
        raise InputError(
            f"{table.source} has no rows to train on{f' (dropped for {reasons})' * bool(reasons)}."
        )
    discrete = {column: targets[column] for column in (roles.protected if number else targets)}
    for column, names in discrete.items():
        check_discrete(table, column, names, pool, spec, is_label=column == roles.label)
    chosen.check_losses(discrete)
    if number and roles.label:
        number = number.checked(table, spec, roles.exposure, chosen.rows)
        if not np.ptp(number.values[pool]):
            raise InputError(
                f"{table.source}: the label {roles.label!r} is {number.values[pool[0]]:g} in every train row."
            )
        targets[roles.label] = number.strata(pool)
    if persons is not None:
        persons = _separate_persons(table, persons, splits, str(roles.group_by))

    shares = {split: share for split, share in _shares(spec).items() if not (splits == split).any()}
    if shares and not roles.split_by_time:
        cells = np.zeros(len(pool), dtype=np.int64)
        for names in targets.values():
            cells = np.unique(cells * (len(names.keys) + 1) + names.codes[pool] + 1, return_inverse=True)[1]
        splits[pool] = stratified_group_split(cells, None if persons is None else persons[pool], shares, seed)

    # From here on only train rows decide, so that nothing the search sees depends on the others.
    train, kept = np.flatnonzero(splits == TRAIN), splits != UNKNOWN
    labels, classes = np.zeros(len(table), np.int64), ["rows"]
    if roles.label:
        labels, classes = restrict_to_rows(targets[roles.label], train)
        _check_classes(table, roles.label, targets[roles.label], classes, kept & (labels == UNKNOWN))
    columns = {column: restrict_to_rows(targets[column], train) for column in roles.protected}
    attributes = np.stack([np.where(kept, codes, UNKNOWN) for codes, _ in columns.values()], axis=1)
    attribute_names = {column: names for column, (_, names) in columns.items()}
    groups, group_names = _groups_in_train(attributes, list(attribute_names.values()), train)
    stated = np.logical_and.reduce([targets[column].codes != UNKNOWN for column in roles.protected])
    _check_groups(table, roles, group_names, int((kept & stated & (groups == UNKNOWN)).sum()))

    positive = choose_positive(classes, roles.label, spec.positive, table.rules) if roles.label else None
    if spec.decision and positive is None:
        raise InputError(
            f"`{spec.decision.key}` is for a label with two classes, and {roles.label!r} has {len(classes)}. "
            "Remove it, or join classes with `merge`."
        )
    schema = Schema(
        roles.label or "", classes, positive, attribute_names, group_names, probes=list(roles.probes)
    )
    schema = replace(schema, measures_kept=spec.is_encoder or bool(roles.probes))
    if spec.is_encoder:
        schema = replace(schema, target=UNLABELLED)
    if number:
        schema = replace(
            schema, positive=None, target=NUMBERS, response=number.response(spec, train, weights)
        )
    drawn_splits = [NAMES[split] for split in shares]
    assignment = Assignment(
        schema,
        splits,
        labels,
        groups,
        attributes,
        persons,
        dropped,
        drawn_splits,
        weights=weights,
        times=times,
        values=number.values if number else None,
        exposure=number.exposure if number else None,
        probes=_probes(table, roles, spec, train),
    )
    return follow_protocol(assignment, table, spec, seed)


def _probes(table: Table, roles: Roles, spec: DataSpec, train: NDArray[np.int64]) -> NDArray[np.int64] | None:
    columns = {column: read_target(table, column, spec) for column in roles.probes}
    for column, names in columns.items():
        check_discrete(table, column, names, train, spec, is_label=True)
        if np.count_nonzero(names.counts(train)) < 2:
            raise InputError(f"{table.source}: the probe {column!r} needs two classes in the train rows.")
    if len({metric.name for metric in probe_metrics(roles.probes)}) < len(columns):
        raise InputError("Two of `probes` differ only in case or punctuation. Rename one column.")
    return np.stack([names.codes for names in columns.values()], 1) if columns else None


def _shares(spec: DataSpec) -> dict[int, float]:
    dev, test = spec.dev_fraction, spec.test_fraction
    if not (dev > 0 and test > 0 and dev + test < 1):
        raise InputError(
            f"`dev_fraction` and `test_fraction` must be above 0 and add up to less than 1, not {dev} and "
            f"{test}."
        )
    return {DEV: dev, TEST: test}


def _given_splits(
    table: Table, roles: Roles, spec: DataSpec, kept: KeptRows, persons: NDArray[np.int64] | None
) -> tuple[NDArray[np.int64], NDArray[np.float64] | None, Times | None]:
    """Each row's given split (train by default), the weights and the times. A row needs each."""
    splits = np.full(len(table), TRAIN) if table.parts is None else table.parts
    weights = times = None
    if roles.split:
        splits = read_split_column(table, roles.split)
        kept.drop(splits == UNKNOWN, "no split")
    if roles.weight:
        weights = read_weights(table, roles.weight, spec, kept.rows)
        kept.drop(weights == 0, "weight 0")
    if roles.split_by_time and kept.mask.any():
        times = read_times(table, roles.split_by_time, spec, kept.rows)
        kept.drop(np.isnan(times.values), "no time")
        splits[kept.mask] = split_by_time(times.values[kept.mask], _shares(spec), roles.split_by_time)
        if persons is not None:
            # Moving a person's later rows to their first split would let a model learn from the future.
            earliest = np.full(persons.max() + 1, TEST)
            np.minimum.at(earliest, persons[kept.mask], splits[kept.mask])
            kept.drop(splits != earliest[persons], f"{roles.group_by} is in an earlier split")
    return np.where(kept.mask, splits, UNKNOWN), weights, times


def _separate_persons(
    table: Table, persons: NDArray[np.int64], splits: NDArray[np.int64], column: str
) -> NDArray[np.int64]:
    """Refuse a person in two splits. Number people split by split, so test rows affect no train code."""
    kept = np.flatnonzero(splits != UNKNOWN)
    earliest = np.full(persons.max() + 1, TEST)
    np.minimum.at(earliest, persons[kept], splits[kept])
    if len(crossing := kept[splits[kept] != earliest[persons[kept]]]):
        row = int(crossing[0])
        raise InputError(
            f"{table.where(row)}: {column!r} {quoted(spell(table.columns[column].iloc[row]))} is in both "
            f"{NAMES[earliest[persons[row]]]} and {NAMES[splits[row]]}; "
            f"{len(np.unique(persons[crossing])):,} in all cross the given splits. Let fairfront split the "
            "rows, or remove `group_by`."
        )
    codes = np.full(len(persons), UNKNOWN)
    codes[kept] = np.unique(splits[kept] * len(earliest) + persons[kept], return_inverse=True)[1]
    return codes


def _check_classes(
    table: Table, label: str, names: CodedColumn, classes: list[str], unseen: NDArray[np.bool_]
) -> None:
    if unseen.any():
        # Dropping these rows would flatter the accuracy.
        row = int(np.argmax(unseen))
        raise InputError(
            f"{table.where(row)}: the class {quoted(names.spellings[names.spelled[row]])} of {label!r} is in "
            f"no train row (train has {', '.join(map(quoted, classes[:10]))}). Join it to one of them with "
            "`merge`, or leave its rows out with `select`."
        )
    if len(classes) < 2:
        raise InputError(
            f"{table.source}: the label {label!r} has one class, {quoted(classes[0])}. A study needs two or "
            "more."
        )


def _groups_in_train(
    attributes: NDArray[np.int64], names: list[list[str]], train: NDArray[np.int64]
) -> tuple[NDArray[np.int64], list[str]]:
    groups, group_names = intersect(attributes, names)
    held = np.isin(np.arange(len(group_names)), groups[train])
    kept_names = [name for name, kept in zip(group_names, held, strict=True) if kept]
    return recode(groups, np.where(held, np.cumsum(held) - 1, UNKNOWN)), kept_names


def _check_groups(table: Table, roles: Roles, groups: list[str], unseen: int) -> None:
    protected = " & ".join(map(repr, roles.protected))
    if len(groups) < 2:
        found = f"one group, {quoted(groups[0])}," if groups else "no value"
        raise InputError(
            f"{table.source}: the protected {protected} has {found} in the train rows. "
            "A study needs two groups or more."
        )
    if unseen:
        table.warnings.append(
            f"{unseen:,} dev or test rows are in groups of {protected} that no train row is in. They count "
            "for accuracy, but NOT for gaps or leakage. To include them, join groups with `merge`."
        )

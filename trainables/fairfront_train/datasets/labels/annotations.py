"""The columns that say something about a row without being inputs: label, groups, split and the like."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fairfront_train.datasets.cells.rules import LATEST, Rules
from fairfront_train.datasets.cells.table import ReadRequest, Table
from fairfront_train.datasets.cells.values import CodedColumn, is_number, name_key, quoted, recode
from fairfront_train.datasets.corpora.derivation import derive_task
from fairfront_train.datasets.dataset import UNKNOWN
from fairfront_train.datasets.labels.numbers import NumericLabel, is_regression
from fairfront_train.datasets.labels.targets import check_discrete, intersect, read_target
from fairfront_train.datasets.reading import read_table
from fairfront_train.datasets.spec import DataSpec
from fairfront_train.datasets.splitting.splits import read_persons, read_split_column
from fairfront_train.errors import InputError


@dataclass(frozen=True)
class Roles:
    """The columns that are never inputs, in the table's spelling."""

    label: str | None
    protected: list[str]
    split: str | None
    group_by: str | None
    weight: str | None = None
    split_by_time: str | None = None
    incumbent: str | None = None
    exposure: str | None = None
    probes: tuple[str, ...] = ()

    @classmethod
    def find(cls, table: Table, spec: DataSpec) -> Self:
        def find(name: str | None, setting: str) -> str | None:
            return table.find_role(name, setting) if name else None

        roles = cls(
            None if spec.is_encoder else find(spec.label, "label"),
            [table.find_role(name, "protected") for name in spec.protected_columns],
            find(spec.split, "split"),
            find(spec.group_by, "group_by"),
            weight=find(spec.weight, "weight"),
            split_by_time=find(spec.split_by_time, "split_by_time"),
            incumbent=find(spec.incumbent, "incumbent"),
            exposure=find(spec.exposure, "exposure"),
            probes=tuple(table.find_role(name, "probes") for name in spec.probe_columns),
        )
        if not roles.protected:
            raise InputError("`protected` must name at least one column.")
        seen: dict[str, str] = {}
        for column, setting in roles.pairs():
            if column in seen:
                raise InputError(f"{column!r} is named twice, by `{seen[column]}` and by `{setting}`.")
            seen[column] = setting
        for setting, columns in (("cut", spec.cut), ("merge", spec.merge)):
            for name in columns:
                if table.find_role(name, setting) not in (roles.label, *roles.protected, *roles.probes):
                    raise InputError(
                        f"`{setting}` is for the label, protected columns and probes; {name!r} is not."
                    )
        if (roles.split or roles.split_by_time) and table.parts is not None:
            setting = "split" if roles.split else "split_by_time"
            raise InputError(f"`data` comes in splits already, so `{setting}` cannot be given too.")
        return roles

    def pairs(self) -> list[tuple[str, str]]:
        """Each column with the setting that names it."""
        named = [(self.label, "label"), *((column, "protected") for column in self.protected)]
        named += [(self.split, "split"), (self.group_by, "group_by")]
        named += [
            (self.weight, "weight"),
            (self.split_by_time, "split_by_time"),
            (self.incumbent, "incumbent"),
            (self.exposure, "exposure"),
            *((column, "probes") for column in self.probes),
        ]
        return [(column, setting) for column, setting in named if column]


def read_with_roles(data: Any, spec: DataSpec, rules: Rules = LATEST) -> tuple[Table, Roles]:
    named = [spec.label, *spec.protected_columns, spec.split, spec.group_by, *spec.text_columns]
    named += [spec.weight, spec.split_by_time, spec.incumbent, spec.exposure, *spec.probes]
    wanted = [name for name in named if name and name_key(name) != spec.derive]
    table = read_table(
        data, ReadRequest(spec.read_options, wanted, derive=spec.derive, rules=rules), spec.table
    )
    if spec.derive:
        derive_task(table, spec)
    check_named_columns(table, vars(spec))
    return table, Roles.find(table, spec)


def check_named_columns(table: Table, keys: Mapping[str, Any]) -> None:
    """A setting for a misspelt column would do nothing, unseen."""
    for setting in ("missing", "date_format"):
        for name in keys[setting] if isinstance(keys.get(setting), dict) else ():
            if (setting, name) != ("missing", "*"):
                table.find(name, setting)


def read_targets(table: Table, roles: Roles, spec: DataSpec) -> dict[str, CodedColumn]:
    """The label, if there is one, and the protected columns."""
    targets = {name: read_target(table, name, spec) for name in (roles.label, *roles.protected) if name}
    rows = np.arange(len(table))

    def is_heading(names: CodedColumn) -> bool:
        if (code := names.codes[0]) == UNKNOWN or is_number(names.keys[code]):
            return False
        return bool(names.counts(rows)[code] == 1 and len(table) > 10 * len(names.keys))

    if table.rules.knows_survey_headers and len(targets) > 1 and all(map(is_heading, targets.values())):
        cells = ", ".join(quoted(names.spellings[names.spelled[0]]) for names in targets.values())
        raise InputError(
            f"{table.where(0)} seems to be an extra header row, since no other row has its {cells}. Remove "
            "the extra header rows; or, if this is a row of data, move it further down."
        )
    return targets


def read_label(
    table: Table, roles: Roles, spec: DataSpec, *, is_number: bool | None = None
) -> tuple[dict[str, CodedColumn], NumericLabel | None]:
    """`read_targets`, and the label if it is a number. Its codes then only tell which rows have one."""
    if not roles.label or not (is_regression(table, roles.label, spec) if is_number is None else is_number):
        return read_targets(table, roles, spec), None
    number, others = (
        NumericLabel.read(table, roles.label, spec),
        read_targets(table, replace(roles, label=None), spec),
    )
    return {roles.label: number.strata(np.arange(len(table)))} | others, number


def restrict_to_rows(names: CodedColumn, rows: NDArray[np.int64]) -> tuple[NDArray[np.int64], list[str]]:
    """Recode a column to the values found in `rows`. Return the codes (UNKNOWN for others) and names."""
    held = names.counts(rows) > 0
    spellings = [name for name, kept in zip(names.usual_spellings(rows), held, strict=True) if kept]
    return recode(names.codes, np.where(held, np.cumsum(held) - 1, UNKNOWN)), spellings


@dataclass(frozen=True)
class Annotations:
    """Codes for every row of a table, UNKNOWN where a value is missing."""

    groups: NDArray[np.int64]
    group_names: list[str]
    """The groups of the intersection of the protected columns."""
    attributes: NDArray[np.int64]
    """Rows × protected columns."""
    attribute_names: dict[str, list[str]]
    labels: NDArray[np.int64] | None
    classes: list[str]
    splits: NDArray[np.int64] | None
    """TRAIN, DEV or TEST."""
    persons: NDArray[np.int64] | None
    warnings: list[str]


def read_annotations(
    data: Any,
    *,
    protected: str | list[str],
    label: str | None = None,
    split: str | None = None,
    group_by: str | None = None,
    **settings: Any,
) -> Annotations:
    """Read a path or a DataFrame, dropping no row. `settings` are other keys of `DataSpec`."""
    spec = DataSpec(
        data="", label=label or "", protected=protected, split=split, group_by=group_by, **settings
    )
    if spec.select:
        raise InputError("`select` would drop rows, and these must match their vectors row for row.")
    table, roles = read_with_roles(data, spec)
    rows, (targets, number) = np.arange(len(table)), read_label(table, roles, spec)

    def read(column: str) -> tuple[NDArray[np.int64], list[str]]:
        if not (number and column == roles.label):
            check_discrete(table, column, targets[column], rows, spec, is_label=column == roles.label)
        return restrict_to_rows(targets[column], rows)

    columns = {column: read(column) for column in roles.protected}
    attributes = np.stack([codes for codes, _ in columns.values()], axis=1)
    attribute_names = {column: names for column, (_, names) in columns.items()}
    groups, group_names = intersect(attributes, list(attribute_names.values()))
    labels, classes = read(roles.label) if roles.label else (None, [])
    return Annotations(
        *(groups, group_names, attributes, attribute_names, labels, classes),
        splits=read_split_column(table, roles.split) if roles.split else table.parts,
        persons=read_persons(table, roles.group_by) if roles.group_by else None,
        warnings=table.warnings,
    )

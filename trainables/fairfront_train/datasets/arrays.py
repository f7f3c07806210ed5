"""From inputs, labels and groups that are in memory to the train and dev rows of one model."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from fairfront_train.datasets import limits
from fairfront_train.datasets.cells.table import Table, from_frame, numbered
from fairfront_train.datasets.cells.values import CodedColumn, name_key, read_categories
from fairfront_train.datasets.dataset import NUMBERS, UNKNOWN, Dataset, Schema, Split
from fairfront_train.datasets.decision import Decision
from fairfront_train.datasets.labels.annotations import Roles, restrict_to_rows
from fairfront_train.datasets.labels.numbers import NumericLabel
from fairfront_train.datasets.labels.targets import intersect
from fairfront_train.datasets.labels.weights import read_weights, scaled_weights
from fairfront_train.datasets.preprocessor import Preprocessor
from fairfront_train.datasets.response import Loss, Response
from fairfront_train.datasets.spec import DataSpec, ReadOptions
from fairfront_train.datasets.splitting.splits import DEV, TRAIN, stratified_group_split
from fairfront_train.datasets.tabular.kinds import FREE_TEXT, choose_inputs
from fairfront_train.errors import InputError, warn_or_refuse

_MOST_SPELLINGS = 10


class GivenLabel(NamedTuple):
    codes: NDArray[np.int64]
    classes: list[str]
    decision: Decision | None = None
    number: tuple[NumericLabel, DataSpec] | None = None
    """With the spec that names its loss."""

    @classmethod
    def of_numbers(
        cls, values: NDArray[np.float64], exposure: ArrayLike | None, loss: Loss, tweedie_power: float
    ) -> "GivenLabel":
        spec, rows = (
            DataSpec(data="", label="y", protected=[], loss=loss, tweedie_power=tweedie_power),
            np.arange(len(values)),
        )
        if not np.ptp(values):
            raise InputError(
                f"y is {values[0]:g} in {len(values):,} sample(s), and a regressor needs two values or more."
            )
        columns = {"y": values} | ({} if exposure is None else {"exposure": np.ravel(exposure)})
        table = from_frame(pd.DataFrame(columns), numbered("y", len(values)))
        number = NumericLabel("y", values).checked(
            table, spec, None if exposure is None else "exposure", rows
        )
        codes, ranges = restrict_to_rows(number.strata(rows), rows)
        return cls(codes, ranges, number=(number, spec))


def from_arrays(
    frame: pd.DataFrame,
    label: GivenLabel,
    protected: pd.DataFrame | None,
    *,
    weight: ArrayLike | None,
    dev_fraction: float,
    seed: int,
) -> tuple[Dataset, Preprocessor, dict[str, str]]:
    """The data, its preprocessor, and why each unused column is left out.

    The preprocessor's labels are indexes into the classes. Without `protected`, all rows are in one group.
    """
    labels, classes, given = label.codes, label.classes, np.arange(len(frame))
    if len(classes) > limits.MAX_CLASSES:
        raise InputError(f"y has {len(classes):,} classes, and the limit is {limits.MAX_CLASSES:,}.")
    weights = None if weight is None else _weights(weight)
    if weights is not None:
        kept = weights > 0
        frame, labels, weights, given = frame[kept], labels[kept], weights[kept], given[kept]
        protected = None if protected is None else protected[kept]
        if not label.number and len(lost := np.setdiff1d(np.arange(len(classes)), labels)):
            raise InputError(f"Every row of the class {classes[lost[0]]!r} has a `weight` of 0.")
    everyone = np.arange(len(frame))
    columns = _groups(protected) if protected is not None else {"": read_categories(pd.Series(0 * everyone))}
    attributes = np.stack([column.codes for column in columns.values()], axis=1)
    attribute_names = {name: column.usual_spellings(everyone) for name, column in columns.items()}
    groups, group_names = intersect(attributes, list(attribute_names.values()))
    if protected is not None:
        _check_groups(group_names)

    splits = stratified_group_split((groups + 1) * len(classes) + labels, None, {DEV: dev_fraction}, seed)
    train, dev = np.flatnonzero(splits == TRAIN), np.flatnonzero(splits == DEV)
    if not len(dev):
        raise InputError("Too few rows: no class has two in one group, so none can be held out.")
    table = from_frame(frame, numbered("X", len(frame)))
    copies = [] if protected is None else _copies(table, columns, groups)
    table.columns = {name: cells for name, cells in table.columns.items() if name not in copies}
    # Naming every column keeps those that a study would take for identifiers.
    spec = DataSpec(data="", label="", protected=[], features=table.names)
    inputs = choose_inputs(table, Roles(None, [], None, None), spec, train, everyone)
    left_out = dict.fromkeys(copies, "one of `sensitive_features`") | inputs.left_out
    if not inputs.columns:
        reasons = ", ".join(f"{name!r}: {reason}" for name, reason in left_out.items())
        raise InputError(f"No column of X is left to use as an input{f' ({reasons})' * bool(reasons)}.")
    texts = [name for name, reason in left_out.items() if reason == FREE_TEXT]
    warn_or_refuse([f"{name!r} is free text, and is left out." for name in texts], strict=False)
    features = [column.feature for column in inputs.columns]
    preprocessor = Preprocessor(features, spec.read_options, [table.names], False, list(range(len(classes))))
    number = label.number and label.number[0]

    def split(rows: NDArray[np.int64]) -> Split:
        encoded = preprocessor.encode([column.values for column in inputs.columns], rows)
        return Split(
            encoded,
            labels[rows],
            groups[rows],
            attributes[rows],
            None,
            rows,
            weights=scaled_weights(weights, rows),
            values=number.values[given[rows]] if number else None,
            exposure=number.exposure[given[rows]] if number and number.exposure is not None else None,
        )

    schema = Schema("y", classes, 1 if len(classes) == 2 else None, attribute_names, group_names)
    dataset = Dataset(
        schema, split(train), split(dev), None, table=preprocessor.table_layout, decision=label.decision
    )
    if label.number and (values := dataset.train.values) is not None:
        loss, power = label.number[1].loss or "squared", label.number[1].tweedie_power
        response = Response.fit(loss, power, values, dataset.train.exposure, dataset.train.weights)
        dataset = replace(dataset, schema=replace(schema, positive=None, target=NUMBERS, response=response))
    return dataset, preprocessor, left_out


def given_groups(protected: pd.DataFrame) -> tuple[NDArray[np.int64], list[str]]:
    """Each row's group in the intersection of the columns, and the groups' names."""
    columns, rows = _groups(protected).values(), np.arange(len(protected))
    groups, names = intersect(
        np.stack([own.codes for own in columns], 1), [own.usual_spellings(rows) for own in columns]
    )
    _check_groups(names)
    return groups, names


def _check_groups(names: list[str]) -> None:
    if len(names) < 2:
        raise InputError(f"`sensitive_features` must hold two groups or more, and holds {len(names)}.")


def _weights(weight: ArrayLike) -> NDArray[np.float64]:
    if (values := np.asarray(weight)).ndim != 1:
        raise InputError(f"`weight` must hold one number for each row, and has shape {values.shape}.")
    table = from_frame(pd.DataFrame({"weight": values}), numbered("`weight`", len(values)))
    return read_weights(table, "weight", ReadOptions(), np.arange(len(values)))


def _groups(protected: pd.DataFrame) -> dict[str, CodedColumn]:
    table = from_frame(protected, numbered("`sensitive_features`", len(protected)))
    if table.matrices or not table.columns:
        raise InputError("`sensitive_features` must hold a group for each row, in one column or several.")
    columns = {name: read_categories(cells) for name, cells in table.columns.items()}
    for column in columns.values():
        if len(column.keys) > min(limits.MAX_GROUPS, max(len(protected) / 2, 2)):
            raise InputError(
                f"A column of `sensitive_features` has {len(column.keys):,} values in {len(protected):,} "
                "rows, which is too many for groups. Cut it into ranges, as `pandas.cut` does."
            )
    return columns


def _copies(table: Table, columns: dict[str, CodedColumn], groups: NDArray[np.int64]) -> list[str]:
    """The inputs that are protected columns by name, or under other codes. A study would not read them."""
    named = {name_key(name) for name in columns}
    codings = [groups, *(column.codes for column in columns.values())]
    return [
        name
        for name, cells in table.columns.items()
        if name_key(table.repeats.get(name, name)) in named
        or any(_recodes(cells, codes) for codes in codings)
    ]


def _recodes(cells: pd.Series, groups: NDArray[np.int64]) -> bool:
    """Whether the cells differ between groups and never within one, as numbers or a dummy for a group do."""
    if cells.nunique() > _MOST_SPELLINGS * (groups.max() + 2):
        return False
    values = read_categories(cells).codes
    known = (groups != UNKNOWN) & (values != UNKNOWN)
    if len(np.unique(values[known])) < 2:
        # A dummy may be empty where it is not 1.
        known = groups != UNKNOWN
    pairs = np.unique(np.stack([groups[known], values[known]]), axis=1)
    return len(np.unique(pairs[0])) == pairs.shape[1] and len(np.unique(pairs[1])) > 1

"""Finds faults in the data that would make a study impossible or its results misleading."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairfront_train.datasets.cells.values import fold
from fairfront_train.datasets.dataset import UNKNOWN, Dataset, Schema
from fairfront_train.datasets.splitting.assignment import Assignment
from fairfront_train.datasets.splitting.splits import DEV, NAMES, TEST, TRAIN
from fairfront_train.datasets.tabular.features import Categorical, RowIndices
from fairfront_train.datasets.tabular.kinds import IMAGE_FILES, Column, Inputs
from fairfront_train.datasets.text.features import Texts
from fairfront_train.errors import IMAGES

SMALL_CELL = 30
"""A recall from fewer rows has a 95% interval up to ±18 points wide."""
MIN_ROWS = 6
"""Each split needs this many rows."""
_NEAR_COPY = 0.95
_SAMPLE_ROWS = 10_000
_BINS = 64
_MAX_LISTED = 8


def blocking_error(assignment: Assignment, inputs: Inputs) -> str | None:
    """Return why no study can run on this data, although it was read, or None if one can."""
    if not inputs.columns and not inputs.text:
        reasons = _listed([f"{name!r}: {reason}" for name, reason in inputs.left_out.items()])
        advice = f" {IMAGES}" * (IMAGE_FILES in inputs.left_out.values())
        return f"No column is left to use as an input{f' ({reasons})' * bool(reasons)}.{advice}"
    for split, name in enumerate(NAMES):
        rows = assignment.rows(split)
        classes = len(np.unique(assignment.labels[rows]))
        groups = len(np.setdiff1d(assignment.groups[rows], [UNKNOWN]))
        if len(rows) < MIN_ROWS or (classes < 2 and assignment.schema.has_label) or groups < 2:
            persons = " Each person of `group_by` stays in one split." * (assignment.persons is not None)
            return (
                f"Too few rows: the {name} split has {len(rows):,} of the {len(assignment.kept):,}, with "
                f"{classes} of the classes and {groups} of the groups. Each split needs at least "
                f"{MIN_ROWS} rows, two classes and two groups.{persons} Add rows, or join rare classes or "
                "groups with `merge`."
            )
    return None


def cell_warnings(assignment: Assignment) -> Iterator[str]:
    schema, kept = assignment.schema, assignment.kept
    if unknown := int((assignment.groups[kept] == UNKNOWN).sum()):
        yield (
            f"{unknown:,} rows ({unknown / len(kept):.1%}) have no protected group. They "
            + (
                "train and score the task, and take no part in gaps or leakage."
                if schema.has_label
                else "count in what is kept, and take no part in leakage."
            )
        )
    dev, test = (assignment.cell_counts(assignment.rows(split)) for split in (DEV, TEST))
    for name, counts in (("dev", dev), ("test", test)):
        if absent := [repr(schema.groups[group]) for group in np.flatnonzero(counts.sum(axis=0) == 0)]:
            yield f"No {name} row is in the group {_listed(absent)}, so {name} scores say nothing of it."
    labels, unit = [f"{label} × " for label in schema.classes], "label × group cell"
    if schema.response or not schema.has_label:
        dev, test, labels, unit = dev.sum(0, keepdims=True), test.sum(0, keepdims=True), [""], "group"
    smallest = np.minimum(dev, test)
    cells = sorted(np.argwhere(smallest < SMALL_CELL).tolist(), key=lambda cell: smallest[cell[0], cell[1]])
    if cells:
        described = [
            f"{labels[label]}{schema.groups[group]} (dev {dev[label, group]}, test {test[label, group]})"
            for label, group in cells
        ]
        yield (
            f"{'Gaps are' if schema.has_label else 'Leakage is'} unstable where a {unit} has "
            f"fewer than {SMALL_CELL} rows: "
            f"{_listed(described)}. Join small groups with `merge`, or leave them out with `select`."
        )


class Lookup(NamedTuple):
    """How well a lookup table of one input column alone tells a label or a group."""

    column: str
    dimension: int | None
    """Of a matrix, the one that tells most."""
    score: float


def lookups(assignment: Assignment, inputs: Inputs) -> dict[str, list[Lookup]]:
    """For the label and each protected column, by name: every input, strongest first. Only train is read."""
    rows, schema = (
        np.random.default_rng(0).permutation(assignment.rows(TRAIN))[:_SAMPLE_ROWS],
        assignment.schema,
    )
    targets = {schema.label: assignment.labels[rows]} | dict(
        zip(schema.attributes, assignment.attributes[rows].T, strict=True)
    )
    found: dict[str, list[Lookup]] = {name: [] for name in targets}
    for column in inputs.columns:
        bins = None if _is_matrix(column) else _bins(column, rows, None)
        for name, codes in targets.items():
            dimension = (
                _most_predictive_dimension(column.values[rows[:1000]], codes) if bins is None else None
            )
            score = _lookup_score(_bins(column, rows, dimension) if bins is None else bins, codes)
            found[name].append(Lookup(column.feature.name, dimension, score))
    return {name: sorted(own, key=lambda each: -each.score) for name, own in found.items()}


def proxies(schema: Schema, found: dict[str, list[Lookup]]) -> dict[str, list[dict[str, Any]]]:
    """Guesses that leave their own row out can fall below chance, which says no more than chance does."""
    return {
        name: [
            {"column": own.column, "score": round(max(own.score, 1 / len(groups)), 4)} for own in found[name]
        ]
        for name, groups in schema.attributes.items()
    }


def copy_warnings(schema: Schema, found: dict[str, list[Lookup]]) -> Iterator[str]:
    for target, own in found.items():
        what, effect = "protected", "the model is all but given the attribute"
        if target == schema.label:
            what, effect = "label", "accuracy will look better than it is"
        for name, dimension, score in (each for each in own if each.score >= _NEAR_COPY):
            subject = repr(name) if dimension is None else f"Column {dimension} of {name!r}"
            fix = f"set `drop: [{name}]`" if dimension is None else "remove it"
            yield (
                f"{subject} is nearly a copy of the {what} {target!r} (it tells {score:.0%} of it), "
                f"so {effect}. To leave it out, {fix}."
            )


def _is_matrix(column: Column) -> bool:
    return isinstance(column.values, np.ndarray) and column.values.ndim == 2


def _most_predictive_dimension(matrix: NDArray[np.float64], codes: NDArray[np.int64]) -> int:
    """The dimension with the largest share of its variance between the codes."""
    centred = np.clip(np.nan_to_num(matrix[:1000].astype(np.float64)), -1e30, 1e30)
    centred -= centred.mean(axis=0)
    members = codes[:1000, None] == np.unique(codes[:1000])
    between = ((members.T @ centred) ** 2 / members.sum(axis=0)[:, None]).sum(axis=0)
    return int(np.argmax(between / ((centred**2).sum(axis=0) + 1e-30)))


def _bins(column: Column, rows: RowIndices, dimension: int | None) -> NDArray[np.int64]:
    if isinstance(column.feature, Categorical):
        return column.feature.slots(column.values, rows)
    values = column.values[rows] if dimension is None else column.values[rows, dimension]
    levels, bins, counts = np.unique(values, return_inverse=True, return_counts=True)
    most = min(_BINS, max(8, len(rows) // 16))
    return bins if len(levels) <= most else ((np.cumsum(counts) - counts) * most // len(rows))[bins]


def _lookup_score(bins: NDArray[np.int64], codes: NDArray[np.int64]) -> float:
    """The balanced accuracy of each row's guess from the other rows in its bin."""
    # A code with a handful of rows cannot be guessed from the others, however exact the copy.
    judged = np.bincount(codes + 1)[codes + 1] >= 5
    known = judged & (codes != UNKNOWN)
    bins, codes = bins[known], np.unique(codes[known], return_inverse=True)[1]
    sizes = np.bincount(codes)
    if len(sizes) < 2:
        return 0.0
    counts = np.bincount(bins * len(sizes) + codes, minlength=(bins.max() + 1) * len(sizes))
    counts = counts.reshape(-1, len(sizes))
    shares = counts / sizes
    top = np.sort(shares, axis=1)[:, -2:]
    best_other = np.where(shares == top[:, 1:], top[:, :1], top[:, 1:])
    return float((shares * ((counts - 1) / sizes > best_other)).sum(axis=0).mean())


def duplicate_warnings(dataset: Dataset, inputs: Inputs, text: Texts | None) -> Iterator[str]:
    """Warn of dev and test rows that are also in train."""
    codes = [names.codes for names in inputs.texts.values()]
    if text is not None:
        # The texts are compared, since different texts may give the same unknown tokens.
        codes.append(
            pd.factorize(np.array([fold(one) for one in text.texts], object))[0].take(text.codes, mode="clip")
        )
    if not inputs.columns and not codes:
        return
    width = sum(column.feature.width for column in inputs.columns)
    hashes = {}
    for name, split in zip(NAMES, (dataset.train, dataset.dev, dataset.test), strict=True):
        if split is not None:
            parts = {
                "inputs": [hash(row.tobytes()) for row in split.features[:, :width]],
                "label": split.labels if split.values is None else split.values,
            }
            texts = {f"text {number}": column[split.rows] for number, column in enumerate(codes)}
            hashes[name] = pd.util.hash_pandas_object(pd.DataFrame(parts | texts), index=False).to_numpy()
    train = hashes.pop("train")
    shared = {name: int(np.isin(held, train).sum()) for name, held in hashes.items()}
    if counts := [f"{n:,} {name} rows ({n / len(hashes[name]):.1%})" for name, n in shared.items() if n]:
        yield (
            f"Duplicate rows across splits: {' and '.join(counts)} have the inputs"
            f"{' and the label' * dataset.schema.has_label} of a train "
            "row. If they are the same records, scores will look better than they are: remove them, or set "
            "`group_by`."
        )


def _listed(items: list[str]) -> str:
    more = f", and {len(items) - _MAX_LISTED:,} more" if len(items) > _MAX_LISTED else ""
    return ", ".join(items[:_MAX_LISTED]) + more

"""The scores of the model that is in use, which a study's models are compared with."""

import numpy as np
from numpy.typing import NDArray

from fairfront_train.datasets.cells.quantities import (
    as_written,
    read_numbers,
    refuse_unreadable,
    table_notation,
)
from fairfront_train.datasets.cells.table import Table
from fairfront_train.datasets.cells.values import quoted
from fairfront_train.datasets.decision import are_probabilities
from fairfront_train.datasets.spec import DataSpec
from fairfront_train.datasets.splitting.assignment import Assignment
from fairfront_train.datasets.splitting.splits import TRAIN
from fairfront_train.errors import InputError

_REVERSED_LEVEL = 0.001


def read_incumbent(table: Table, column: str, spec: DataSpec, assignment: Assignment) -> NDArray[np.float64]:
    """A score for every row of the table. Those of the rows that the study uses are checked."""
    schema, named = assignment.schema, f"the `incumbent` {column!r}"
    if schema.positive is None and not schema.response:
        raise InputError(
            f"`incumbent` is one column of scores, for a label with two classes, and {schema.label!r} has "
            f"{len(schema.classes)}. Remove it, or join classes with `merge`."
        )
    rows = assignment.kept
    rows = rows if assignment.attack_rows is None else np.union1d(rows, assignment.attack_rows)
    numbers = read_numbers(table, column, spec, table_notation(table))
    refuse_unreadable(table, column, numbers, rows, "`incumbent` needs a score in every row.")
    scores = as_written(numbers.values)
    if len(bad := rows[~np.isfinite(scores[rows])]):
        raise InputError(
            f"{table.where(int(bad[0]))}: {named} has no finite score ({len(bad):,} in all). The models are "
            "compared on the same rows, so fill those in or leave them out."
        )
    if schema.positive is None:
        return scores
    if spec.select_rate is None and not are_probabilities(scores[rows]):
        raise InputError(
            f"{table.source}: {named} runs from {scores[rows].min():g} to {scores[rows].max():g}, so it is "
            "no probability, and only `select_rate` can cut it as the study's models are cut. Set that."
        )
    train = assignment.rows(TRAIN)
    _refuse_reversed(
        scores[train], assignment.labels[train] == schema.positive, named, schema.classes[schema.positive]
    )
    return scores


def _refuse_reversed(scores: NDArray[np.float64], positive: NDArray[np.bool_], named: str, name: str) -> None:
    """Any model would beat an incumbent that is read upside down, as a credit score for default would be."""
    # Imported here, since it is slow to load.
    from scipy.stats import mannwhitneyu

    found = mannwhitneyu(scores[positive], scores[~positive], alternative="less", method="asymptotic")
    if found.pvalue < _REVERSED_LEVEL:
        area = found.statistic / (positive.sum() * (~positive).sum())
        raise InputError(
            f"T{named[1:]} must rise with the positive class, {quoted(name)}, and it falls: its AUC on the "
            f"train rows is {area:.2f}. Reverse the scores, or name the other class in `positive`."
        )

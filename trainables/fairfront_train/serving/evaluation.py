"""The full audit of an exported model, or of a column of scores, on labelled rows and with no study."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from itertools import chain
from typing import Any

import numpy as np

from fairfront_train.audit.audit import Attacked, Encoded
from fairfront_train.audit.columns import column_cut, score_column
from fairfront_train.audit.reconstruction import cross_fitted
from fairfront_train.audit.references import label_alone
from fairfront_train.audit.sampling import AttackRows
from fairfront_train.audit.scoring import score_model, scores_of
from fairfront_train.datasets.cells.table import ReadRequest, Table
from fairfront_train.datasets.corpora.derivation import derive_task
from fairfront_train.datasets.dataset import UNKNOWN, Schema, Split
from fairfront_train.datasets.decision import Decision, are_probabilities, misses_rate, tied_scores
from fairfront_train.datasets.labels.annotations import check_named_columns
from fairfront_train.datasets.labels.evaluated import (
    as_the_study_read,
    evaluated_rows,
    has_two_groups,
    read_scores,
)
from fairfront_train.datasets.preprocessor import Preprocessor
from fairfront_train.datasets.reading import read_table
from fairfront_train.datasets.spec import DataSpec, ReadOptions
from fairfront_train.errors import InputError
from fairfront_train.scores import Scores
from fairfront_train.serving.judging import Grounds
from fairfront_train.serving.model import NO_PREDICTION, Parts


@dataclass(frozen=True)
class LabelledRows:
    schema: Schema
    split: Split
    warnings: list[str]
    absent_groups: dict[str | None, list[str]] = field(default_factory=dict)


def rows_for_model(
    parts: Parts, trained: Schema, study_keys: Mapping[str, Any], data: Any, given: Mapping[str, Any]
) -> LabelledRows:
    """Labels and inputs come from one reading, so they cannot slip against each other.

    What is `given` of the keys of `DataSpec` goes before the study's.
    """
    if not trained.has_label:
        raise InputError(NO_PREDICTION)
    preprocessor = parts.preprocessor
    # The layout of a file may have changed since the study, but not what its cells mean.
    notation = ("decimal", "day_first", "date_format")
    cells = {key: getattr(preprocessor.options, key) for key in ("missing", *notation)}
    spec = DataSpec(data="", label=trained.label, protected=list(trained.attributes), **{**cells, **given})
    layout = {"table", *(option.name for option in fields(ReadOptions))}
    table = _read(preprocessor, data, spec, as_given=not layout.isdisjoint(given))
    check_named_columns(table, given)
    options = replace(preprocessor.options, **{key: given[key] for key in notation if key in given})
    features = replace(preprocessor, options=options).inputs(table)
    if derive := study_keys.get("derive"):
        derive_task(table, replace(spec, text=study_keys["text"], derive=derive))
    schema, split = evaluated_rows(table, as_the_study_read(table, spec, study_keys), trained)
    # Whoever chooses or renames a column's groups knows that the model's are gone.
    changed = {table.lookup(column) for key in ("select", "merge", "cut") for column in given.get(key, ())}
    absent: dict[str | None, list[str]] = {
        column: [name for name in names if name not in schema.attributes[column]]
        for column, names in trained.attributes.items()
        if table.lookup(column) not in changed
    }
    is_whole = len(absent) == len(trained.attributes)
    lacking = [name for name in trained.groups if name not in schema.groups and is_whole]
    absent[None] = list(chain(*absent.values(), lacking))
    return LabelledRows(schema, replace(split, features=features[split.rows]), table.warnings, absent)


def score_exported(parts: Parts, trained: Schema, rows: LabelledRows, seed: int) -> tuple[Scores, Grounds]:
    h, logits, decisions = parts.outputs(rows.split.features)
    encoded = Encoded(rows.split, h, logits, decisions=decisions)
    if has_two_groups(rows.split.attributes):
        if parts.network.may_be_undone(trained):
            encoded = replace(encoded, reconstruction=cross_fitted(rows.split, h, seed))
        scores = score_model(rows.schema, None, encoded, None, suite="full", seed=seed, device="cpu")["dev"]
    else:
        scores = scores_of(rows.schema, Attacked(encoded, {}, {}), "dev", "full")
    # The last bits of equal rows' scores depend on their place in the batch.
    same = np.allclose(logits, logits[0], rtol=1e-5, atol=1e-5)
    if rows.schema.response:
        same, decisions = bool(np.ptp(logits) <= 1e-6 * rows.schema.response.spread), logits[:, 0]
    grounds = Grounds(
        rows.schema, rows.split, decisions, ignores_inputs=same, absent_groups=rows.absent_groups
    )
    return scores, grounds


def rows_with_scores(data: Any, column: str, spec: DataSpec) -> LabelledRows:
    """The rows' one feature is their score, in float64."""
    table = read_table(data, ReadRequest(spec.read_options, [*_roles(spec), column]))
    check_named_columns(table, vars(spec))
    schema, split = evaluated_rows(table, spec)
    scores: Any = read_scores(table, column, spec, split.rows)[:, None]
    return LabelledRows(schema, replace(split, features=scores), table.warnings)


def score_given(rows: LabelledRows, decision: Decision | None, seed: int) -> tuple[Scores, Grounds]:
    """The figures of `rows_with_scores`. Reasons to doubt how the scores were read go to the warnings."""
    schema, split, values = rows.schema, rows.split, rows.split.features[:, 0]
    scores = score_column(schema, {"dev": (split, values)}, decision, seed=seed)["dev"]
    if schema.response:
        return scores, Grounds(schema, split, values if split.exposure is None else values / split.exposure)
    assert schema.positive is not None and scores.selection_rate is not None
    if "auc" in scores.intervals and scores.intervals["auc"][1] < 0.5:
        rows.warnings.append(
            f"The scores must rise with the positive class, {schema.classes[schema.positive]!r}, and they "
            "fall. Reverse them, or name the other class in `positive`."
        )
    if decision and misses_rate(decision.select_rate, scores.selection_rate, len(split)):
        rows.warnings.append(tied_scores(scores.selection_rate))
    decisions = np.where(values >= column_cut(decision, split, values), schema.positive, 1 - schema.positive)
    return scores, Grounds(schema, split, decisions, are_probabilities(values))


def revealed_by_label(rows: LabelledRows, seed: int) -> float | None:
    """The leakage of the label alone, among the rows that have one."""
    schema, split = rows.schema, rows.split
    groups = np.where(split.labels == UNKNOWN, UNKNOWN, split.groups)
    if not has_two_groups(groups[:, None]):
        return None
    known = AttackRows.known(split.features[:, :1], groups, split.labels, split.persons, seed, split.weights)
    return label_alone({"dev": known}, len(schema.groups), len(schema.classes), seed)["dev"]


def _roles(spec: DataSpec) -> list[str]:
    return [
        name
        for name in (spec.label, *spec.protected_columns, spec.weight, spec.group_by, spec.exposure)
        if name
    ]


def _read(preprocessor: Preprocessor, data: Any, spec: DataSpec, *, as_given: bool) -> Table:
    if isinstance(data, str | os.PathLike) and not as_given:
        return preprocessor.read(data)
    wanted = [*_roles(spec), *(feature.name for feature in preprocessor.features)]
    return read_table(data, ReadRequest(spec.read_options, wanted, rules=preprocessor.rules), spec.table)

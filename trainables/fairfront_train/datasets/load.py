"""From a `DataSpec` to the arrays of a study, with a summary of how the data was read."""

import hashlib
import json
import re
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import NDArray

from fairfront_train.datasets import checks, limits
from fairfront_train.datasets.cells.rules import LATEST, Rules
from fairfront_train.datasets.cells.table import SECOND_HEADER, Table
from fairfront_train.datasets.cells.values import CodedColumn, fold, value_key
from fairfront_train.datasets.dataset import UNKNOWN, Dataset, Split
from fairfront_train.datasets.labels.annotations import Roles, read_with_roles, restrict_to_rows
from fairfront_train.datasets.labels.incumbent import read_incumbent
from fairfront_train.datasets.labels.rows import assign_rows
from fairfront_train.datasets.labels.targets import by_column, cut_of, python_values
from fairfront_train.datasets.labels.weights import scaled_weights
from fairfront_train.datasets.preprocessor import Preprocessor
from fairfront_train.datasets.spec import DataSpec
from fairfront_train.datasets.splitting.assignment import Assignment
from fairfront_train.datasets.splitting.folds import fold_assignments
from fairfront_train.datasets.splitting.splits import DEV, NAMES, TEST, TRAIN
from fairfront_train.datasets.tabular.kinds import Column, Inputs, choose_inputs
from fairfront_train.datasets.text.column import TextColumn, check_text_keys, read_text_column
from fairfront_train.datasets.text.features import EncodedTexts
from fairfront_train.errors import InputError

if TYPE_CHECKING:
    from fairfront_train.datasets.text.frozen import Encode


@dataclass(frozen=True)
class LoadedData:
    dataset: Dataset
    preprocessor: Preprocessor
    summary: dict[str, Any]
    """Plain JSON that names columns, classes and groups, and holds no row."""
    fingerprint: dict[str, str]
    """A digest of each part of the parsed data. It does not depend on the file's format."""
    text: EncodedTexts | None = None
    """Each row's token ids, or a frozen encoder's vectors as it gave them."""


def load_data(
    spec: DataSpec,
    *,
    seed: int,
    quiet: bool = False,
    rules: Rules = LATEST,
    encode_text: "Encode | Literal[True]" = True,
) -> LoadedData:
    """Read, split and preprocess the data, or refuse it if no study could run on it."""
    loaded = prepare(spec.data, spec, seed=seed, quiet=quiet, rules=rules, encode_text=encode_text)
    if blocking_error := loaded.summary["obstacle"]:
        raise InputError(f"{' + '.join(loaded.summary['read'])}: {blocking_error}")
    return loaded


def prepare(
    data: Any,
    spec: DataSpec,
    *,
    seed: int,
    encode_text: "Encode | bool" = True,
    quiet: bool = False,
    rules: Rules = LATEST,
) -> LoadedData:
    """As `load_data`, but data too small to train on is described, and `summary["obstacle"]` says why.

    Without `encode_text` no Hugging Face model is run, and only the summary and the fingerprint are of use.
    A function runs a frozen one in place of this process.
    """
    check_text_keys(spec)
    table, roles = read_with_roles(data, spec, rules)
    assignment = assign_rows(table, roles, spec, seed)
    kept = assignment.kept
    inputs = choose_inputs(table, roles, spec, assignment.rows(TRAIN), kept)
    blocking_error = checks.blocking_error(assignment, inputs)
    columns, text = list(inputs.columns), None
    if inputs.text:
        others = [rows for rows in (assignment.attack_rows, assignment.spare_rows) if rows is not None]
        text = read_text_column(
            *(table, inputs.text, spec),
            train=assignment.rows(TRAIN),
            kept=kept,
            used=np.unique(np.concatenate([kept, *others])),
            labels=assignment.labels,
            encode=blocking_error is None and encode_text,
            quiet=quiet,
        )
        columns.append(Column(text.feature, text.values))
    preprocessor = _preprocessor(table, roles, spec, assignment, columns, inputs.left_out, text)
    # Ray's object store takes a second copy.
    size = f"A table of {len(kept):,} rows × {preprocessor.width:,} inputs"
    limits.check_memory(size, 2 * 4 * len(kept) * preprocessor.width * (1 + (spec.folds or 0)))
    dataset = _dataset(assignment, preprocessor, columns, spec, text)
    if roles.incumbent and not blocking_error:
        dataset = replace(dataset, incumbent=read_incumbent(table, roles.incumbent, spec, assignment))
    if spec.folds and not blocking_error:
        folds = fold_assignments(assignment, spec.folds, seed)
        dataset = replace(dataset, folds=tuple(_fold(table, roles, spec, fold) for fold in folds))
    lookups = checks.lookups(assignment, inputs)
    table.warnings += [
        *checks.copy_warnings(dataset.schema, lookups),
        *checks.duplicate_warnings(dataset, inputs, text.texts if text else None),
        *checks.cell_warnings(assignment),
    ]
    summary = _summary(table, roles, assignment, inputs, preprocessor.width, text, blocking_error)
    summary["decision"] = None if spec.decision is None else asdict(spec.decision)
    summary["proxies"] = checks.proxies(dataset.schema, lookups)
    summary["folds"] = spec.folds
    summary["cuts"] = {column: cut_of(table, column, spec)[1] for column in by_column(table, "cut", spec.cut)}
    if (response := dataset.schema.response) and (dev := dataset.dev).values is not None and len(dev):
        summary["chance"] = response.errors_of_mean(dev.values, dev.exposure, dev.weights)
    fingerprint = _fingerprint(assignment, inputs, text)
    if dataset.incumbent is not None:
        fingerprint["incumbent"] = _digest(dataset.incumbent[kept].astype(np.float32) + 0)
    return LoadedData(dataset, preprocessor, summary, fingerprint, text.values if text else None)


def _dataset(
    assignment: Assignment,
    preprocessor: Preprocessor,
    columns: list[Column],
    spec: DataSpec,
    text: TextColumn | None,
) -> Dataset:
    def split(rows: NDArray[np.int64]) -> Split:
        return Split(
            features=preprocessor.encode([column.values for column in columns], rows),
            labels=assignment.labels[rows],
            groups=assignment.groups[rows],
            attributes=assignment.attributes[rows],
            persons=None if assignment.persons is None else assignment.persons[rows],
            rows=rows,
            weights=scaled_weights(assignment.weights, rows),
            values=None if assignment.values is None else assignment.values[rows],
            exposure=None if assignment.exposure is None else assignment.exposure[rows],
            probes=None if assignment.probes is None else assignment.probes[rows],
        )

    train, dev, test = (split(assignment.rows(code)) for code in (TRAIN, DEV, TEST))
    attack, spare = (
        None if rows is None else split(rows) for rows in (assignment.attack_rows, assignment.spare_rows)
    )
    tokens = text.tokens if text else None
    dataset = Dataset(
        assignment.schema,
        train,
        dev,
        test,
        attack,
        spare,
        tokens,
        preprocessor.table_layout,
        row_shape=preprocessor.row_shape,
    )
    return replace(dataset, decision=spec.decision)


def _fold(table: Table, roles: Roles, spec: DataSpec, fold: Assignment) -> Dataset:
    """Its columns are chosen and scaled from its own train rows."""
    # The study has given these warnings already.
    table = replace(table, warnings=[])
    inputs = choose_inputs(table, roles, spec, fold.rows(TRAIN), fold.kept)
    if checks.blocking_error(fold, inputs):
        raise InputError(
            f"{len(fold.kept):,} train and dev rows are too few for `folds: {spec.folds}`. A fold, and "
            f"the train and dev rows beside it, each need {checks.MIN_ROWS} rows, two classes and two groups."
        )
    preprocessor = _preprocessor(table, roles, spec, fold, inputs.columns, inputs.left_out, None)
    dataset = _dataset(fold, preprocessor, inputs.columns, spec, None)
    # The folds' rows are scored together, so their weights must keep one scale.
    if (weights := scaled_weights(fold.weights, fold.kept)) is not None and dataset.test is not None:
        dataset = replace(
            dataset, test=replace(dataset.test, weights=weights[fold.splits[fold.kept] == TEST])
        )
    return dataset


def _preprocessor(
    table: Table,
    roles: Roles,
    spec: DataSpec,
    assignment: Assignment,
    columns: list[Column],
    left_out: dict[str, str],
    text: TextColumn | None,
) -> Preprocessor:
    schema, everything = assignment.schema, list(table.columns)
    used = {column.feature.name for column in columns} | set(text.feature.names if text else ())
    layouts = [
        everything,
        [name for name in everything if name != roles.label],
        [name for name in everything if name in used or name in left_out],
        [name for name in everything if name in used],
    ]
    is_text = table.typed and schema.label in table.strings
    label_values = [] if schema.response or spec.is_encoder else python_values(schema.classes, is_text)
    return Preprocessor(
        [column.feature for column in columns],
        spec.read_options,
        layouts,
        SECOND_HEADER in table.skipped,
        label_values,
        table.rules,
        float(text.texts.empty[assignment.rows(TRAIN)].mean()) if text else None,
        roles.exposure,
    )


def _summary(
    table: Table,
    roles: Roles,
    assignment: Assignment,
    inputs: Inputs,
    width: int,
    text: TextColumn | None,
    blocking_error: str | None,
) -> dict[str, Any]:
    schema, kept = assignment.schema, assignment.kept
    counts = assignment.cell_counts(kept).tolist()
    unknown = np.bincount(assignment.labels[kept][assignment.groups[kept] == UNKNOWN], minlength=len(counts))
    return {
        "rows": len(kept),
        "dropped": assignment.dropped,
        "skipped": [sentence for _, sentence in table.skips()],
        "label": schema.label or None,
        "task": "regression" if schema.response else "classification" if schema.has_label else "encoder",
        "probes": schema.probes,
        "response": schema.response and asdict(schema.response),
        "positive": None if schema.positive is None else schema.classes[schema.positive],
        "protected": roles.protected,
        "counts": {
            label: dict(zip(schema.groups, row, strict=True))
            for label, row in zip(schema.classes, counts, strict=True)
        },
        "no_group": {label: n for label, n in zip(schema.classes, unknown.tolist(), strict=True) if n},
        "features": inputs.kinds,
        # Token ids are one input, however many columns they take.
        "inputs": width - (text.tokens.columns - 1 if text and text.tokens else 0),
        "text": text and text.summary,
        "left_out": inputs.left_out,
        "splits": {name: len(assignment.rows(code)) for code, name in enumerate(NAMES)},
        "carved": assignment.drawn_splits,
        "protocol": assignment.protocol,
        "split": roles.split,
        "split_by_time": roles.split_by_time,
        "times": assignment.times
        and {name: assignment.times.span(assignment.rows(code)) for code, name in enumerate(NAMES)},
        "weight": roles.weight,
        "weighted_shares": _weighted_shares(assignment),
        "incumbent": roles.incumbent,
        "group_by": roles.group_by,
        "read": table.form,
        "warnings": table.warnings,
        "obstacle": blocking_error,
    }


def _weighted_shares(assignment: Assignment) -> list[float] | None:
    """Each class's share of the weight, where there are weights."""
    if (weights := scaled_weights(assignment.weights, assignment.kept)) is None:
        return None
    totals = np.bincount(assignment.labels[assignment.kept], weights)
    return [float(total) for total in totals / totals.sum()]


def _fingerprint(assignment: Assignment, inputs: Inputs, text: TextColumn | None) -> dict[str, str]:
    schema, kept = assignment.schema, assignment.kept
    parts = {
        "rows": str(len(kept)),
        "label": _digest(assignment.labels[kept], schema.classes),
        "positive class": "none" if schema.positive is None else value_key(schema.classes[schema.positive]),
        "split": _digest(assignment.splits[kept]),
    }
    for (name, groups), codes in zip(schema.attributes.items(), assignment.attributes[kept].T, strict=True):
        parts[f"protected {_part_name(name)}"] = _digest(codes, groups)
    if assignment.persons is not None:
        parts["persons"] = _digest(assignment.persons[kept])
    if assignment.probes is not None:
        parts["probes"] = _digest(assignment.probes[kept])
    if assignment.weights is not None:
        parts["weights"] = _digest(assignment.weights[kept].astype(np.float32))
    for name, values in (("label's values", assignment.values), ("exposure", assignment.exposure)):
        if values is not None:
            parts[name] = _digest(values[kept].astype(np.float32) + 0)
    for column in inputs.columns:
        if isinstance(column.values, CodedColumn):
            codes, spellings = restrict_to_rows(column.values, kept)
            digest = _digest(codes[kept], spellings)
        else:
            # Every format keeps float32 precision. NaN and zero each get a single bit pattern.
            with np.errstate(over="ignore"):
                values = column.values[kept].astype(np.float32, copy=False)
            values += 0
            values[np.isnan(values)] = np.nan
            digest = _digest(values)
            if shape := getattr(column.feature, "shape", None):
                digest += f" {'×'.join(map(str, shape))}"
        # `A` and `a` may be two columns.
        part = f"column {_part_name(column.feature.name)}"
        parts[part] = parts.get(part, "") + digest
    if text is not None:
        parts[f"text {_part_name(text.feature.name)}"] = text.fingerprint(kept)
        parts["encoder"] = text.encoder_fingerprint
    for name, rows in (("attackers' rows", assignment.attack_rows), ("spare rows", assignment.spare_rows)):
        if rows is not None:
            parts[name] = _digest(np.stack([assignment.labels[rows], assignment.groups[rows]]))
            parts[name] += text.fingerprint(rows) if text else ""
    return parts


def _part_name(column: str) -> str:
    return re.sub(r"[ _-]+", "_", fold(column))


def _digest(values: NDArray[Any], names: list[str] | None = None) -> str:
    digest = hashlib.sha256(np.ascontiguousarray(values).data)
    digest.update(json.dumps([value_key(name) for name in names or ()]).encode())
    return digest.hexdigest()[:12]

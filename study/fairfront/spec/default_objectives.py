"""The objectives that suit a study's data, for a spec that names none."""

from dataclasses import replace

import numpy as np

from fairfront.spec.schema import StudySpec
from fairfront_train.datasets.dataset import UNKNOWN, Dataset
from fairfront_train.errors import InputError
from fairfront_train.targets import TARGETS

RARE_CLASS, LABEL_ALONE, NO_GAP, NUMBER = "rare_class", "label_alone", "no_gap", "number"
NO_LABEL, WIDE = "no_label", "wide"
# A class is rare below this share of what equal classes would have: 15% of the rows, with two.
_RARE = 0.3
# The share of the way from chance to certainty that the label alone must go.
_REVEALING = 0.25
_LEAST_ROWS = 30


def with_objectives(spec: StudySpec, dataset: Dataset) -> tuple[StudySpec, dict[str, float] | None]:
    """The spec with objectives, and the figures that changed the usual ones. None if it had its own."""
    if spec.objectives:
        return spec, None
    objectives, reasons = _usual(spec, dataset)
    if aims_at_retained(spec, dataset):
        objectives, reasons = [*objectives, "retained"], reasons | {WIDE: 0.0}
    return replace(spec, objectives=objectives), reasons


def aims_at_retained(spec: StudySpec, dataset: Dataset) -> bool:
    """With no reason to keep anything, the preset `wide` would shrink h to one number."""
    preset = spec.space if isinstance(spec.space, str) else spec.space.get("extends")
    return (
        preset == "wide" and not (spec.objectives or spec.prune or spec.is_encoder) and dataset.text is None
    )


def _usual(spec: StudySpec, dataset: Dataset) -> tuple[list[str], dict[str, float]]:
    if spec.is_encoder:
        return ["retained", *["leakage"] * spec.quick_audit], {NO_LABEL: 0.0}
    if dataset.schema.response:
        return ["r2", "ks_gap", *["leakage"] * spec.quick_audit], {NUMBER: 0.0}
    skill, gap, leakage, reasons = "accuracy", "gap", "leakage", {}
    if gap in (lacking := _unmeasurable(dataset)):
        gap, reasons[NO_GAP] = "dp_gap", 0.0
    shares = np.bincount(dataset.dev.labels, dataset.dev.weights) / len(dataset.dev)
    if (rarest := shares[shares > 0].min()) < _RARE / len(dataset.schema.classes):
        # With a decision of the user's own, what is left to a model is the ranking.
        skill, reasons[RARE_CLASS] = "auc" if dataset.decision else "balanced_accuracy", float(rarest)
    revealed, chance = _label_alone(dataset)
    # No trial can be pruned by leakage within labels.
    if revealed - chance > _REVEALING * (1 - chance) and spec.quick_audit and not spec.prune and not lacking:
        leakage, reasons[LABEL_ALONE] = "leakage_within_label", revealed
    return [skill, gap, *[leakage] * spec.quick_audit], reasons


def check_measurable(spec: StudySpec, dataset: Dataset) -> None:
    """No model could be chosen by a figure that the dev rows cannot show."""
    if lacking := [name for name in spec.metrics_named if name in _unmeasurable(dataset)]:
        raise InputError(
            f"{lacking[0]} cannot be measured on the dev rows, since a class of {spec.label!r} occurs there "
            "in fewer than two groups. Aim at dp_gap and leakage, or give dev more rows with `folds` or "
            "`dev_fraction`."
        )


def _unmeasurable(dataset: Dataset) -> set[str]:
    """The metrics that not even a perfect model has on the rows that models are chosen on."""
    if dataset.schema.response or not dataset.schema.has_label:
        return set()
    rows, schema = dataset.train if dataset.folds else dataset.dev, replace(dataset.schema, own_metrics=())
    target, perfect = TARGETS[schema.target], np.eye(len(schema.classes))[rows.labels]
    found = target.evidence(schema, rows, perfect, rows.labels, np.ones((len(rows), 1))).estimates()
    lacking = {name for name, own in target.metrics.items() if own.compares == "cells" and name not in found}
    cells = np.unique(np.c_[rows.labels, rows.groups][rows.groups != UNKNOWN], axis=0)
    if len(cells) > len(np.unique(cells[:, 0])):
        lacking.discard("leakage_within_label")
    return {name for name in lacking if schema.positive is not None or not target.metrics[name].binary}


def _label_alone(dataset: Dataset) -> tuple[float, float]:
    """The balanced accuracy with which the label tells the larger groups of dev apart, and that of chance.

    Each half of the rows is guessed from the other, since many labels would seem to reveal much by luck.
    """
    dev, schema = dataset.dev, dataset.schema
    known = np.flatnonzero(dev.groups != UNKNOWN)
    counts = np.zeros((2, len(schema.groups), len(schema.classes)))
    np.add.at(counts, (np.arange(len(known)) % 2, dev.groups[known], dev.labels[known]), 1)
    counts = counts[:, (counts.sum((0, 2)) >= _LEAST_ROWS) & counts.any(2).all(0)]
    if (groups := counts.shape[1]) < 2:
        return 0.5, 0.5
    shares = counts / counts.sum(2, keepdims=True)
    return float(
        np.take_along_axis(shares, shares[::-1].argmax(1)[:, None], 1).sum() / (2 * groups)
    ), 1 / groups

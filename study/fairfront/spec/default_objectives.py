"""The objectives that suit a study's data, for a spec that names none."""

from dataclasses import replace

import numpy as np

from fairfront.spec.schema import StudySpec
from fairfront_train.datasets.dataset import UNKNOWN, Dataset

RARE_CLASS, LABEL_ALONE = "rare_class", "label_alone"
# A class is rare below this share of what equal classes would have: 15% of the rows, with two.
_RARE = 0.3
# The share of the way from chance to certainty that the label alone must go.
_REVEALING = 0.25
_LEAST_ROWS = 30


def with_objectives(spec: StudySpec, dataset: Dataset) -> tuple[StudySpec, dict[str, float] | None]:
    """The spec with objectives, and the figures that changed the usual ones. None if it had its own."""
    if spec.objectives:
        return spec, None
    skill, leakage, reasons = "accuracy", "leakage", {}
    shares = np.bincount(dataset.dev.labels, dataset.dev.weights) / len(dataset.dev)
    if (rarest := shares[shares > 0].min()) < _RARE / len(dataset.schema.classes):
        # With a decision of the user's own, what is left to a model is the ranking.
        skill, reasons[RARE_CLASS] = "auc" if dataset.decision else "balanced_accuracy", float(rarest)
    revealed, chance = _label_alone(dataset)
    # No trial can be pruned by leakage within labels.
    if revealed - chance > _REVEALING * (1 - chance) and spec.quick_audit and not spec.prune:
        leakage, reasons[LABEL_ALONE] = "leakage_within_label", revealed
    return replace(spec, objectives=[skill, "gap", *[leakage] * spec.quick_audit]), reasons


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

"""Task metrics and gaps, from weighted counts."""

import numpy as np
from scipy.special import log_softmax

from fairfront_train.audit.bootstrap import UNMEASURED, Estimate, percentile, ratio, totals, within
from fairfront_train.audit.problem import Codes, Floats
from fairfront_train.datasets.dataset import UNKNOWN, Schema


class Confusion:
    """Groups × classes × draws of weight. Rows of unknown group stand in one more, last group."""

    def __init__(
        self, labels: Codes, logits: Floats, groups: Codes, group_count: int, weights: Floats
    ) -> None:
        predictions, classes = logits.argmax(1), logits.shape[1]
        offsets = np.where(groups == UNKNOWN, group_count, groups) * classes
        cells, shape = (group_count + 1) * classes, (group_count + 1, classes, -1)
        wrong, right = np.split(
            totals(offsets + labels + cells * (predictions == labels), 2 * cells, weights), 2
        )
        self.right = right.reshape(shape)
        self.actual = (wrong + right).reshape(shape)
        self.predicted = totals(offsets + predictions, cells, weights).reshape(shape)
        sizes = self.actual[:-1].sum(1)
        self.accuracy = ratio(self.right[:-1].sum(1), sizes)
        self.recall = ratio(self.right[:-1], self.actual[:-1])
        self.rate = ratio(self.predicted[:-1], sizes[:, None])


def task_metrics(confusion: Confusion, labels: Codes, logits: Floats, weights: Floats) -> dict[str, Estimate]:
    right, actual, predicted = confusion.right.sum(0), confusion.actual.sum(0), confusion.predicted.sum(0)
    draws = {
        "accuracy": right.sum(0) / actual.sum(0),
        "balanced_accuracy": np.nanmean(ratio(right, actual), 0),
        "macro_f1": np.nanmean(ratio(2 * right, actual + predicted), 0),
        "auc": _auc(labels, logits.astype(np.float64), weights),
        "worst_group_accuracy": np.nanmin(confusion.accuracy, 0),
    }
    return {name: percentile(values) for name, values in draws.items()}


def _auc(labels: Codes, logits: Floats, weights: Floats) -> Floats:
    """The mean over the classes present, each against the rest. With one class no ranking is shown: 0.5."""
    present = np.unique(labels)
    if len(present) < 2:
        return np.full(weights.shape[1], 0.5)
    if logits.shape[1] == 2:
        return _area(labels == 1, logits[:, 1] - logits[:, 0], weights)
    scores = log_softmax(logits, axis=1)
    return np.mean([_area(labels == label, scores[:, label], weights) for label in present], axis=0)


def _area(positive: np.ndarray, scores: Floats, weights: Floats) -> Floats:
    levels = np.unique(scores[positive])
    # For each level: the negatives just below it, the negatives tied with it, and its positives.
    place = np.searchsorted(levels, scores)
    tied = levels[place.clip(max=len(levels) - 1)] == scores
    binned = totals(3 * place + tied + positive, 3 * len(levels) + 3, weights)
    below, ties, positives = binned[0::3], binned[1::3], binned[2::3]
    beaten = np.cumsum(below + ties, axis=0)
    return (positives * (beaten - ties / 2)).sum(0) / (positives.sum(0) * beaten[-1])


def gaps(confusion: Confusion, positive: int | None) -> dict[str, Estimate]:
    """A class's gap needs two groups with rows of it. An empty cell never counts as agreement."""
    measured = np.isfinite(confusion.recall[..., 0]).sum(0) >= 2
    recall = confusion.recall

    def over(table: Floats, power: float) -> Estimate:
        def size(values: Floats) -> Floats:
            spread = np.nanmax(values, 0) - np.nanmin(values, 0)
            return spread.max(0) if power == np.inf else np.mean(spread**power, 0) ** (1 / power)

        return within(size(table)[0], size(table - table[..., :1]))

    found = {"gap": UNMEASURED, "eo_gap": UNMEASURED}
    if measured.all() or (measured.any() and len(measured) > 2):
        found = {"gap": over(recall[:, measured], 2), "eo_gap": over(recall[:, measured], np.inf)}
    if positive is not None:
        for name, label in (("tpr_gap", positive), ("tnr_gap", 1 - positive)):
            found[name] = over(recall[:, [label]], np.inf) if measured[label] else UNMEASURED
    return found | {"dp_gap": over(confusion.rate, np.inf)}


def by_group(confusion: Confusion, schema: Schema) -> dict[str, dict[str, float]]:
    """Groups with no rows, and the recall of empty cells, are left out."""
    table = {}
    for index, group in enumerate(schema.groups):
        if rows := int(confusion.actual[index, :, 0].sum()):
            figures = {"accuracy": confusion.accuracy[index, 0]}
            for kind, values in (("recall", confusion.recall), ("rate", confusion.rate)):
                figures |= {f"{kind}:{name}": values[index, i, 0] for i, name in enumerate(schema.classes)}
            table[group] = {"rows": rows} | {k: float(v) for k, v in figures.items() if np.isfinite(v)}
    return table

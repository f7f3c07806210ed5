"""Prepares one model's outputs on one split for the functions in the table of metrics, and calls them."""

import math
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_softmax, softmax

from fairfront_train.audit.bootstrap import UNMEASURED, bounded, percentile, ratio, totals, within
from fairfront_train.audit.leakage import AttackResults
from fairfront_train.audit.problem import Codes, Floats
from fairfront_train.datasets.dataset import UNKNOWN, Schema
from fairfront_train.errors import Diverged
from fairfront_train.metrics import METRICS, Estimate, Metric


class Predictions:
    """The `metrics.Evidence` of a model. Unless `decisions` are given, it predicts the likeliest class."""

    def __init__(
        self,
        labels: Codes,
        logits: Floats,
        groups: Codes,
        group_count: int,
        weights: Floats,
        *,
        positive: int | None = None,
        decisions: Codes | None = None,
        attacks: AttackResults | None = None,
    ) -> None:
        self.labels, self.groups, self.weights = labels, groups, weights
        self.decisions = logits.argmax(1) if decisions is None else decisions
        self._logits, self._positive, self._attacks = logits.astype(np.float64), positive, attacks

        # The counts are groups × classes × draws. Rows of unknown group form one more, last group.
        classes = logits.shape[1]
        offsets = np.where(groups == UNKNOWN, group_count, groups) * classes
        cells, shape = (group_count + 1) * classes, (group_count + 1, classes, -1)
        bins = offsets + labels + cells * (self.decisions == labels)
        wrong, right = totals(bins, 2 * cells, weights).reshape(2, *shape)
        actual, predicted = wrong + right, totals(offsets + self.decisions, cells, weights).reshape(shape)
        self.right, self.actual, self.predicted = right.sum(0), actual.sum(0), predicted.sum(0)
        self._group_sizes = actual[:-1].sum(1)
        self.group_accuracy = ratio(right[:-1].sum(1), self._group_sizes)
        self.group_recall = ratio(right[:-1], actual[:-1])
        self.group_rate = ratio(predicted[:-1], self._group_sizes[:, None])

    @cached_property
    def probabilities(self) -> NDArray[np.float64]:
        return softmax(self._logits, axis=1)

    @property
    def positive(self) -> int:
        if self._positive is None:
            raise TypeError("A metric that asks for the positive class must be marked `binary`.")
        return self._positive

    @property
    def attacks(self) -> AttackResults:
        if self._attacks is None:
            raise TypeError("A metric that asks for attacks must say so in `needs`.")
        return self._attacks

    def mean(self, values: NDArray[Any]) -> Floats:
        # einsum sums in float64 without making a float64 copy of the weights.
        total = np.einsum("r,rd->d", values, self.weights, dtype=np.float64)
        return total / self.weights.sum(0, dtype=np.float64)

    def area_under_curve(self) -> Floats:
        present = np.unique(self.labels)
        if len(present) < 2:
            # Rows of one class show no ranking at all.
            return np.full(self.weights.shape[1], 0.5)
        if self._logits.shape[1] == 2:
            return _area(self.labels == 1, self._logits[:, 1] - self._logits[:, 0], self.weights)
        scores = log_softmax(self._logits, axis=1)
        return np.mean([_area(self.labels == c, scores[:, c], self.weights) for c in present], axis=0)

    def gap(self, table: Floats, power: float = math.inf) -> Estimate:
        def size(values: Floats) -> Floats:
            spread = np.nanmax(values, 0) - np.nanmin(values, 0)
            return spread.max(0) if power == math.inf else np.mean(spread**power, 0) ** (1 / power)

        return within(size(table)[0], size(table - table[..., :1]))

    def recall_gap(self, power: float = math.inf, label: int | None = None) -> Estimate:
        """A class's gap needs two groups with rows of that class. An empty cell is never agreement."""
        recall = self.group_recall if label is None else self.group_recall[:, [label]]
        measured = np.isfinite(recall[..., 0]).sum(0) >= 2
        if measured.all() or (measured.any() and len(measured) > 2):
            return self.gap(recall[:, measured], power)
        return UNMEASURED

    def estimates(self) -> dict[str, Estimate]:
        """Every metric that applies, in the table's order."""
        known = {"predictions"}
        if self._attacks is not None:
            known |= {"attackers", "adversaries"} if self._attacks.has_adversaries else {"attackers"}
        return {
            name: self.estimate(metric)
            for name, metric in METRICS.items()
            if metric.needs in known and not (metric.binary and self._positive is None)
        }

    def estimate(self, metric: Metric) -> Estimate:
        """A metric that these rows leave undefined takes its worst value, if its unit has one."""
        found, unit = metric.function(self), metric.unit
        if not isinstance(found, Estimate):
            found = percentile(found)
        if math.isfinite(found.value):
            return bounded(found.value, found.interval[0], found.interval[1], unit)
        if not math.isfinite(unit.high - unit.low):
            raise Diverged(f"The model's {metric.name} is not finite.")
        return bounded(unit.low if metric.higher_is_better else unit.high, unit.low, unit.high, unit)

    def by_group(self, schema: Schema) -> dict[str, dict[str, float]]:
        """Each group's figures. Groups with no rows, and the recall of empty cells, are left out."""
        table = {}
        for index, group in enumerate(schema.groups):
            if rows := int(self._group_sizes[index, 0]):
                figures = {"accuracy": self.group_accuracy[index, 0]}
                for kind, values in (("recall", self.group_recall), ("rate", self.group_rate)):
                    figures |= {f"{kind}:{c}": values[index, i, 0] for i, c in enumerate(schema.classes)}
                table[group] = {"rows": rows} | {k: float(v) for k, v in figures.items() if np.isfinite(v)}
        return table


def _area(positive: np.ndarray, scores: Floats, weights: Floats) -> Floats:
    levels = np.unique(scores[positive])
    # Each level has three bins: the negatives just below it, the negatives tied with it, and its positives.
    place = np.searchsorted(levels, scores)
    tied = levels[place.clip(max=len(levels) - 1)] == scores
    binned = totals(3 * place + tied + positive, 3 * len(levels) + 3, weights)
    below, ties, positives = binned[0::3], binned[1::3], binned[2::3]
    beaten = np.cumsum(below + ties, axis=0)
    return (positives * (beaten - ties / 2)).sum(0) / (positives.sum(0) * beaten[-1])

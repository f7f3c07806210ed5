"""What the metrics of a label with classes are computed from."""

import math
from collections.abc import Iterable
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Any, Self, cast

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_softmax, softmax

from fairfront_train.datasets.dataset import UNKNOWN
from fairfront_train.evidence.base import Evidence, Gap
from fairfront_train.evidence.bootstrap import (
    UNMEASURED,
    percentile,
    proportion,
    ratio,
    totals,
    unfolded,
    with_ends,
    within,
)
from fairfront_train.metrics import Codes, Estimate, Floats

_CALIBRATION_BINS = 15
_ROUNDING = 1e-9
"""A probability of 0.2 belongs to the bin that starts there, though its logarithm was taken and undone."""


class ClassEvidence(Evidence):
    """The scores are logits, and a decision need not be the likeliest class."""

    right: Floats
    """Classes × draws: the weight of each class's rows that were predicted correctly."""
    actual: Floats
    """Classes × draws: the weight of each class's rows."""
    predicted: Floats
    """Classes × draws: the weight of the rows predicted as each class."""
    group_accuracy: Floats
    """Groups × draws. It is NaN for a group with no rows."""
    group_rate: Floats
    """Groups × classes × draws: the share of a group predicted as a class. It is NaN for an empty group."""

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self._tabulate(self._counts(self.groups, self.weights, self.all_weights))

    def _counts(self, groups: Codes, weights: Floats, all_weights: Floats) -> Floats:
        """The wrong, right and predicted rows, and those predicted with or without a label.

        Each is groups × classes × draws, and unknown is a last group.
        """
        classes = self.scores.shape[1]
        offsets = np.where(groups == UNKNOWN, len(self.group_names), groups) * classes
        cells = (len(self.group_names) + 1) * classes
        judged = totals(offsets + self.labels + cells * (self.decisions == self.labels), 2 * cells, weights)
        predicted = totals(offsets + self.decisions, cells, weights)
        decided = predicted if self.labelled.all() else totals(offsets + self.decisions, cells, all_weights)
        return np.vstack([judged, predicted, decided]).reshape(4, len(self.group_names) + 1, classes, -1)

    def _tabulate(self, counts: Floats) -> None:
        wrong, right, predicted, decided = counts
        actual = wrong + right
        self.right, self.actual, self.predicted = right.sum(0), actual.sum(0), predicted.sum(0)
        self.group_accuracy = ratio(right[:-1].sum(1), actual[:-1].sum(1))
        self.group_recall = ratio(right[:-1], actual[:-1])
        self.group_rate = ratio(decided[:-1], decided[:-1].sum(1, keepdims=True))
        self._rates = ratio(decided.sum(0), decided.sum((0, 1)))

    @cached_property
    def probabilities(self) -> NDArray[np.float64]:
        return softmax(self.scores, axis=1)

    @cached_property
    def log_probabilities(self) -> NDArray[np.float64]:
        return log_softmax(self.scores, axis=1)

    @property
    def positive(self) -> int:
        if self.schema.positive is None:
            raise TypeError("A metric that asks for the positive class must be marked `binary`.")
        return self.schema.positive

    def area_under_curve(self, rows: Codes | slice = slice(None)) -> Floats:
        labels, weights = self.labels[rows], self.weights[rows]
        present = np.unique(labels[self.labelled[rows]])
        if len(present) < 2:
            return np.full(self.weights.shape[1], np.nan)
        if self.scores.shape[1] == 2:
            return _area(labels == 1, self.scores[rows, 1] - self.scores[rows, 0], weights)
        scores = self.log_probabilities[rows]
        return np.mean([_area(labels == c, scores[:, c], weights) for c in present], axis=0)

    def average_precision(self) -> Floats:
        """As in scikit-learn: the mean, over the positive rows, of the precision at each one's score."""
        scores = self.scores[:, self.positive] - self.scores[:, 1 - self.positive]
        is_positive = (self.labels == self.positive) & self.labelled
        if not self.actual[:, 0].all():
            return np.full(self.weights.shape[1], np.nan)
        cuts = np.unique(-scores[is_positive])
        # A row joins the selection at the first cut that it reaches, and the last bin holds the others.
        binned = totals(2 * np.searchsorted(cuts, -scores) + is_positive, 2 * len(cuts) + 2, self.weights)
        found, selected = binned[1:-2:2], (binned[:-2:2] + binned[1:-2:2]).cumsum(0)
        return ratio((found * found.cumsum(0) / selected).sum(0), found.sum(0))

    def class_mean(self, part: Floats, whole: Floats) -> Floats:
        """The mean ratio over the classes that occur, if the labels hold two."""
        return np.nanmean(ratio(part, whole), 0) * (1 if np.count_nonzero(self.actual[:, 0]) > 1 else np.nan)

    def hit_rate(self, among: Floats) -> Floats:
        """The share of the `actual` or the `predicted` positive rows that are both."""
        return ratio(self.right[self.positive], among[self.positive])

    def calibration_error(self) -> Estimate:
        """With two classes it judges one class's probability, and with more the highest."""
        binary = self.scores.shape[1] == 2
        named = np.ones_like(self.labels) if binary else self.scores.argmax(1)
        chances = self.probabilities[np.arange(len(named)), named]
        bins = (chances * _CALIBRATION_BINS + _ROUNDING).astype(np.int64).clip(max=_CALIBRATION_BINS - 1)
        excess = totals(bins, _CALIBRATION_BINS, self.weights, chances - (named == self.labels))
        excess /= self.actual.sum(0)
        draws = unfolded(np.abs(excess).sum(0), np.sign(excess[:, 0]) @ excess)
        return within(draws, np.abs(excess - excess[:, :1]).sum(0))

    def recall_gap(self, power: float = math.inf, label: int | None = None) -> Estimate:
        """A class's gap needs two groups with rows of that class. An empty cell is never agreement."""
        recall = self.group_recall if label is None else self.group_recall[:, [label]]
        measured = np.isfinite(recall[..., 0]).sum(0) >= 2
        if measured.all() or (measured.any() and (len(measured) > 2 or self.is_partial)):
            return replace(cast(Gap, self.gap(recall[:, measured], power)), within_label=True)
        return UNMEASURED

    @property
    def selection_rate(self) -> float | None:
        return None if self.schema.positive is None else float(self._rates[self.schema.positive, 0])

    @property
    def is_constant(self) -> bool:
        return not np.ptp(self.decisions)

    @property
    def user_rows(self) -> tuple[Any, ...]:
        return self.labels, self.decisions, self.probabilities, self.groups

    def regrouped(self, groupings: Iterable[Codes]) -> Self:
        plain, found = [own[:, :1].copy() for own in (self.weights, self.all_weights)], copy(self)
        counts = np.concatenate([self._counts(groups, *plain) for groups in groupings], axis=-1)
        found.weights, found.all_weights = (
            np.broadcast_to(own, (len(own), counts.shape[-1])) for own in plain
        )
        found._tabulate(counts)
        return found

    def by_group(self) -> dict[str, dict[str, float]]:
        """Groups with no rows, and figures that a group's rows leave undefined, are absent."""
        table, classes = {}, self.schema.classes
        for index, group in enumerate(self.group_names):
            if not len(rows := np.flatnonzero(self.groups == index)):
                continue
            weights, labels = (own[rows[self.labelled[rows]]] for own in (self.weights[:, 0], self.labels))
            shares = {"accuracy": (self.group_accuracy[index], weights)} if len(labels) else {}
            for code in np.unique(labels):
                shares[f"recall:{classes[code]}"] = self.group_recall[index, code], weights[labels == code]
            for code, name in enumerate(classes):
                shares[f"rate:{name}"] = self.group_rate[index, code], self.all_weights[rows, 0]
            figures = {"rows": len(rows)} | {name: float(draws[0]) for name, (draws, _) in shares.items()}
            if self.weights.shape[1] > 1:
                estimates = {name: proportion(*share) for name, share in shares.items()}
                if len(np.unique(labels)) > 1:
                    estimates["auc"] = percentile(self.area_under_curve(rows).clip(0, 1))
                figures |= with_ends(estimates)
            table[group] = figures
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

"""Prepares one model's outputs on one split for the functions in the table of metrics, and calls them."""

import math
from collections.abc import Iterable
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_softmax, softmax

from fairfront_train.audit.leakage import AttackResults
from fairfront_train.datasets.dataset import UNKNOWN
from fairfront_train.datasets.labels.weights import effective_rows
from fairfront_train.errors import Diverged
from fairfront_train.evidence.bootstrap import (
    UNMEASURED,
    bounded,
    percentile,
    ratio,
    totals,
    unfolded,
    within,
)
from fairfront_train.evidence.bound import Cells, leakage_bound
from fairfront_train.evidence.shuffling import shuffles
from fairfront_train.metrics import Codes, Estimate, Floats, Metric
from fairfront_train.targets.classes.metrics import METRICS
from fairfront_train.user_code.metrics import UserMetric

_CALIBRATION_BINS = 15
_LEAST_RATE = 1e-30
_MOST_SHUFFLES = 200
_LEAST_SHUFFLES = 20
_MOST_SHUFFLED_ROWS = 10_000_000


@dataclass(frozen=True, kw_only=True)
class _Gap(Estimate):
    """Marks a metric as a gap, so that any row of the table that returns one gets a shuffled line."""

    sizes: Floats = field(compare=False, repr=False)
    """The gap itself in each draw."""
    within_label: bool = False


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
        cells: Cells | None = None,
    ) -> None:
        self.labels, self.groups, self.weights = labels, groups, weights
        self.decisions = logits.argmax(1) if decisions is None else decisions
        self._logits, self._positive, self._attacks = logits.astype(np.float64), positive, attacks
        self._group_count, self._cells = group_count, cells
        self._tabulate(self._counts(groups, weights))

    def _counts(self, groups: Codes, weights: Floats) -> Floats:
        """The wrong, right and predicted rows, each as groups × classes × draws. Unknown is a last group."""
        classes = self._logits.shape[1]
        offsets = np.where(groups == UNKNOWN, self._group_count, groups) * classes
        cells = (self._group_count + 1) * classes
        judged = totals(offsets + self.labels + cells * (self.decisions == self.labels), 2 * cells, weights)
        predicted = totals(offsets + self.decisions, cells, weights)
        return np.vstack([judged, predicted]).reshape(3, self._group_count + 1, classes, -1)

    def _tabulate(self, counts: Floats) -> None:
        wrong, right, predicted = counts
        actual = wrong + right
        self.right, self.actual, self.predicted = right.sum(0), actual.sum(0), predicted.sum(0)
        sizes = actual[:-1].sum(1)
        self.group_accuracy = ratio(right[:-1].sum(1), sizes)
        self.group_recall = ratio(right[:-1], actual[:-1])
        self.group_rate = ratio(predicted[:-1], sizes[:, None])

    @cached_property
    def probabilities(self) -> NDArray[np.float64]:
        return softmax(self._logits, axis=1)

    @cached_property
    def log_probabilities(self) -> NDArray[np.float64]:
        return log_softmax(self._logits, axis=1)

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
        # Summed alone, the figure itself is the same to the last bit in both suites.
        total[0] = np.sum(values * self.weights[:, 0], dtype=np.float64)
        return total / self.weights.sum(0, dtype=np.float64)

    def area_under_curve(self, rows: Codes | slice = slice(None)) -> Floats:
        labels, weights = self.labels[rows], self.weights[rows]
        present = np.unique(labels)
        if len(present) < 2:
            # Rows of one class show no ranking at all.
            return np.full(self.weights.shape[1], 0.5)
        if self._logits.shape[1] == 2:
            return _area(labels == 1, self._logits[rows, 1] - self._logits[rows, 0], weights)
        scores = self.log_probabilities[rows]
        return np.mean([_area(labels == c, scores[:, c], weights) for c in present], axis=0)

    def calibration_error(self) -> Estimate:
        """With two classes it judges one class's probability, and with more the highest."""
        binary = self._logits.shape[1] == 2
        named = np.ones_like(self.labels) if binary else self._logits.argmax(1)
        chances = self.probabilities[np.arange(len(named)), named]
        bins = (chances * _CALIBRATION_BINS).astype(np.int64).clip(max=_CALIBRATION_BINS - 1)
        excess = totals(bins, _CALIBRATION_BINS, self.weights, chances - (named == self.labels))
        excess /= self.actual.sum(0)
        draws = unfolded(np.abs(excess).sum(0), np.sign(excess[:, 0]) @ excess)
        return within(draws, np.abs(excess - excess[:, :1]).sum(0))

    def leakage_bound(self) -> Estimate:
        if self._cells is None:
            raise TypeError("A metric that asks for the bound must say in `needs` that it needs cells.")
        bound = leakage_bound(self._cells, self.groups, self._group_count)
        return Estimate(bound, [bound, bound])

    def gap(self, table: Floats, power: float = math.inf) -> _Gap:
        def size(values: Floats) -> Floats:
            spread = np.nanmax(values, 0) - np.nanmin(values, 0)
            return spread.max(0) if power == math.inf else np.mean(spread**power, 0) ** (1 / power)

        sizes = size(table)
        found = within(unfolded(sizes, _tangent(table, power, sizes[0])), size(table - table[..., :1]))
        return _Gap(found.value, found.interval, found.draws, sizes=sizes)

    def recall_gap(self, power: float = math.inf, label: int | None = None) -> Estimate:
        """A class's gap needs two groups with rows of that class. An empty cell is never agreement."""
        recall = self.group_recall if label is None else self.group_recall[:, [label]]
        measured = np.isfinite(recall[..., 0]).sum(0) >= 2
        if measured.all() or (measured.any() and len(measured) > 2):
            return replace(self.gap(recall[:, measured], power), within_label=True)
        return UNMEASURED

    def ratio(self, rates: Floats) -> Estimate:
        """Its logarithm is a gap. So its interval can reach 1, which the draws of a ratio never do."""
        seen = rates[:, 0]
        if np.isfinite(seen).sum() < 2 or not np.nanmax(seen):
            return Estimate(0.0, [0.0, 1.0])
        sizes = ratio(np.nanmin(rates, 0), np.nanmax(rates, 0))
        if not sizes[0]:
            # No resample selects a row of this group, so the rule of three bounds its rate.
            rows = max(effective_rows(self.weights[self.groups == g, 0]) for g in np.flatnonzero(seen == 0))
            return _Gap(0.0, [0.0, 3 / rows / float(np.nanmax(seen))], sizes=sizes)
        found = self.gap(np.log(rates.clip(_LEAST_RATE))[:, None])
        assert found.draws is not None
        ends = np.exp(np.negative(found.interval[::-1])).tolist()
        return _Gap(float(sizes[0]), ends, np.exp(-found.draws), sizes=sizes)

    def estimates(self, *, test: bool = False, own: Iterable[UserMetric] = ()) -> dict[str, Estimate]:
        """Every metric that applies, in order, and then a study's `own`. `test` marks the test rows."""
        metrics = [*self._metrics(test), *(metric.row() for metric in own)]
        return {metric.name: self.estimate(metric) for metric in metrics}

    def for_attribute(self) -> dict[str, Estimate]:
        """The metrics that each of several protected columns gets."""
        return {m.name: self.estimate(m) for m in self._metrics(test=False) if m.per_attribute}

    @property
    def selection_rate(self) -> float | None:
        shares = self.predicted[:, 0] / self.predicted[:, 0].sum()
        return None if self._positive is None else float(shares[self._positive])

    def shuffled_gaps(self, persons: Codes, rng: np.random.Generator) -> dict[str, float]:
        """Each gap's mean when the groups are shuffled. A gap that cannot be measured has none."""
        metrics = [metric for metric in self._metrics(test=False) if metric.needs == "predictions"]
        count = int(np.clip(_MOST_SHUFFLED_ROWS // len(persons), _LEAST_SHUFFLES, _MOST_SHUFFLES))
        plain, means = self.weights[:, :1].copy(), {}
        unresampled = copy(self)
        unresampled.weights = plain
        unresampled._tabulate(self._counts(self.groups, plain))
        gaps = [metric for metric in metrics if isinstance(metric.function(unresampled), _Gap)]
        for within_label in (True, False):
            strata = self.labels if within_label else np.zeros_like(self.labels)
            # The shuffles stand where the resamples do, so that a gap's draws are its shuffled values.
            dealt = shuffles(self.groups, strata, persons, count, int(rng.integers(2**63)))
            orders = chain([self.groups], (groups.astype(np.int64) for groups in dealt))
            shuffled = copy(self)
            shuffled.weights = np.broadcast_to(plain, (len(plain), 1 + count))
            shuffled._tabulate(np.concatenate([self._counts(groups, plain) for groups in orders], axis=-1))
            for metric in gaps:
                if (
                    isinstance(found := metric.function(shuffled), _Gap)
                    and found.within_label == within_label
                ):
                    means[metric.name] = float(np.nanmean(found.sizes[1:]))
        return means

    def _metrics(self, test: bool) -> list[Metric]:
        known = {"predictions"} if self._cells is None else {"predictions", "cells"}
        if self._attacks is not None:
            known |= {"attackers", "adversaries"} if self._attacks.has_adversaries else {"attackers"}
        return [
            metric
            for metric in METRICS.values()
            if metric.needs in known
            and not (metric.binary and self._positive is None)
            and (test or not metric.test_only)
        ]

    def estimate(self, metric: Metric) -> Estimate:
        """A metric that these rows leave undefined takes its worst value, if its unit has one."""
        found, unit = metric.function(self), metric.unit
        if not isinstance(found, Estimate):
            found = percentile(found)
        if math.isfinite(found.value):
            return bounded(found.value, found.interval[0], found.interval[1], unit, found.draws)
        if not math.isfinite(unit.high - unit.low):
            raise Diverged(f"The model's {metric.name} is not finite.")
        return bounded(unit.low if metric.higher_is_better else unit.high, unit.low, unit.high, unit)


def _tangent(table: Floats, power: float, gap: float) -> Floats:
    """The gap in each draw, if the groups and classes kept the order that they have in the rows."""
    seen, classes = table[..., 0], np.arange(table.shape[1])
    highest, lowest = np.nan_to_num(seen, nan=-np.inf).argmax(0), np.nan_to_num(seen, nan=np.inf).argmin(0)
    spread = table[highest, classes] - table[lowest, classes]
    if power == math.inf or not gap:
        return spread[spread[:, 0].argmax()]
    return (spread[:, 0] / gap) ** (power - 1) @ spread / len(classes)


def _area(positive: np.ndarray, scores: Floats, weights: Floats) -> Floats:
    levels = np.unique(scores[positive])
    # Each level has three bins: the negatives just below it, the negatives tied with it, and its positives.
    place = np.searchsorted(levels, scores)
    tied = levels[place.clip(max=len(levels) - 1)] == scores
    binned = totals(3 * place + tied + positive, 3 * len(levels) + 3, weights)
    below, ties, positives = binned[0::3], binned[1::3], binned[2::3]
    beaten = np.cumsum(below + ties, axis=0)
    return (positives * (beaten - ties / 2)).sum(0) / (positives.sum(0) * beaten[-1])

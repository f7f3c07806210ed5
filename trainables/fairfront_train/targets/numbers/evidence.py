"""What the metrics of a label that is a number are computed from."""

from collections.abc import Iterable
from copy import copy
from functools import cached_property
from typing import Any, Self

import numpy as np

from fairfront_train.datasets.dataset import UNKNOWN, Schema, Split
from fairfront_train.evidence.base import Evidence, Gap
from fairfront_train.evidence.bootstrap import UNMEASURED, percentile, ratio, totals, with_ends, within
from fairfront_train.metrics import Codes, Draws, Estimate, Floats, MetricTable
from fairfront_train.targets.numbers.distances import exact_distances, largest_areas

PERCENTILES = (1, 5, 10, 20, 30, 40, 50, 60, 70, 80, 90, 95, 99)
_LEVELS = 64


class NumberEvidence(Evidence):
    """The scores are rates. Gaps between predictions compare those, and errors are in the label's units."""

    group_means: Floats
    """Groups × 2 × draws: the mean prediction, and the mean error."""
    _shares: Floats
    """Groups × levels × draws: the share of predictions up to each of some levels."""

    def __init__(
        self, schema: Schema, table: MetricTable, split: Split, *arguments: Any, **keywords: Any
    ) -> None:
        super().__init__(schema, table, split, *arguments, **keywords)
        assert split.values is not None and schema.response is not None
        self._response, self.rates = schema.response, self.scores[:, 0]
        self.expected = self.rates if split.exposure is None else self.rates * split.exposure
        self.actual = np.where(self.labelled, split.values, self.expected)
        self.errors = self.expected - self.actual
        # The figures are exact. Their resamples read the distributions at some levels alone.
        self._exact = exact_distances(self.rates, self.groups, self.all_weights[:, 0])
        grids = (
            np.quantile(self.rates, np.linspace(0, 1, _LEVELS)),
            np.linspace(self.rates.min(), self.rates.max(), _LEVELS),
        )
        self._grid = np.unique(np.r_[*grids, self._exact.where if self._exact else self.rates[0]])
        self._places = self._grid.searchsorted(self.rates)
        self.group_means, self._shares = self._tabulate(self.groups, self.weights, self.all_weights)

    def _tabulate(self, groups: Codes, weights: Floats, all_weights: Floats) -> tuple[Floats, Floats]:
        count = len(self.group_names) + 1
        bins, centred = np.where(groups == UNKNOWN, count - 1, groups), self.rates - self._centre
        means = [
            ratio(totals(bins, count, own, values), totals(bins, count, own))
            for own, values in ((all_weights, centred), (weights, self.errors))
        ]
        held = totals(bins * len(self._grid) + self._places, count * len(self._grid), all_weights)
        below = held.reshape(count, len(self._grid), -1).cumsum(1)
        return np.stack(means, 1)[:-1], ratio(below, below[:, -1:])[:-1]

    @cached_property
    def _centre(self) -> float:
        """Resamples are summed in float32, in which a large offset would swallow the differences."""
        return float(self.rates.mean())

    def r2(self) -> Draws | Estimate:
        centred = self.actual - self.mean(self.actual)[0]
        if not np.ptp(self.actual[self.labelled]):
            return UNMEASURED
        return 1 - self.mean(self.errors**2) / (self.mean(centred**2) - self.mean(centred) ** 2)

    def deviance(self) -> Draws | Estimate:
        """Under a log link it needs positive predictions, which another model's column may lack."""
        with np.errstate(all="ignore"):
            losses = np.where(self.labelled, self._response.unit_deviance(self.actual, self.expected), 0)
        return self.mean(losses) if np.isfinite(losses).all() else UNMEASURED

    def actual_over_expected(self) -> Draws | Estimate:
        """A ratio of totals says nothing of a label that can be negative."""
        expected = self.mean(self.expected)
        is_amount = not self._response.is_signed and self.actual[self.labelled].min() >= 0 and expected[0] > 0
        return ratio(self.mean(self.actual), expected) if is_amount else UNMEASURED

    def ks_gap(self) -> Estimate:
        return self.gap(self._shares)

    def wasserstein_gap(self) -> Estimate:
        if self._exact is None:
            return UNMEASURED
        shares = self._shares[np.isfinite(self._shares[:, 0, 0])]
        sizes = largest_areas(shares, self._grid)
        found = within(
            sizes - sizes[0] + self._exact.wasserstein, largest_areas(shares - shares[..., :1], self._grid)
        )
        return Gap(self._exact.wasserstein, found.interval, found.draws, sizes=sizes)

    @property
    def is_constant(self) -> bool:
        # With exposure, equal rates that were read from a column differ in their last bits.
        return bool(np.ptp(self.rates) <= 1e-14 * abs(self._centre))

    @property
    def user_rows(self) -> tuple[Any, ...]:
        return self.actual, self.expected, self.scores, self.groups

    def regrouped(self, groupings: Iterable[Codes]) -> Self:
        plain, found = [own[:, :1].copy() for own in (self.weights, self.all_weights)], copy(self)
        tables = zip(*(self._tabulate(groups, *plain) for groups in groupings), strict=True)
        found.group_means, found._shares = (np.concatenate(own, axis=-1) for own in tables)
        found.weights, found.all_weights = plain
        return found

    def by_group(self) -> dict[str, dict[str, float]]:
        """The task's metrics, the `mean` prediction and the `actual` mean. Resampled, percentiles too."""
        table = {}
        for index, group in enumerate(self.group_names):
            if not len(rows := np.flatnonzero(self.groups == index)):
                continue
            own = copy(self)
            for name in ("weights", "labelled", "actual", "expected", "errors"):
                setattr(own, name, getattr(self, name)[rows])
            estimates = {"mean": percentile(self.group_means[index, 0] + self._centre)}
            if own.labelled.any():
                estimates["actual"] = percentile(own.mean(own.actual))
                shown = (m for m in self._table.values() if m.needs == "predictions" and m.needs_label)
                estimates |= own.measure(m for m in shown if not m.compares)
            table[group] = {"rows": len(rows)} | {name: found.value for name, found in estimates.items()}
            if self.weights.shape[1] > 1:
                cuts = np.percentile(
                    self.rates[rows], PERCENTILES, weights=self.all_weights[rows, 0], method="inverted_cdf"
                )
                table[group] |= with_ends(estimates) | {
                    f"percentile:{p}": float(cut) for p, cut in zip(PERCENTILES, cuts, strict=True)
                }
        return table

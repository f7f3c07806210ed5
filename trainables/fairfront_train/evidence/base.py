"""What a metric's function is given, whatever the target, and how the metrics are called."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable
from copy import copy
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from fairfront_train.datasets.dataset import UNKNOWN, Schema, Split
from fairfront_train.datasets.labels.weights import effective_rows
from fairfront_train.errors import Diverged
from fairfront_train.evidence.bootstrap import UNMEASURED, bounded, percentile, ratio, unfolded, within
from fairfront_train.evidence.bound import Levels, leakage_bound
from fairfront_train.evidence.shuffling import shuffles
from fairfront_train.metrics import Codes, Estimate, Floats, Metric, MetricTable

_LEAST_RATE = 1e-30
_MOST_SHUFFLES = 200
_LEAST_SHUFFLES = 20
_MOST_SHUFFLED_ROWS = 10_000_000


class Attacks(Protocol):
    """How well attackers and training adversaries recover the group."""

    @property
    def has_adversaries(self) -> bool: ...
    def on_representation(self) -> Estimate: ...
    def on_output(self) -> Estimate: ...
    def within_label(self) -> Estimate: ...
    def linear(self) -> Estimate: ...
    def exposed(self) -> Estimate: ...
    def by_adversaries(self) -> Estimate: ...
    def beyond_adversaries(self) -> Estimate: ...


@dataclass(frozen=True, kw_only=True)
class Gap(Estimate):
    """Marks a metric as a gap, so that any row of the table that returns one gets a shuffled line."""

    sizes: Floats = field(compare=False, repr=False)
    """The gap itself in each draw."""
    within_label: bool = False


class Evidence(ABC):
    """One model's outputs on one split. A target's subclass adds what its own metrics read."""

    def __init__(
        self,
        schema: Schema,
        table: MetricTable,
        split: Split,
        scores: Floats,
        decisions: Codes,
        weights: Floats,
        *,
        column: int | None = None,
        attacks: Attacks | None = None,
        levels: Levels | None = None,
        is_partial: bool = False,
        kept: Floats | None = None,
    ) -> None:
        """With a `column`, the groups are those of that protected column alone.

        If `is_partial`, small cells were left out on purpose, and a gap is that of the cells that remain.
        """
        self.is_partial, self.kept = is_partial, kept
        """For each row: its input's squared distances from what h gives back and from the mean, the share of
        its neighbours that stay, and whether each probe is right, which is NaN where it has no label."""
        self.schema, self._table, self._attacks, self._levels = schema, table, attacks, levels
        self.labelled = split.labels != UNKNOWN
        self.labels, self.scores, self.decisions = split.labels.clip(0), scores.astype(np.float64), decisions
        self.groups = split.groups if column is None else split.attributes[:, column]
        """Each row's group, or -1 where it is unknown."""
        self.group_names = schema.groups if column is None else list(schema.attributes.values())[column]
        self.weights = weights if self.labelled.all() else weights * self.labelled[:, None]
        """Rows × draws. A row with no label weighs 0."""
        self.all_weights = weights
        """Those of the figures that need no label."""

    @abstractmethod
    def regrouped(self, groupings: Iterable[Codes]) -> Self:
        """The evidence whose draws are these assignments of groups, in place of resamples."""

    @abstractmethod
    def by_group(self) -> dict[str, dict[str, float]]:
        """`Scores.by_group`."""

    @property
    @abstractmethod
    def is_constant(self) -> bool:
        """Whether the model predicts the same for every row."""

    @property
    def user_rows(self) -> tuple[Any, ...]:
        """What a user's metric is given before the weights."""
        raise TypeError("This target takes no metric of a user's own.")

    @property
    def selection_rate(self) -> float | None:
        return None

    @property
    def attacks(self) -> Attacks:
        if self._attacks is None:
            raise TypeError("A metric that asks for attacks must say so in `needs`.")
        return self._attacks

    def mean(self, values: NDArray[Any]) -> Floats:
        """The weighted mean of one value for each row."""
        # einsum sums in float64 without making a float64 copy of the weights.
        total = np.einsum("r,rd->d", values, self.weights, dtype=np.float64)
        # Summed alone, the figure itself is the same to the last bit in both suites.
        total[0] = np.sum(values * self.weights[:, 0], dtype=np.float64)
        return total / self.weights.sum(0, dtype=np.float64)

    def kept_share(self, column: int) -> Floats | Estimate:
        assert self.kept is not None
        known = ~np.isnan(values := self.kept[:, column])
        return ratio(self.mean(np.where(known, values, 0)), self.mean(known)) if known.any() else UNMEASURED

    def retained(self) -> Floats | Estimate:
        assert self.kept is not None
        errors, spread = self.mean(self.kept[:, 0]), self.mean(self.kept[:, 1])
        return (1 - ratio(errors, spread)).clip(0) if spread[0] else UNMEASURED

    def among(self, rows: NDArray[np.bool_]) -> Self:
        """For what is kept of these rows alone."""
        assert self.kept is not None
        own = copy(self)
        own.kept, own.weights = self.kept[rows], self.weights[rows]
        return own

    def leakage_bound(self) -> Estimate:
        if self._levels is None:
            raise TypeError("A metric that asks for the bound must say in `needs` that it needs levels.")
        bound = leakage_bound(self._levels, self.groups, len(self.group_names))
        return Estimate(bound, [bound, bound])

    def gap(self, table: Floats, power: float = math.inf) -> Estimate:
        """The largest difference between groups in groups × kinds × draws, as a power mean over the kinds."""

        def size(values: Floats) -> Floats:
            spread = np.nanmax(values, 0) - np.nanmin(values, 0)
            return spread.max(0) if power == math.inf else np.mean(spread**power, 0) ** (1 / power)

        if (np.isfinite(table[..., 0]).sum(0) < 2).any():
            return UNMEASURED
        sizes = size(table)
        found = within(unfolded(sizes, _tangent(table, power, sizes[0])), size(table - table[..., :1]))
        return Gap(found.value, found.interval, found.draws, sizes=sizes)

    def ratio(self, rates: Floats) -> Estimate:
        """The lowest group's rate over the highest's, in groups × draws.

        Its logarithm is a gap. So its interval can reach 1, which the draws of a ratio never do.
        """
        seen = rates[:, 0]
        if np.isfinite(seen).sum() < 2 or not np.nanmax(seen):
            return UNMEASURED
        sizes = ratio(np.nanmin(rates, 0), np.nanmax(rates, 0))
        if not sizes[0]:
            # No resample selects a row of this group, so the rule of three bounds its rate.
            rows = max(
                effective_rows(self.all_weights[self.groups == g, 0]) for g in np.flatnonzero(seen == 0)
            )
            return Gap(0.0, [0.0, 3 / rows / float(np.nanmax(seen))], sizes=sizes)
        found = self.gap(np.log(rates.clip(_LEAST_RATE))[:, None])
        assert found.draws is not None
        ends = np.exp(np.negative(found.interval[::-1])).tolist()
        return Gap(float(sizes[0]), ends, np.exp(-found.draws), sizes=sizes)

    def estimates(self, *, test: bool = False) -> dict[str, Estimate]:
        """Every metric that applies, in order, and then the study's own. `test` marks the test rows."""
        metrics = [
            *self._metrics(test),
            *(own for own in self.schema.added_metrics if self.kept is not None or own.needs != "kept"),
        ]
        return self.measure(metrics)

    def for_attribute(self) -> dict[str, Estimate]:
        """The metrics that each of several protected columns gets."""
        return self.measure(metric for metric in self._metrics(test=False) if metric.per_attribute)

    def shuffled_gaps(self, persons: Codes, rng: np.random.Generator) -> dict[str, float]:
        """Each gap's mean when the groups are shuffled. A gap that cannot be measured has none."""
        metrics = [metric for metric in self._metrics(test=False) if metric.needs == "predictions"]
        count = int(np.clip(_MOST_SHUFFLED_ROWS // len(persons), _LEAST_SHUFFLES, _MOST_SHUFFLES))
        unresampled, means = self.regrouped([self.groups]), {}
        gaps = [metric for metric in metrics if isinstance(metric.function(unresampled), Gap)]
        for within_label in (True, False) if gaps else ():
            strata = self.labels if within_label else np.zeros_like(self.labels)
            dealt = shuffles(self.groups, strata, persons, count, int(rng.integers(2**63)))
            shuffled = self.regrouped(chain([self.groups], (groups.astype(np.int64) for groups in dealt)))
            for metric in gaps:
                if isinstance(found := metric.function(shuffled), Gap) and found.within_label == within_label:
                    means[metric.name] = float(np.nanmean(found.sizes[1:]))
        return means

    def _metrics(self, test: bool) -> list[Metric]:
        known = {"predictions"} if self._levels is None else {"predictions", "levels"}
        known |= set() if self.kept is None else {"kept"}
        if self._attacks is not None:
            known |= {"attackers", "adversaries"} if self._attacks.has_adversaries else {"attackers"}
        return [
            metric
            for metric in self._table.values()
            if metric.needs in known
            and not (metric.binary and self.schema.positive is None)
            and (test or not metric.test_only)
            and (self.labelled.any() or not metric.needs_label)
        ]

    def measure(self, metrics: Iterable[Metric]) -> dict[str, Estimate]:
        """A metric that these rows leave undefined is absent. One with no bounds fails the model instead."""
        estimates = {}
        for metric in metrics:
            found, unit = metric.function(self), metric.unit
            if found is UNMEASURED:
                continue
            if not isinstance(found, Estimate):
                found = percentile(found)
            if math.isfinite(found.value):
                low, high = found.interval
                estimates[metric.name] = bounded(found.value, low, high, unit, found.draws)
            elif not math.isfinite(unit.high - unit.low):
                raise Diverged(f"The model's {metric.name} is not finite.")
        return estimates


def _tangent(table: Floats, power: float, gap: float) -> Floats:
    """The gap in each draw, if the groups and classes kept the order that they have in the rows."""
    seen, classes = table[..., 0], np.arange(table.shape[1])
    highest, lowest = np.nan_to_num(seen, nan=-np.inf).argmax(0), np.nan_to_num(seen, nan=np.inf).argmin(0)
    spread = table[highest, classes] - table[lowest, classes]
    if power == math.inf or not gap:
        return spread[spread[:, 0].argmax()]
    return (spread[:, 0] / gap) ** (power - 1) @ spread / len(classes)

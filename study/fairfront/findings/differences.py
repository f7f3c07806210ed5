"""How two models differ on test rows, and whether sampling could explain it."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from statistics import NormalDist
from typing import Self

from fairfront.core.results import Model
from fairfront_train.metrics import Metric
from fairfront_train.scores import paired_difference

NORMAL_QUANTILE = NormalDist().inv_cdf(0.975)


class Verdict(StrEnum):
    BETTER = "better"
    WORSE = "worse"
    UNCLEAR = "unclear"


@dataclass(frozen=True)
class Difference:
    """One model minus another, with its 95% interval. For means, that covers the seeds too."""

    metric: Metric
    value: float
    interval: list[float]
    paired: bool = True

    @property
    def is_gain(self) -> bool:
        return (self.value > 0) == self.metric.higher_is_better

    def widened(self, comparisons: int) -> Self:
        """With Bonferroni's interval for one of so many."""
        factor = NormalDist().inv_cdf(1 - 0.025 / comparisons) / NORMAL_QUANTILE
        return replace(self, interval=[self.value + factor * (end - self.value) for end in self.interval])

    @property
    def verdict(self) -> Verdict:
        if self.interval[0] <= 0 <= self.interval[1]:
            return Verdict.UNCLEAR
        return Verdict.BETTER if self.is_gain else Verdict.WORSE


def differences(first: Model | None, second: Model | None, metrics: Iterable[Metric]) -> list[Difference]:
    """First minus second, on those of the metrics that both have with an interval on test rows."""
    if not (first and second and (ours := first.test_scores) and (theirs := second.test_scores)):
        return []
    found = []
    for metric in (each for each in metrics if each.name in ours.intervals.keys() & theirs.intervals):
        name = metric.name
        value = ours.metrics[name] - theirs.metrics[name]
        # An older study stores no resamples, so a difference is clear only if the two intervals are apart.
        low, high = (ours.intervals[name][end] - theirs.intervals[name][1 - end] for end in (0, 1))
        if paired := paired_difference(ours, theirs, name):
            low, high = paired.interval
        if luck := welch_reach([s[name] for s in model.seed_tests if name in s] for model in (first, second)):
            reach = math.hypot((high - low) / 2, luck)
            low, high = value - reach, value + reach
        found.append(Difference(metric, value, [low, high], paired is not None))
    return found


def welch_reach(samples: Iterable[Sequence[float]]) -> float:
    """Half of Welch's 95% interval for the difference of two means. A sample that never varies adds none."""
    if not (varying := [sample for sample in samples if len(set(sample)) > 1]):
        return 0.0
    # Imported only now, since it takes half a second.
    from scipy import stats

    test = stats.ttest_ind(*varying, equal_var=False) if len(varying) > 1 else stats.ttest_1samp(*varying, 0)
    low, high = test.confidence_interval()
    return float(high - low) / 2

import numpy as np
import pytest
from scipy import stats

from fairfront.reproduction import claims
from fairfront.reproduction.claims import Interval


@pytest.mark.parametrize("sizes", [(2, 2), (3, 3), (3, 10)])
def test_intervals_over_seeds_are_scipys(sizes):
    rng = np.random.default_rng(sum(sizes))
    first, second = rng.normal(0.7, 0.01, sizes[0]).tolist(), rng.normal(0.68, 0.03, sizes[1]).tolist()
    welch = stats.ttest_ind(first, second, equal_var=False).confidence_interval()
    assert claims.difference(first, second)[1:] == pytest.approx(tuple(welch))
    alone = stats.ttest_1samp(np.subtract(first, 0.5), 0).confidence_interval()
    assert claims.excess(first, 0.5, rows=10**15)[1:] == pytest.approx(tuple(alone))


def test_seeds_that_agree_leave_the_sampling_of_the_rows():
    exact = stats.binomtest(5100, 10_000).proportion_ci()
    interval = claims.excess([0.51] * 3, 0.5, rows=10_000)
    assert interval[1:] == pytest.approx(np.subtract(exact, 0.5), abs=1e-4)
    assert claims.above("", claims.excess([0.51] * 3, 0.5, rows=1000)).verdict == "cannot tell"


def test_the_interval_of_a_ratio_of_deviations_covers_the_truth():
    rng = np.random.default_rng(0)
    intervals = [
        claims.deviation_ratio(rng.normal(0, 2, 3).tolist(), rng.normal(0, 1, 6).tolist()) for _ in range(500)
    ]
    assert 0.92 < np.mean([low < 2 < high for _, low, high in intervals]) < 0.98


@pytest.mark.parametrize(
    ("interval", "bound", "above", "below"),
    [
        (Interval(0.02, 0.01, 0.03), 0, "held", "did not hold"),
        (Interval(0.02, 0.01, 0.03), 0.05, "did not hold", "held"),
        (Interval(0.02, -0.01, 0.05), 0, "cannot tell", "cannot tell"),
        (Interval(0, 0, 0), 0, "cannot tell", "cannot tell"),
        (claims.difference([0.9], [0.1]), 0, "cannot tell", "cannot tell"),
    ],
)
def test_a_verdict_needs_the_whole_interval_on_one_side(interval, bound, above, below):
    assert claims.above("", interval, bound).verdict == above
    assert claims.below("", interval, bound).verdict == below

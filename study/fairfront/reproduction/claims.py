"""Whether a paper's claim held, from a 95% interval over seeds."""

import math
from collections.abc import Sequence
from statistics import fmean, variance
from typing import Literal, NamedTuple

from scipy import stats

from fairfront.findings.differences import welch_reach
from fairfront.reporting.formats import percent
from fairfront.reproduction.tables import ResultTable

Verdict = Literal["held", "did not hold", "cannot tell"]
Sample = Sequence[float]

LITTLE = 0.05
"""What a claim of "little" or "no" difference is taken to allow."""
_QUANTILE = 0.975


class Claim(NamedTuple):
    claim: str
    evidence: str
    verdict: Verdict


class Interval(NamedTuple):
    estimate: float
    low: float
    high: float


def difference(first: Sample, second: Sample) -> Interval | None:
    """Welch's interval of the first mean minus the second."""
    if min(len(first), len(second)) < 2:
        return None
    estimate, reach = fmean(first) - fmean(second), welch_reach([first, second])
    return Interval(estimate, estimate - reach, estimate + reach)


def excess(sample: Sample, level: float, rows: int) -> Interval | None:
    """The mean of accuracies minus a level. The seeds share their rows, whose sampling is added."""
    if len(sample) < 2:
        return None
    of_seeds, estimate = variance(sample) / len(sample), fmean(sample) - level
    total = of_seeds + 0.25 / rows
    # Satterthwaite's rule. SciPy's tests take no part whose variance is known, as that of the rows is.
    freedom = (len(sample) - 1) * (total / of_seeds) ** 2 if of_seeds else math.inf
    reach = float(stats.t.ppf(_QUANTILE, freedom)) * math.sqrt(total)
    return Interval(estimate, estimate - reach, estimate + reach)


def deviation_ratio(first: Sample, second: Sample) -> Interval | None:
    if min(len(first), len(second)) < 2 or not variance(second):
        return None
    ratio = variance(first) / variance(second)
    quantiles = stats.f.ppf([_QUANTILE, 1 - _QUANTILE], len(first) - 1, len(second) - 1)
    return Interval(math.sqrt(ratio), *(math.sqrt(ratio / quantile) for quantile in quantiles))


def above(claim: str, interval: Interval | None, bound: float = 0.0) -> Claim:
    return _judged(claim, interval, bound, 1)


def below(claim: str, interval: Interval | None, bound: float = 0.0) -> Claim:
    return _judged(claim, interval, bound, -1)


def steadier(claim: str, first: Sample, second: Sample) -> Claim:
    interval = deviation_ratio(first, second)
    judged = below(claim, interval, 1.0)
    return judged._replace(evidence="× {:.2f} ({:.2f} to {:.2f})".format(*interval)) if interval else judged


def claims_table(claims: list[Claim]) -> ResultTable:
    return ResultTable(
        "The paper's claims",
        {"claim": "Claim", "evidence": "Difference (95% interval)", "verdict": "Verdict"},
        [dict(claim._asdict()) for claim in claims],
        [
            "Differences are in points. A claim held if its whole interval agrees with it, and did not if "
            "the whole interval is against it. Intervals between two methods cover the luck of the seeds "
            "on these rows; those against chance cover the sampling of the rows too. None allows for the "
            "number of claims."
        ],
    )


def _judged(claim: str, interval: Interval | None, bound: float, sign: int) -> Claim:
    if interval is None:
        return Claim(claim, "too few seeds", "cannot tell")
    least, most = sorted(sign * (end - bound) for end in (interval.low, interval.high))
    verdict: Verdict = "held" if least > 0 else "did not hold" if most < 0 else "cannot tell"
    return Claim(claim, "{} ({} to {})".format(*map(percent, interval)), verdict)

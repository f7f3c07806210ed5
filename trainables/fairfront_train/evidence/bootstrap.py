"""Bootstrap weights, and the intervals drawn from them.

A figure is computed as a vector of draws: first on the rows as they are, then under each resampling.
"""

import math

import numpy as np
from scipy.sparse import csc_array

from fairfront_train.datasets.dataset import Split
from fairfront_train.datasets.labels.weights import effective_rows
from fairfront_train.metrics import FRACTION, Codes, Estimate, Floats, Unit
from fairfront_train.scores import end_names

_MOST_DRAWS = 500
_LEAST_DRAWS = 200
_MOST_WEIGHTS = 30_000_000
_STORED_DRAWS = 100
_NORMAL_QUANTILE = 1.96


UNMEASURED = Estimate(math.nan, [math.nan, math.nan])
"""What a metric's function returns if the rows cannot show it. The scores then lack that metric."""


def no_resampling(rows: int) -> Floats:
    return np.ones((rows, 1), np.float32)


def row_weights(split: Split, draws: Floats | None = None) -> Floats:
    """Rows × draws: each row's sample weight, times its weight in each draw."""
    weights = no_resampling(len(split)) if draws is None else draws
    return weights if split.weights is None else weights * split.weights[:, None]


def resampling(persons: Codes, rng: np.random.Generator) -> Floats:
    """Rows × draws of weights, shared by a person's rows.

    They are exponential (the Bayesian bootstrap), so that no draw empties a small cell.
    """
    draws = int(np.clip(_MOST_WEIGHTS // len(persons), _LEAST_DRAWS, _MOST_DRAWS))
    distinct, person = np.unique(persons, return_inverse=True)
    weights = rng.standard_exponential((len(distinct), 1 + draws), np.float32)
    weights += np.float32(1e-9)
    weights[:, 0] = 1
    return weights[person]


def totals(bins: Codes, count: int, weights: Floats, values: Floats | None = None) -> Floats:
    """Bins × draws: the weight of the rows in each bin, or the weighted sum of their `values`."""
    # The figure itself is summed in float64, so that it meets a bound as it does on paper.
    exact = np.bincount(bins, weights[:, 0] * (1 if values is None else values), count).astype(np.float64)
    if weights.shape[1] == 1:
        return exact[:, None]
    each = np.ones(len(bins), np.float32) if values is None else values.astype(np.float32)
    members = csc_array((each, bins, np.arange(len(bins) + 1)), (count, len(bins)))
    found = (members @ weights).astype(np.float64, copy=False)
    found[:, 0] = exact
    return found


def ratio(part: Floats, whole: Floats) -> Floats:
    """NaN where the whole is empty."""
    return part / np.where(whole > 0, whole, np.nan)


def percentile(draws: Floats) -> Estimate:
    """The percentile interval, from the draws in which the figure is defined."""
    defined = draws[np.isfinite(draws)] if np.isfinite(draws[0]) else np.array([np.nan])
    return Estimate(float(draws[0]), np.quantile(defined, [0.025, 0.975]).tolist(), draws)


def unfolded(draws: Floats, tangent: Floats) -> Floats:
    """Draws of a maximum or an absolute value, each replaced by the tangent's where that strays further.

    Such draws fold back at a kink, as a gap's do at 0, and paired intervals from them would be too narrow.
    """
    return np.where(np.abs(tangent - draws[0]) > np.abs(draws - draws[0]), tangent, draws)


def within(draws: Floats, errors: Floats) -> Estimate:
    """An interval from draws of a bound on the error. Unlike a gap's percentiles, it can reach 0."""
    value, reach = float(draws[0]), float(np.quantile(errors, 0.95))
    return Estimate(value, [value - reach, value + reach], draws)


def strongest(candidates: Floats, floor: float = 0.0) -> Estimate:
    """The largest of candidates × draws.

    The best of many is too high by luck, so the lower end holds for all candidates at once (max-t).
    """
    values = candidates[:, 0]
    errors = candidates - values[:, None]
    spreads = np.sqrt((errors**2).mean(1))
    critical = np.quantile(np.abs(errors / spreads.clip(1e-9)[:, None]).max(0), 0.975)
    low, high = (values - critical * spreads).max(), (values + _NORMAL_QUANTILE * spreads).max()
    value = max(values.max(), floor)
    # The draws are moved to the floor, since cutting them off there would hide their spread.
    draws = unfolded(candidates.max(0), candidates[values.argmax()]) + (value - values.max())
    return bounded(value, low, high, FRACTION, draws)


def bounded(value: float, low: float, high: float, unit: Unit, draws: Floats | None = None) -> Estimate:
    """An estimate that lies inside its own interval and inside the unit's range."""
    value, low, high = np.clip([value, min(low, value), max(high, value)], unit.low, unit.high).tolist()
    return Estimate(value, [low, high], draws)


def stored_draws(estimate: Estimate, unit: Unit) -> list[float]:
    """The first resamples, to one more decimal than is shown. There are none if one is undefined."""
    if estimate.draws is None or not np.isfinite(kept := estimate.draws[1 : 1 + _STORED_DRAWS]).all():
        return []
    decimals = unit.decimals + round(math.log10(unit.scale)) + 1
    return [round(draw, decimals) for draw in kept.tolist()]


def with_ends(estimates: dict[str, Estimate]) -> dict[str, float]:
    """Each value, and the ends of its interval under its `end_names`."""
    return {
        key: value
        for name, found in estimates.items()
        for key, value in zip((name, *end_names(name)), (found.value, *found.interval), strict=True)
    }


def proportion(draws: Floats, weights: Floats) -> Estimate:
    """The bootstrap's interval, widened to Wilson's: resampling alone would make 0 of 5 rows a certainty."""
    found, spread = percentile(draws), _NORMAL_QUANTILE**2 / effective_rows(weights)
    share = min(found.value, 1.0)
    centre, reach = share + spread / 2, np.sqrt(spread * share * (1 - share) + spread**2 / 4)
    ends = np.clip(
        [*found.interval, share, (centre - reach) / (1 + spread), (centre + reach) / (1 + spread)], 0, 1
    )
    return Estimate(share, [float(ends.min()), float(ends.max())])

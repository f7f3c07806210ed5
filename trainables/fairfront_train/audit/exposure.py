"""The share of rows whose group an attacker names with high precision, which balanced accuracy can hide."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import gammaincc

from fairfront_train.audit.attack import Guesses
from fairfront_train.audit.sampling import AttackRows
from fairfront_train.evidence.bootstrap import bounded, totals
from fairfront_train.metrics import FRACTION, Codes, Estimate, Floats

_ODDS = 9
"""Right names for each wrong one. For a majority, this is multiplied by the odds of its base rate."""
_RISK = 0.01
_MOST_CANDIDATES = 64
"""Both suites allow for this many attackers' luck, so that the full one finds all that the quick one does."""
_THRESHOLDS = 80
_MOST_DEVIATIONS = 6


@dataclass(frozen=True)
class Exposure:
    draws: Floats
    """Candidates × draws of the share of rows named rightly. Each draw chooses its own thresholds."""
    luck: Floats
    """For each candidate, a bound on the probability that noise would do as well."""

    def joined(self, other: "Exposure") -> "Exposure":
        return Exposure(np.vstack([self.draws, other.draws]), np.concatenate([self.luck, other.luck]))

    def estimate(self) -> Estimate:
        """What luck could explain counts only towards the upper end."""
        real = self.draws[self.luck < _RISK / max(_MOST_CANDIDATES, len(self.luck))]
        value = real[:, 0].max(initial=0)
        low = np.quantile(real, 0.025 / len(real), axis=1).max() if len(real) else 0
        draws = (real if len(real) else self.draws).max(0)
        high = np.quantile(self.draws.max(0), 0.975)
        return bounded(value, low, high, FRACTION, draws + (value - draws[0]))


def exposure(guesses: Sequence[Guesses], rows: AttackRows, weights: Floats) -> Exposure:
    """For each group, an attacker names as many of its surest rows as keep the precision high."""
    present, groups = np.unique(rows.groups, return_inverse=True)
    rates = np.bincount(groups) / len(groups)
    odds = _ODDS * np.maximum(1, rates / (1 - rates))
    # The share named is weighted, and so is its base rate. Luck is a matter of rows, whatever they weigh.
    shares = np.bincount(groups, weights[:, 0]) / weights[:, 0].sum(dtype=np.float64)
    weighted_odds = _ODDS * np.maximum(1, shares / (1 - shares))
    _, first, person = np.unique(rows.persons, return_index=True, return_inverse=True)
    # Where persons differ in size, the base rate that is harder to beat is the one to test against.
    rates = np.maximum(rates, np.bincount(groups, 1 / np.bincount(person)[person]) / len(first))
    whole = totals(np.zeros_like(groups), 1, weights)[0]
    # Each row's weight, and a bound on the variance that it adds to a resampled sum of rows.
    moments = weights[:, :1] * np.column_stack(
        [np.ones(len(person)), np.bincount(person, weights[:, 0])[person]]
    )
    draws, luck = [], []
    for scores in (setting[:, present] for guess in guesses for setting in guess.scores):
        named, lists = _surest_first(scores)
        right, step, evidence = named == groups, np.zeros_like(named), np.zeros(len(present))
        for group, (order, ends) in lists.items():
            sizes = np.diff(_thresholds(ends), prepend=-1)
            step[order] = np.repeat(np.arange(len(sizes)), sizes)
            new = np.ones(len(order), bool) if len(first) == len(person) else _first_seen(person[order])
            evidence[group] = _evidence(right[order], new, ends, odds[group], rates[group])
        kinds = 2 * named + right
        kept = np.arange(len(step))
        if weights.shape[1] > 1:
            kept = np.flatnonzero(step <= _last_hopeful(kinds, step, moments, weighted_odds)[named])
        misses, hits = _running_totals(kinds, step, kept, len(present), weights)
        draws.append(np.where(hits >= weighted_odds[:, None, None] * misses, hits, 0).max(1).sum(0) / whole)
        # The evidence may lie in one group (Bonferroni), or be spread over all (Fisher).
        luck.append(2 * min(len(present) * np.exp(-evidence.max()), gammaincc(len(present), evidence.sum())))
    return Exposure(np.array(draws), np.array(luck))


def _running_totals(kinds: Codes, step: Codes, kept: Codes, groups: int, weights: Floats) -> Floats:
    """The weight of the wrong names and of the right ones up to each step, as 2 × groups × steps × draws."""
    steps = step[kept].max() + 1
    counts = totals((kinds * steps + step)[kept], 2 * groups * steps, weights[kept])
    return counts.reshape(groups, 2, steps, -1).cumsum(2).swapaxes(0, 1)


def _last_hopeful(kinds: Codes, step: Codes, moments: Floats, odds: Floats) -> Codes:
    """Each list's last step that could be precise enough in some draw. Only its rows need resampling."""
    found = _running_totals(kinds, step, np.arange(len(step)), len(odds), moments)
    (misses, hits), variances = found[..., 0], found[..., 1]
    less, more = _MOST_DEVIATIONS * np.sqrt(variances)
    hopeful = hits + more >= odds[:, None] * (misses - less)
    return (hopeful * np.arange(hopeful.shape[1])).max(1)


def _surest_first(scores: Floats) -> tuple[Codes, dict[int, tuple[Codes, Codes]]]:
    """Each row's guess, and for each group the rows named so, with the places where their ties end."""
    named, best, second = np.zeros(len(scores), np.int64), scores[:, 0], np.full(len(scores), -np.inf)
    for group, own in enumerate(scores.T[1:], 1):
        named = np.maximum(named, group * (own > best))
        best, second = np.maximum(best, own), np.maximum(second, np.minimum(best, own))
    margins, lists = best - second, {}
    for group in np.flatnonzero(np.bincount(named)).tolist():
        own = np.flatnonzero(named == group)
        order = own[np.argsort(-margins[own])]
        lists[group] = order, np.flatnonzero(np.append(np.diff(margins[order]) != 0, True))
    return named, lists


def _thresholds(ends: Codes) -> Codes:
    """Some of the places where a list can be cut, which lie closest near its top."""
    if len(ends) <= 2 * _THRESHOLDS:
        return ends
    parts = np.arange(1, _THRESHOLDS + 1) / _THRESHOLDS
    wanted = np.append(ends[-1] ** parts, ends[-1] * parts)
    return ends[np.unique(np.searchsorted(ends, wanted.round()))]


def _first_seen(persons: Codes) -> NDArray[np.bool_]:
    new = np.zeros(len(persons), bool)
    new[np.unique(persons, return_index=True)[1]] = True
    return new


def _evidence(
    right: NDArray[np.bool_], new: NDArray[np.bool_], ends: Codes, odds: float, rate: float
) -> float:
    """The log likelihood ratio of high precision against the base rate, at the best cut of a list.

    On noise it passes t with a probability under exp(-t), at all cuts at once (Ville's inequality).
    A person counts once, by their surest row.
    """
    precision = 1 - (1 - max(rate, odds / (1 + odds))) / 2
    ratios = np.where(right, np.log(precision / rate), np.log((1 - precision) / (1 - rate)))
    hits = right.cumsum()[ends]
    return float((ratios * new).cumsum()[ends][hits >= odds * (ends + 1 - hits)].max(initial=0))

"""The simple method that a study must beat: the trees' probabilities under a fair decision rule.

The rule is LinearPost's (Xian and Zhao). It lowers or raises each class's score by how much a row's estimated
group and label would add to a disparity, and so never reads the row's real group.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import logsumexp

from fairfront_train.datasets.dataset import UNKNOWN, Split
from fairfront_train.datasets.decision import cut_for_share
from fairfront_train.datasets.estimates import cell_shares, split_estimates

Floats = NDArray[np.float64]

_SMOOTHING = 0.01
_MOST_PULL = 20
_OPTIONS = {"maxiter": 100, "ftol": 1e-9}
_LOCAL_STEPS, _WALKS, _PRICES = 4000, 4, (0.05, 10)
_MOST_ROWS = 30_000
# A point of disparity past a tolerance costs more than any accuracy that it could buy.
_VIOLATION_COST = 100


@dataclass(frozen=True)
class Rule:
    shares: Floats
    """Classes × groups: P(y, s) in the train rows."""
    class_weights: Floats
    """What a right decision is worth in each class."""
    multipliers: Floats
    """Classes × (2 groups + 1): for each group's recall, for each group's rate, and a constant."""

    @classmethod
    def plain(cls, train: Split, cells: tuple[int, int], *, balanced: bool) -> "Rule":
        """The rule that takes the likeliest class, or with `balanced` aims at balanced accuracy."""
        sizes = np.bincount(train.labels, train.weights, minlength=cells[0]).clip(1)
        weights = sizes.mean() / sizes if balanced else np.ones(cells[0])
        return cls(cell_shares(train, cells), weights, np.zeros((cells[0], 2 * cells[1] + 1)))

    def scores(self, estimates: NDArray[np.float32]) -> Floats:
        """Rows × classes. The decision is the class with the highest."""
        return _scores(*self._terms(estimates), self.multipliers).T

    def matrix(self) -> Floats:
        """Classes × cells: the scores are this times P(y, s | x), as they are linear in it."""
        classes, groups = self.shares.shape
        certain = np.eye(classes).repeat(groups, 0), np.tile(np.eye(groups), (classes, classes))
        return self.scores(np.hstack(certain).astype(np.float32)).T

    def made_fair(self, split: Split, *, gap: float, dp_gap: float, rate: float | None = None) -> "Rule":
        """The rule that comes nearest to these bounds, each widened by its cell's own sampling error.

        With `rate`, the second of two classes gets that share of the rows. A tight bound can call for
        decisions at random, and a fixed rule then misses it by far. So looser bounds are tried as well.
        """
        programme = _Programme(self, split, gap, dp_gap, rate)
        found = [programme.solve(scale) for scale in (8, 5, 3, 2, 1)]
        return replace(self, multipliers=min(found, key=programme.violation))

    def matched(
        self, split: Split, *, gap: float, dp_gap: float, rng: np.random.Generator, rate: float | None = None
    ) -> "Rule":
        """The most accurate rule found whose `gap` and `dp_gap` on these very rows are within the bounds."""
        programme = _Programme(self, split, gap, dp_gap, rate)
        search = _Search(self, split, np.sort(rng.permutation(len(split))[:_MOST_ROWS]), gap, dp_gap, rate)
        for scale in (2, 1.4, 1, 0.7, 0.4, 0):
            search.judge(programme.solve(scale))
        search.explore(rng)
        return replace(self, multipliers=search.best)

    def term_shares(self) -> Floats:
        """The share of the rows behind each multiplier. Its term is as large as that is small."""
        of_groups = np.broadcast_to(self.shares.sum(0), self.shares.shape)
        return np.hstack([self.shares, of_groups, np.full((len(self.shares), 1), 0.5)])

    def _terms(self, estimates: NDArray[np.float32]) -> tuple[Floats, Floats]:
        """The plain scores as classes × rows, and the terms that each class's multipliers weigh."""
        label, group = split_estimates(estimates.astype(np.float64), len(self.shares))
        joint = label[:, :, None] * group
        recall = joint / self.shares - (label / self.shares.sum(1))[:, :, None]
        rate = np.broadcast_to((joint.sum(1) / self.shares.sum(0) - 1)[:, None], recall.shape)
        terms = np.concatenate([recall, rate, np.ones((*label.shape, 1))], axis=2)
        return (label * self.class_weights).T, np.ascontiguousarray(terms.transpose(1, 2, 0))


def _scores(plain: Floats, terms: Floats, multipliers: Floats) -> Floats:
    return plain - (multipliers[:, None] @ terms)[:, 0]


class _Programme:
    """On the trees' estimates, the best rule solves a linear programme. This solves its smoothed dual."""

    def __init__(self, rule: Rule, split: Split, gap: float, dp_gap: float, rate: float | None) -> None:
        (classes, groups), rows = rule.shares.shape, slice(None, None, -(-len(split) // _MOST_ROWS))
        self._plain, self._terms = rule._terms(split.features[rows])
        # The estimates of trees that knew each row's label, and its group where that is known.
        certain, known = split.features.copy(), split.groups != UNKNOWN
        certain[:, :classes] = np.eye(classes)[split.labels]
        certain[known, classes:] = np.tile(np.eye(groups), classes)[split.groups[known]]
        self._real_terms = rule._terms(certain[rows])[1]
        weights = np.ones(len(split))[rows] if split.weights is None else split.weights[rows]
        self._weights, self._shares = weights / weights.sum(), rule.term_shares()
        self._bounds = np.repeat([gap, dp_gap, float(rate is None)], [groups, groups, 1])
        self._noise, self._aims = 0.5 / np.sqrt(self._shares * len(split)), np.zeros_like(self._shares)
        if rate is not None:
            self._aims[:, -1] = 1 - rate, rate
        self._halves = np.zeros(2 * self._shares.size)

    def solve(self, scale: float) -> Floats:
        """The multipliers for bounds that are so many times as wide. It starts from the last solution."""
        keys = {"jac": True, "method": "L-BFGS-B", "bounds": [(0, _MOST_PULL)] * len(self._halves)}
        self._halves = minimize(self._dual, self._halves, (self._slack(scale),), **keys, options=_OPTIONS).x
        return np.subtract(*self._halves.reshape(2, *self._shares.shape)) * self._shares

    def violation(self, multipliers: Floats) -> float:
        """How far the rows' real disparities pass their bounds."""
        scores = _scores(self._plain, self._terms, multipliers)
        missed = self._disparities(self._real_terms, scores == scores.max(0)) - self._aims
        return float((np.abs(missed) - self._slack(1))[:, :-1].clip(0).sum())

    def _slack(self, scale: float) -> Floats:
        return np.where(self._bounds < 1, np.maximum(scale * self._bounds / 2, self._noise), 1.0)

    def _disparities(self, terms: Floats, decisions: NDArray[Any]) -> Floats:
        return (terms @ (decisions * self._weights)[:, :, None])[..., 0]

    def _dual(self, halves: Floats, slack: Floats) -> tuple[float, Floats]:
        """A multiplier is its positive half less its negative one, in units of its cell's share."""
        up, down = halves.reshape(2, *self._shares.shape) * self._shares
        scores = _scores(self._plain, self._terms, up - down) / _SMOOTHING
        best = logsumexp(scores, 0)
        pull = self._aims - self._disparities(self._terms, np.exp(scores - best))
        value = _SMOOTHING * best @ self._weights + np.sum(slack * (up + down) + self._aims * (up - down))
        return value, (np.stack([slack + pull, slack - pull]) * self._shares).ravel()


class _Search:
    """Refines a rule by random steps, on the real labels and groups."""

    def __init__(
        self, rule: Rule, split: Split, rows: NDArray[np.int64], gap: float, dp_gap: float, rate: float | None
    ) -> None:
        labels, groups = split.labels[rows], split.groups[rows]
        self._rate, self._row_weights = rate, None if split.weights is None else split.weights[rows]
        self._plain, self._terms = rule._terms(split.features[rows])
        self._weights, self._gap, self._dp_gap = rule.class_weights, gap, dp_gap
        self._classes, self._groups = rule.shares.shape
        # Rows of unknown group form one more, last group.
        self._bins = (labels * (self._groups + 1) + groups % (self._groups + 1)) * self._classes
        self._steps = rule.term_shares()
        self.best, self._best_value = rule.multipliers, -np.inf

    def explore(self, rng: np.random.Generator) -> None:
        """Walks along the bounds' edge, which it may cross at a price that rises until it keeps to them."""
        for _ in range(_WALKS):
            here, (accuracy, violation) = self.best, self.judge(self.best)
            for price in np.geomspace(*_PRICES, _LOCAL_STEPS // _WALKS):
                size = np.exp(rng.uniform(np.log(0.003), 0))
                moved = rng.random(here.shape) < rng.uniform(0.1, 1)
                there = here + size * self._steps * moved * rng.standard_normal(here.shape)
                found = self.judge(there)
                if found[0] - price * found[1] >= accuracy - price * violation:
                    here, (accuracy, violation) = there, found

    def judge(self, multipliers: Floats) -> tuple[float, float]:
        """The rule's accuracy, and how far it passes the bounds. It is kept if it is the best yet."""
        decisions = self._decide(_scores(self._plain, self._terms, multipliers))
        shape = self._classes, self._groups + 1, self._classes
        counts = np.bincount(self._bins + decisions, self._row_weights, np.prod(shape)).reshape(shape)
        right = np.einsum("cgc->cg", counts)
        with np.errstate(invalid="ignore"):
            recall, rate = (right / counts.sum(2))[:, :-1], (counts.sum(0).T / counts.sum((0, 2)))[:, :-1]
        compared = np.isfinite(recall).sum(1) > 1
        gap = np.sqrt(np.sum(_spread(recall[compared]) ** 2) / max(compared.sum(), 1))
        violation = max(gap - self._gap, 0) + max(_spread(rate).max() - self._dp_gap, 0)
        accuracy = right.sum(1) @ self._weights / counts.sum()
        if (value := accuracy - _VIOLATION_COST * violation) >= self._best_value:
            self.best, self._best_value = multipliers, value
        return accuracy, violation

    def _decide(self, scores: Floats) -> NDArray[np.int64]:
        if self._rate is None:
            return scores.argmax(0)
        margins = scores[1] - scores[0]
        return (margins >= cut_for_share(margins, self._rate, self._row_weights)).astype(np.int64)


def _spread(table: Floats) -> Floats:
    return np.fmax.reduce(table, axis=1) - np.fmin.reduce(table, axis=1)

"""The simple method that a study must beat: the trees' probabilities under a fair decision rule.

The rule is LinearPost's (Xian and Zhao). It lowers or raises each class's score by how much a row's estimated
group and label would add to a disparity, and so never reads the row's real group.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fairfront_train.datasets.dataset import Split
from fairfront_train.datasets.decision import cut_for_share
from fairfront_train.datasets.estimates import cell_shares, split_estimates

Floats = NDArray[np.float64]

_DUAL_STEPS = 200
_LOCAL_STEPS = 4000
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

    def made_fair(
        self, dev: Split, *, gap: float, dp_gap: float, rng: np.random.Generator, rate: float | None = None
    ) -> "Rule":
        """The most accurate rule found whose `gap` and `dp_gap` on dev are within these tolerances.

        With `rate`, each rule is judged at the cut that gives the second of two classes that share.
        """
        rows = np.sort(rng.permutation(len(dev))[:_MOST_ROWS])
        search = _Search(self, dev, rows, gap, dp_gap, rate)
        for share in (1.0, 0.5, 0.0):
            search.ascend(share)
        search.explore(rng)
        return Rule(self.shares, self.class_weights, search.best)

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


class _Search:
    """Dual ascent finds the right region in any number of dimensions, and random steps then refine it."""

    def __init__(
        self, rule: Rule, dev: Split, rows: NDArray[np.int64], gap: float, dp_gap: float, rate: float | None
    ) -> None:
        labels, groups = dev.labels[rows], dev.groups[rows]
        self._rate, self._row_weights = rate, None if dev.weights is None else dev.weights[rows]
        self._plain, self._terms = rule._terms(dev.features[rows])
        self._weights, self._gap, self._dp_gap = rule.class_weights, gap, dp_gap
        self._classes, self._groups = rule.shares.shape
        # Rows of unknown group form one more, last group.
        self._bins = (labels * (self._groups + 1) + groups % (self._groups + 1)) * self._classes
        # A multiplier's term is as large as its cell is rare, so its steps shrink to match.
        group_shares = np.broadcast_to(rule.shares.sum(0), rule.shares.shape)
        self._steps = np.hstack([rule.shares, group_shares, np.full((self._classes, 1), 0.5)])
        self.best, self._best_value = rule.multipliers, -np.inf

    def ascend(self, share: float) -> None:
        """Aims at this share of the tolerances."""
        multipliers = np.zeros_like(self.best)
        slack = np.repeat([self._gap, self._dp_gap, 0], [self._groups, self._groups, 1]) * share / 2
        for step in range(_DUAL_STEPS):
            recall, rate = self._try(multipliers)
            excess = np.hstack([_from_middle(recall), _from_middle(rate), np.zeros((self._classes, 1))])
            steps = self._steps * 2 / np.sqrt(1 + step)
            multipliers = multipliers + steps * excess
            multipliers = np.sign(multipliers) * (np.abs(multipliers) - steps * slack).clip(0)

    def explore(self, rng: np.random.Generator) -> None:
        for size in np.exp(rng.uniform(np.log(0.003), np.log(1), _LOCAL_STEPS)):
            moved = rng.random(self.best.shape) < rng.uniform(0.1, 1)
            self._try(self.best + size * self._steps * moved * rng.standard_normal(self.best.shape))

    def _try(self, multipliers: Floats) -> tuple[Floats, Floats]:
        """Keeps the rule if it is the best yet. Returns its recalls and rates, as classes × groups."""
        decisions = self._decide(_scores(self._plain, self._terms, multipliers))
        shape = self._classes, self._groups + 1, self._classes
        counts = np.bincount(self._bins + decisions, self._row_weights, np.prod(shape)).reshape(shape)
        right = np.einsum("cgc->cg", counts)
        with np.errstate(invalid="ignore"):
            recall, rate = (right / counts.sum(2))[:, :-1], (counts.sum(0).T / counts.sum((0, 2)))[:, :-1]
        compared = np.isfinite(recall).sum(1) > 1
        gap = np.sqrt(np.sum(_spread(recall[compared]) ** 2) / max(compared.sum(), 1))
        violation = max(gap - self._gap, 0) + max(_spread(rate).max() - self._dp_gap, 0)
        value = right.sum(1) @ self._weights / counts.sum() - _VIOLATION_COST * violation
        if value >= self._best_value:
            self.best, self._best_value = multipliers, value
        return recall, rate

    def _decide(self, scores: Floats) -> NDArray[np.int64]:
        if self._rate is None:
            return scores.argmax(0)
        margins = scores[1] - scores[0]
        return (margins >= cut_for_share(margins, self._rate, self._row_weights)).astype(np.int64)


def _spread(table: Floats) -> Floats:
    return np.fmax.reduce(table, axis=1) - np.fmin.reduce(table, axis=1)


def _from_middle(table: Floats) -> Floats:
    middle = (np.fmax.reduce(table, axis=1) + np.fmin.reduce(table, axis=1)) / 2
    return np.nan_to_num(table - middle[:, None])

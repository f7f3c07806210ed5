"""Which rows an attacker is fitted on, and how much each weighs."""

from dataclasses import dataclass, fields
from typing import Self
from zlib import crc32

import numpy as np
from scipy.stats import chi2, chi2_contingency

from fairfront_train.datasets.dataset import UNKNOWN
from fairfront_train.metrics import Codes, Floats

MOST_ROWS = 100_000
MOST_VALUES = 100_000_000
"""The most rows × columns that an attacker is given."""
MOST_SCORES = 2_000_000
"""The most rows × groups that an attacker scores."""
_SHIFT_RISK = 1e-3


def stream(seed: int, *names: str) -> np.random.Generator:
    """Random numbers for one purpose, so that no part of an audit depends on which others ran."""
    return np.random.default_rng([seed % 2**64, *(crc32(name.encode()) for name in names)])


@dataclass(frozen=True)
class AttackRows:
    """Rows whose group is known."""

    x: Floats
    groups: Codes
    labels: Codes
    persons: Codes
    positions: Codes
    """Where each row stands in its split."""
    weights: Floats
    """The sample weights, which are all 1 without `weight`."""

    @classmethod
    def known(
        cls,
        x: Floats,
        groups: Codes,
        labels: Codes,
        persons: Codes | None,
        seed: int,
        weights: Floats | None = None,
    ) -> Self:
        kept = attacked_rows(groups, x.shape[1], seed)
        x = x if len(kept) == len(x) else x[kept]
        own = np.ones(len(kept), np.float32) if weights is None else weights[kept]
        return cls(x, groups[kept], labels[kept], kept if persons is None else persons[kept], kept, own)

    def thinned(self, most: int, seed: int) -> Self:
        """At most so many rows. The largest groups are thinned at random."""
        return self.at(at_most(most, self.groups, seed))

    def at(self, kept: Codes) -> Self:
        return type(self)(*(getattr(self, field.name)[kept] for field in fields(self)))

    @property
    def can_be_attacked(self) -> bool:
        return bool(len(self) and np.ptp(self.groups) and np.ptp(self.persons))

    def __len__(self) -> int:
        return len(self.groups)


def attacked_rows(groups: Codes, width: int, seed: int) -> Codes:
    """The rows whose group is known. Past the limits on size, the largest groups are thinned at random."""
    most = min(MOST_ROWS, MOST_VALUES // width, MOST_SCORES // max(1, groups.max(initial=0) + 1))
    return at_most(most, groups, seed)


def at_most(most: int, groups: Codes, seed: int) -> Codes:
    kept = np.flatnonzero(groups != UNKNOWN)
    if len(kept) > most:
        kept = stream(seed, "thinning").permutation(kept)
        kept = np.sort(kept[np.argsort(_rank_within(groups[kept]), kind="stable")[:most]])
    return kept


def _rank_within(codes: Codes) -> Codes:
    order = np.argsort(codes, kind="stable")
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(codes)) - np.searchsorted(codes[order], codes[order])
    return ranks


def stratified_group_folds(strata: Codes, persons: Codes, count: int, rng: np.random.Generator) -> Codes:
    """A fold for each row. A person has one fold, and each stratum's persons are spread evenly."""
    _, first, person = np.unique(persons, return_index=True, return_inverse=True)
    order = rng.permutation(len(first))
    # numpy sorts small integers by counting.
    keys = (strata[first] - strata.min(initial=0))[order]
    order = order[np.argsort(keys.astype(np.min_scalar_type(keys.max(initial=0))), kind="stable")]
    folds = np.empty_like(order)
    folds[order] = np.arange(len(order)) % count
    return folds[person]


def cell_counts(groups: Codes, labels: Codes, shape: tuple[int, ...]) -> Floats:
    """The number of rows in each cell, as groups × classes."""
    return np.bincount(groups * shape[1] + labels, minlength=shape[0] * shape[1]).reshape(shape).astype(float)


def mixes_differ(first: Floats, second: Floats) -> bool:
    """Whether two tables of cell counts differ beyond chance in some group's mix of labels (chi-squared)."""
    tables = (table[:, table.any(0)] for table in np.stack([first, second], axis=1) if table.any(1).all())
    tests = [chi2_contingency(table, correction=False) for table in tables]
    statistic, freedom = sum(test.statistic for test in tests), sum(test.dof for test in tests)
    return bool(freedom and chi2.sf(statistic, freedom) < _SHIFT_RISK)


def balance(
    groups: Codes, labels: Codes, mix: Floats, within_label: bool, sampled: Floats | None = None
) -> Floats:
    """Weights under which the most accurate attacker has the best balanced accuracy on the scored rows.

    Groups weigh the same. Inside a group the labels weigh as in `mix`, the cell counts of the scored
    rows: what the label reveals there is worth learning, and what it reveals in a skewed train split is not.
    `sampled` holds sample weights, which then share out a group's weight, or within labels a cell's.
    """
    counts = cell_counts(groups, labels, mix.shape)
    if within_label:
        mass = (counts > 0) * counts.sum(0) / (counts > 0).sum(0).clip(1)
    else:
        mass = (counts > 0) * (mix + counts / counts.sum())
        mass /= mass.sum(1, keepdims=True).clip(1e-12)
    weights = (mass / counts.clip(1))[groups, labels]
    if sampled is not None and np.ptp(sampled):
        units = groups * mix.shape[1] + labels if within_label else groups
        weights *= sampled * np.bincount(units, weights)[units] / np.bincount(units, weights * sampled)[units]
    return weights / weights.sum()

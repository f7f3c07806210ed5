"""The papers' protocols: a balanced or skewed train split, with dev and test balanced and held fixed.

Rows are only ever left out. None crosses from a split that the data came with to another.
"""

from dataclasses import replace
from fractions import Fraction
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairfront_train.datasets.cells.table import Table
from fairfront_train.datasets.dataset import UNKNOWN
from fairfront_train.datasets.spec import DataSpec
from fairfront_train.datasets.splitting.assignment import Assignment
from fairfront_train.datasets.splitting.splits import DEV, NAMES, TEST, TRAIN
from fairfront_train.errors import InputError

RowIndices = NDArray[np.int64]
Counts = NDArray[np.int64]
"""A matrix of row counts, classes × groups."""


def follow_protocol(assignment: Assignment, table: Table, spec: DataSpec, seed: int) -> Assignment:
    """The assignment with only the rows that `skew`, `train_rows` and `balanced_attacker` call for."""
    if spec.skew is None and spec.train_rows is None and not spec.balanced_attacker:
        return assignment
    return _Protocol(assignment, table, spec, seed).follow()


class _Protocol:
    def __init__(self, assignment: Assignment, table: Table, spec: DataSpec, seed: int) -> None:
        self.given, self.table, self.spec, self.seed = assignment, table, spec, seed
        self.splits, self.dropped = assignment.splits.copy(), dict(assignment.dropped)
        self.shape = len(assignment.schema.classes), len(assignment.schema.groups)
        self.has_group = assignment.groups != UNKNOWN
        # Rows without a group make a last column of cells.
        columns = np.where(self.has_group, assignment.groups, self.shape[1])
        self.cells = assignment.labels * (self.shape[1] + 1) + columns

    def follow(self) -> Assignment:
        # Dev and test are drawn first, so that they do not depend on `skew` or `train_rows`.
        if self.spec.skew is not None or self.spec.balanced_attacker:
            self._balance_held_out()
        pool = self._in_order(TRAIN)
        if self.spec.skew is None:
            train, most = self._sample(pool), len(pool)
        else:
            train, most = self._skewed(pool)
        left = pool[~np.isin(pool, train)]
        self._drop(left, "not needed in train")
        attack = self._for_attackers(pool, len(train)) if self.spec.balanced_attacker else None
        spare = self._balanced(left, most=len(train))
        return replace(
            self.given,
            splits=self.splits,
            dropped=self.dropped,
            attack_rows=attack,
            spare_rows=spare if len(spare) else None,
            protocol=self._summary(train, most, attack, spare),
        )

    def _in_order(self, split: int) -> RowIndices:
        """The order in which a split's rows are taken. The papers take the first of each cell file."""
        rows = np.flatnonzero(self.splits == split)
        return rows if self.table.cell_files else np.random.default_rng([self.seed, split]).permutation(rows)

    def _ranks(self, rows: RowIndices) -> RowIndices:
        """Return each row's position among those of these rows that are in its cell."""
        order = np.argsort(self.cells[rows], kind="stable")
        cells, ranks = self.cells[rows][order], np.empty_like(rows)
        ranks[order] = np.arange(len(rows)) - np.searchsorted(cells, cells)
        return ranks

    def _first(self, rows: RowIndices, counts: Counts) -> RowIndices:
        quotas = np.pad(counts, ((0, 0), (0, 1))).ravel()
        return np.sort(rows[self._ranks(rows) < quotas[self.cells[rows]]])

    def _balanced(self, rows: RowIndices, most: int) -> RowIndices:
        counts = self.given.cell_counts(rows)
        return self._first(rows, np.full(self.shape, min(counts.min(), max(most // counts.size, 1))))

    def _drop(self, rows: RowIndices, reason: str) -> None:
        if len(rows):
            self.splits[rows] = UNKNOWN
            self.dropped[reason] = len(rows)

    def _check_filled(self, rows: RowIndices, split: int, needed: NDArray[np.bool_] | bool = True) -> None:
        if len(empty := np.argwhere((self.given.cell_counts(rows) == 0) & needed)):
            schema, (label, group) = self.given.schema, empty[0]
            setting = "balanced_attacker" if self.spec.skew is None else "skew"
            raise InputError(
                f"{self.table.source}: no {NAMES[split]} row is both {schema.classes[label]!r} and "
                f"{schema.groups[group]!r}, and `{setting}` "
                "needs rows in every label × group cell. Join rare classes or groups with `merge`, or leave "
                "them out with `select`."
            )

    def _balance_held_out(self) -> None:
        persons = np.arange(len(self.splits)) if self.given.persons is None else self.given.persons
        # Both are drawn before either gives rows back, so that neither depends on the other.
        for split, rows in [(split, self._in_order(split)) for split in (DEV, TEST)]:
            self._check_filled(rows, split)
            held = self._balanced(rows, most=len(rows))
            surplus = np.setdiff1d(rows, held)
            if NAMES[split] in self.given.drawn_splits:
                self.splits[surplus] = TRAIN
                surplus = surplus[np.isin(persons[surplus], persons[held])]
            self._drop(surplus, f"to balance {NAMES[split]}")

    def _sample(self, pool: RowIndices) -> RowIndices:
        """`train_rows` rows in the proportions of the data, with a row of every cell."""
        sizes = np.bincount(self.cells[pool])
        size = self._train_size(len(pool), int(np.count_nonzero(sizes)), "the train split has")
        return pool[np.argsort(self._ranks(pool) / sizes[self.cells[pool]], kind="stable")[:size]]

    def _skewed(self, pool: RowIndices) -> tuple[RowIndices, int]:
        """Return the train rows, and the largest train size that the cells allow."""
        shares, classes = self._shares(), self.shape[0]
        self._check_filled(pool, TRAIN, needed=np.array(shares) > 0)
        available = self.given.cell_counts(pool).tolist()
        most = classes * min(
            count // share
            for counts, own in zip(available, shares, strict=True)
            for count, share in zip(counts, own, strict=True)
            if share
        )
        size = self._train_size(
            most, classes * self.shape[1], f"at `skew: {self.spec.skew:g}` the cells give"
        )
        if self.spec.train_rows is None and self.table.usual_train_rows:
            size = min(size, self.table.usual_train_rows // classes * classes)
        class_sizes = _apportion(size, [Fraction(1, classes)] * classes)
        counts = np.array([_apportion(rows, own) for rows, own in zip(class_sizes, shares, strict=True)])
        return self._first(pool, counts), most

    def _train_size(self, most: int, cells: int, cause: str) -> int:
        if (wanted := self.spec.train_rows) is None:
            return most
        if wanted > most:
            raise InputError(
                f"{self.table.source}: `train_rows` is {wanted:,}, and {cause} only {most:,} rows. "
                f"Set `train_rows: {most}` or fewer."
            )
        if wanted < cells:
            raise InputError(f"`train_rows` is {wanted}, fewer than the {cells} label × group cells.")
        return wanted

    def _favoured(self) -> NDArray[np.bool_]:
        """The cells that a skew above a half makes large: a diagonal, which wraps around."""
        if self.table.cell_files:
            label, group = self.given.labels[0], self.given.groups[0]  # Row 0 is from pos_pos.
        else:
            label, group = self.given.schema.positive or 0, 0
        labels, groups = np.indices(self.shape)
        return ((labels - label) - (groups - group)) % min(self.shape) == 0

    def _shares(self) -> list[list[Fraction]]:
        """Each group's share of each class. Fractions are exact, so 40/10/10/40 loses no row to rounding."""
        skew = Fraction(float(self.spec.skew or 0)).limit_denominator(10**6)
        weights = [[skew if favoured else 1 - skew for favoured in row] for row in self._favoured()]
        return [[weight / sum(row) for weight in row] for row in weights]

    def _for_attackers(self, pool: RowIndices, train_size: int) -> RowIndices:
        self._check_filled(pool, TRAIN)
        rows = self._balanced(pool, most=train_size)
        if len(rows) < train_size / 2:
            self.table.warnings.append(
                f"`balanced_attacker` leaves attackers {len(rows):,} rows to learn from, where train has "
                f"{train_size:,}. With so few they may miss leakage."
            )
        return rows

    def _summary(
        self, train: RowIndices, most: int, attack: RowIndices | None, spare: RowIndices
    ) -> dict[str, Any]:
        schema, counts = self.given.schema, self.given.cell_counts(train).tolist()
        return {
            "skew": self.spec.skew,
            "train": {
                label: dict(zip(schema.groups, row, strict=True))
                for label, row in zip(schema.classes, counts, strict=True)
            },
            "most_train_rows": most,
            "attack_rows": None if attack is None else len(attack),
            "spare_rows": len(spare),
        }


def _apportion(total: int, shares: list[Fraction]) -> list[int]:
    """Whole numbers that add up to the total, each within one of its share."""
    edges = [0, *(int(total * edge + Fraction(1, 2)) for edge in accumulate(shares))]
    return np.diff(edges).tolist()

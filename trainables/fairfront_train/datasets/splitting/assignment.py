"""The class, group and split of each row."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairfront_train.datasets.dataset import UNKNOWN, Schema
from fairfront_train.datasets.splitting.times import Times


@dataclass(frozen=True)
class Assignment:
    """Each array has an entry for every row read; a dropped row's split is UNKNOWN."""

    schema: Schema
    splits: NDArray[np.int64]
    labels: NDArray[np.int64]
    groups: NDArray[np.int64]
    attributes: NDArray[np.int64]
    persons: NDArray[np.int64] | None
    dropped: dict[str, int]
    drawn_splits: list[str]
    """The splits that the data did not come with."""
    attack_rows: NDArray[np.int64] | None = None
    """The rows that attackers are fitted on, if not train. Some may be in no split."""
    spare_rows: NDArray[np.int64] | None = None
    """Balanced rows that a protocol left out of every split."""
    protocol: dict[str, Any] | None = None
    """What a protocol made of train, as plain JSON."""
    weights: NDArray[np.float64] | None = None
    """The `weight` column. It is above 0 in every row of a split."""
    times: Times | None = None
    """The column of `split_by_time`."""
    values: NDArray[np.float64] | None = None
    """The label itself, if it is a number."""
    exposure: NDArray[np.float64] | None = None
    probes: NDArray[np.int64] | None = None

    def rows(self, split: int) -> NDArray[np.int64]:
        return np.flatnonzero(self.splits == split)

    @property
    def kept(self) -> NDArray[np.int64]:
        return np.flatnonzero(self.splits != UNKNOWN)

    def cell_counts(self, rows: NDArray[np.int64]) -> NDArray[np.int64]:
        """Classes × groups, among the rows that have a group."""
        shape = len(self.schema.classes), len(self.schema.groups)
        rows = rows[self.groups[rows] != UNKNOWN]
        cells = self.labels[rows] * shape[1] + self.groups[rows]
        return np.bincount(cells, minlength=shape[0] * shape[1]).reshape(shape)

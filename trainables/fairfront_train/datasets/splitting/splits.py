"""Which rows train, which steer the search, and which are kept for the final scores."""

import numpy as np
from numpy.typing import NDArray

from fairfront_train.datasets.cells.table import Table
from fairfront_train.datasets.cells.values import quoted, read_categories, read_codes, recode, value_key
from fairfront_train.datasets.dataset import UNKNOWN
from fairfront_train.errors import InputError

TRAIN, DEV, TEST = 0, 1, 2
NAMES = ("train", "dev", "test")
_SPELLINGS = {
    **dict.fromkeys(["train", "training", "trn"], TRAIN),
    **dict.fromkeys(["dev", "development", "val", "valid", "validation", "validate"], DEV),
    **dict.fromkeys(["test", "testing", "tst", "holdout"], TEST),
}


def split_code(name: str) -> int | None:
    return _SPELLINGS.get(value_key(name))


def read_split_column(table: Table, column: str) -> NDArray[np.int64]:
    """Each row's split, or UNKNOWN where the cell is missing."""
    names = read_categories(table.columns[column])
    for code, key in enumerate(names.keys):
        if key not in _SPELLINGS:
            row = int(np.argmax(names.codes == code))
            raise InputError(
                f"{table.where(row)}: {column!r} (`split`) holds "
                f"{quoted(names.spellings[names.spelled[row]])}. A split is train, dev (or validation) or "
                "test."
            )
    return recode(names.codes, np.array([_SPELLINGS[key] for key in names.keys], dtype=np.int64))


def read_persons(table: Table, column: str) -> NDArray[np.int64]:
    """A code for each person. A row that names nobody is a person of its own."""
    if table.rules.keeps_codes_apart:
        names = read_codes(table.columns[column], key=str)
        if alike := len(names.keys) - len(set(map(value_key, names.keys))):
            table.warnings.append(
                f"{alike:,} ids in {column!r} differ from another only in case or zeros, as 038 does from "
                "38. They count as different people. If they are not, write each person's id in one way."
            )
    else:
        names = read_categories(table.columns[column])
    nobody = names.codes == UNKNOWN
    return np.where(nobody, len(names.keys) + np.cumsum(nobody) - 1, names.codes)


def stratified_group_split(
    cells: NDArray[np.int64], persons: NDArray[np.int64] | None, shares: dict[int, float], seed: int
) -> NDArray[np.int64]:
    """Return each row's split. Every cell gives `shares` of its rows to dev and test, and the rest to train.

    A cell is a label × group combination. All rows of a person go to one split, and the person counts
    towards the rarest cell among those rows, because that cell is the hardest to fill.
    """
    _, cell, cell_sizes = np.unique(cells, return_inverse=True, return_counts=True)
    unit = np.arange(len(cells)) if persons is None else np.unique(persons, return_inverse=True)[1]
    sizes = np.bincount(unit)
    stratum = np.full(len(sizes), len(cell_sizes))
    np.minimum.at(stratum, unit, np.argsort(np.argsort(cell_sizes, kind="stable"))[cell])

    order = np.random.default_rng(seed).permutation(len(sizes))
    order = order[np.argsort(stratum[order], kind="stable")]
    assigned = np.full(len(sizes), TRAIN)
    deficit = dict.fromkeys(shares, 0.0)
    for units in np.split(order, np.flatnonzero(np.diff(stratum[order])) + 1):
        total = sizes[units].sum()
        if len(units) > len(shares):
            # Someone who outweighs a held-out split would make up all of it.
            units = units[np.argsort(sizes[units] > total * min(shares.values()), kind="stable")]
        for position, (split, share) in enumerate(shares.items()):
            # Rounding errors carry over, so that many small cells still add up to the share.
            deficit[split] += share * total
            later = len(shares) - position - 1
            count = int(np.searchsorted(np.cumsum(sizes[units]) - sizes[units] / 2, deficit[split]))
            count = min(max(count, 1), len(units) - 1 - later) if len(units) > later + 1 else 0
            assigned[units[:count]] = split
            deficit[split] = max(deficit[split] - sizes[units[:count]].sum(), -1.0)
            units = units[count:]
    return assigned[unit]

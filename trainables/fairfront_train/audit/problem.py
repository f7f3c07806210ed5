"""What every kind of attacker is given, and what it returns."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Codes = NDArray[np.int64]

_BLOCK_VALUES = 2**16
_LEAST_BLOCK_ROWS = 512
_NARROW = 16


def blocks(rows: int, width: int) -> list[slice]:
    """Runs of rows whose copies stay in the processor's cache, yet long enough for a fast product."""
    size = max(_BLOCK_VALUES // width, _LEAST_BLOCK_ROWS, width)
    return [slice(start, start + size) for start in range(0, rows, size)]


def extremes(x: Floats) -> tuple[Floats, Floats]:
    """Each column's least and greatest value. numpy is slow down the columns of a narrow matrix."""
    columns = np.ascontiguousarray(x.T) if x.shape[1] <= _NARROW else x.T
    return columns.min(1), columns.max(1)


def distinct_rows(x: NDArray[Any]) -> tuple[Codes, Codes]:
    """Where one of each distinct row stands, and each row's number among them."""
    if x.shape[1] == 1 or not len(x):
        return _distinct(x[:, 0])
    bits = np.ascontiguousarray(x).view(f"u{x.itemsize}")
    # Sorting numbers is many times as fast as sorting rows, so rows are hashed, and then checked.
    factors = np.random.default_rng(0).integers(2**63, size=x.shape[1], dtype=np.uint64) * 2 + 1
    parts = blocks(*x.shape)
    places, number = _distinct(np.concatenate([_folded(bits[rows]) @ factors for rows in parts]))
    if len(places) == len(x) or all(np.array_equal(bits[rows], bits[places[number[rows]]]) for rows in parts):
        return places, number
    return _distinct(bits.view(f"V{bits[0].nbytes}").ravel())


def _folded(bits: NDArray[Any]) -> NDArray[Any]:
    """Round numbers differ only in their highest bits, which a product would push out."""
    return bits ^ (bits >> 32) if bits.itemsize == 8 else bits


def _distinct(keys: NDArray[Any]) -> tuple[Codes, Codes]:
    # Asking `np.unique` for the first places would make it sort stably, which is slower.
    values, number = np.unique(keys, return_inverse=True)
    places = np.empty(len(values), np.int64)
    places[number] = np.arange(len(keys))
    return places, number


def log_shares(votes: NDArray[Any]) -> Floats:
    """Scores from groups' weights in rows, along the last axis. Half a row more keeps small cells modest."""
    smoothed = votes + 0.5
    return np.log(smoothed / smoothed.sum(-1, keepdims=True))


@dataclass(frozen=True)
class AttackProblem:
    """Several fits on the same rows, one for each fold, which an attacker may run as one batch."""

    x: Floats
    groups: Codes
    weights: Floats
    """Fits × rows. Each fit's weights sum to 1, and are 0 for the rows that it must not see."""
    persons: Codes
    group_count: int
    rng: np.random.Generator
    device: str

    def targets(self) -> Floats:
        """Groups × rows, one-hot."""
        return (self.groups == np.arange(self.group_count)[:, None]).astype(np.float32)


Predictor = Callable[[int, Floats], Floats]
"""From a fit's index and new rows to settings × rows × groups of scores. The highest score is the guess."""
Fitter = Callable[[AttackProblem], Predictor]

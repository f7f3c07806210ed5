"""What every kind of attacker is given, and what it returns."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairfront_train.metrics import Codes, Floats

_BLOCK_VALUES = 2**16
_LEAST_BLOCK_ROWS = 512
_NARROW = 16
_MOST_EXPONENT = 99


def blocks(rows: int, width: int) -> list[slice]:
    """Runs of rows whose copies stay in the processor's cache, yet long enough for a fast product."""
    size = max(_BLOCK_VALUES // width, _LEAST_BLOCK_ROWS, width)
    return [slice(start, start + size) for start in range(0, rows, size)]


def extremes(x: Floats) -> tuple[Floats, Floats]:
    """Each column's least and greatest value. numpy is slow down the columns of a narrow matrix."""
    columns = np.ascontiguousarray(x.T) if x.shape[1] <= _NARROW else x.T
    return columns.min(1), columns.max(1)


def scaled_into_range(x: Floats, like: Floats) -> Floats:
    """Where a column of `like` is too huge or tiny to be squared, scale it by a power of two."""
    exponents = np.frexp(np.abs(extremes(like)).max(0))[1]
    exponents[np.abs(exponents) < _MOST_EXPONENT] = 0
    with np.errstate(over="ignore"):
        return np.ldexp(x, -exponents) if exponents.any() and x.dtype == np.float64 else x


def distinct_rows(x: NDArray[Any]) -> tuple[Codes, Codes]:
    """Where each distinct row first stands, and each row's number among them. Rows are compared by bits."""
    # pandas hashes where `np.unique` would sort, and numbers the values in order of appearance.
    x, size = np.ascontiguousarray(x), x.shape[1] * x.itemsize
    if size % 4 or x.shape[1] > _NARROW:
        number = pd.factorize(x.view(f"V{size}").ravel().astype(object))[0]
    else:
        number = np.zeros(len(x), np.int64)
        for column in x.view(np.uint32).T:
            number = pd.factorize(number << 32 | column)[0]
    return np.flatnonzero(np.diff(np.maximum.accumulate(number), prepend=-1)), number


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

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


def blocks(rows: int, width: int) -> list[slice]:
    """Runs of rows whose copies stay in the processor's cache, yet long enough for a fast product."""
    size = max(_BLOCK_VALUES // width, _LEAST_BLOCK_ROWS, width)
    return [slice(start, start + size) for start in range(0, rows, size)]


def distinct_rows(x: Floats) -> tuple[Codes, Codes]:
    """Where each distinct row first stands, and each row's number among them."""
    x = np.ascontiguousarray(x)
    keys = x if x.shape[1] == 1 else x.view(f"V{x[0].nbytes}")
    _, first, number = np.unique(keys.ravel(), return_index=True, return_inverse=True)
    return first, number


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

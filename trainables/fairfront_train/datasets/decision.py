"""The user's decision between two classes: a threshold on the score, or a share of rows to select."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairfront_train.errors import InputError

_RATE_TOLERANCE = 0.1


@dataclass(frozen=True)
class Decision:
    """When to predict the positive class. Exactly one field is set."""

    threshold: float | None = None
    """The least probability of the positive class that is selected."""
    select_rate: float | None = None
    """The share of the dev rows that is selected."""

    def __post_init__(self) -> None:
        if self.threshold is not None and self.select_rate is not None:
            raise InputError("Give `threshold` or `select_rate`, not both.")
        if self.threshold is not None and not math.isfinite(self.threshold):
            raise InputError(f"`threshold` must be a finite number, not {self.threshold}.")
        if self.select_rate is not None:
            check_share("select_rate", self.select_rate)

    @property
    def key(self) -> str:
        return "select_rate" if self.threshold is None else "threshold"


def decision_of(threshold: float | None, select_rate: float | None) -> Decision | None:
    return None if threshold is None and select_rate is None else Decision(threshold, select_rate)


def check_share(key: str, value: float) -> None:
    if not 0 < value < 1:
        hint = f" For {value:g}%, write {value / 100:g}." if 1 < value < 100 else ""
        raise InputError(f"`{key}` must be above 0 and below 1, not {value:g}.{hint}")


def are_probabilities(scores: NDArray[Any]) -> bool:
    return bool(((scores >= 0) & (scores <= 1)).all())


def misses_rate(wanted: float | None, selected: float | None, rows: int, *, held_out: bool = False) -> bool:
    """Whether ties kept a cut far from its `select_rate`. Selecting fewer rows would flatter every gap.

    The cut was fixed on `rows` rows. The share of other, `held_out` rows also varies by chance.
    """
    if wanted is None or selected is None:
        return False
    chance = 3 * math.sqrt(wanted * (1 - wanted) / rows) if held_out else 1 / rows
    return abs(selected - wanted) > max(_RATE_TOLERANCE * min(wanted, 1 - wanted), chance)


def tied_scores(selected: float) -> str:
    return f"Equal scores share a decision, so {selected:.1%} of rows are selected."


def cut_for_share(
    scores: NDArray[Any], share: float, weights: NDArray[Any] | None = None, tie: float = 0.0
) -> float:
    """The cut for which the rows with `scores >= cut` come nearest to this share of all rows.

    Equal scores get the same decision, so ties can make the share miss. The cut lies midway between two
    scores, where rounding errors move no row across it. Scores within `tie` of their size count as equal.
    """
    if weights is None:
        ranked, selected = np.sort(scores)[::-1].astype(np.float64), np.arange(1.0, len(scores) + 1)
    else:
        order = np.argsort(scores)[::-1]
        ranked, selected = scores[order].astype(np.float64), np.cumsum(weights[order], dtype=np.float64)
    ends = np.flatnonzero(ranked[:-1] - ranked[1:] > tie * (1 + np.abs(ranked[1:])))
    if not len(ends):
        return float(ranked[0] + (1 + abs(ranked[0])) * (-1 if share > 0.5 else 1))
    last = ends[np.abs(selected[ends] - share * selected[-1]).argmin()]
    middle = ranked[last] / 2 + ranked[last + 1] / 2
    return float(middle if middle > ranked[last + 1] else ranked[last])

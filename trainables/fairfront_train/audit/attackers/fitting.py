"""One network attacker's training, before it is decided where and with whom it runs."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fairfront_train.audit.attackers.networks import Parts
from fairfront_train.audit.problem import AttackProblem, distinct_rows
from fairfront_train.metrics import Codes


class Schedule(NamedTuple):
    hidden: tuple[int, ...]
    steps: int
    least_steps: int
    batch: int
    orthogonal: bool


@dataclass(frozen=True, eq=False)
class Fitting:
    """All that decides how one attacker's fits train. They stop together."""

    task: AttackProblem
    schedule: Schedule
    rows: NDArray[np.int32]
    """Steps × fits × batch."""
    held: Codes
    """The rows on which the fits are checked."""
    start: Parts

    @property
    def fits(self) -> int:
        return len(self.task.weights)

    @property
    def width(self) -> int:
        return self.task.x.shape[1]

    @cached_property
    def rows_repeat(self) -> bool:
        """Whether a batch holds many equal rows, as one of a rounded h does. Those are computed once."""
        first = self.task.x[: self.schedule.batch]
        return len(distinct_rows(first)[0]) < 0.9 * len(first)

"""A user's own metrics. Reading a study needs only their names and directions, and never their code."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from fairfront_train.errors import InputError
from fairfront_train.metrics import Draws, Metric, Unit
from fairfront_train.user_code.source import Source

Direction = Literal["maximize", "minimize"]


@dataclass(frozen=True)
class UserMetric:
    name: str
    direction: Direction
    source: Source

    def row(self) -> Metric:
        """Its row of the table of metrics, with the function that measures it."""
        return replace(declared(self.name, self.direction), needs="predictions", function=self._draws)

    def value(self, *arrays: Any) -> float:
        # Copies, so that the function cannot change what the other metrics read.
        value = self.source.load()(*(np.array(array) for array in arrays))
        if value is None or np.size(value) != 1:
            raise InputError(f"{self.source} must return one number, not {value!r:.60}.")
        return float(np.asarray(value).item())

    def _draws(self, evidence: Any) -> Draws:
        rows = evidence.user_rows
        return np.array([self.value(*rows, weights.astype(np.float64)) for weights in evidence.weights.T])


def declared(name: str, direction: Direction) -> Metric:
    """The row by which a user's metric is ranked and shown, with none of its code."""
    title = name.replace("_", " ")
    return Metric(name, title, direction, Unit(), _unmeasured, needs="code", approximated=True)


def _unmeasured(evidence: Any) -> Draws:
    raise TypeError("A user's metric is measured by the row that its own study gives.")

"""A label that is a number: its loss, and the scale on which models learn it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

Loss = Literal["squared", "absolute", "poisson", "gamma", "tweedie"]
_POWERS = {"poisson": 1.0, "gamma": 2.0}
_Values = NDArray[np.float64]


@dataclass(frozen=True)
class Response:
    """Models predict a *rate*, which is the label for one unit of exposure. It is stored as JSON."""

    loss: Loss = "squared"
    power: float = 0.0
    """That of the Tweedie family. Above 0, a model's score is the logarithm of its rate."""
    exposure: str | None = None
    mean: float = 0.0
    spread: float = 1.0
    """The mean and the standard deviation of the train rows' rates."""
    is_signed: bool = True
    """Whether a train row's label is negative. If none is, no prediction is."""
    rmse: float = 1.0
    deviance: float = 1.0
    """The errors of predicting the mean, which tell how large a difference matters."""

    @classmethod
    def fit(
        cls,
        loss: Loss,
        tweedie_power: float,
        values: _Values,
        exposure: _Values | None = None,
        weights: _Values | None = None,
    ) -> Self:
        units = np.ones(len(values)) if exposure is None else exposure
        mass = units if weights is None else units * weights
        mean = float(np.average(values / units, weights=mass))
        spread = float(np.sqrt(np.average((values / units - mean) ** 2, weights=mass)))
        power = tweedie_power if loss == "tweedie" else _POWERS.get(loss, 0.0)
        found = cls(loss, power, None, mean, spread or 1.0, bool(values.min() < 0))
        errors = found.errors_of_mean(values, exposure, weights)
        return replace(found, rmse=errors["rmse"] or 1.0, deviance=errors["deviance"] or 1.0)

    @classmethod
    def of(cls, stored: Any) -> Self | None:
        return cls(**stored) if isinstance(stored, dict) else stored

    @property
    def has_log_link(self) -> bool:
        return self.power > 0

    def standardized(self, rates: _Values) -> _Values:
        """With a mean of 0 and a variance of 1, or under a log link with a mean of 1."""
        return rates / self.mean if self.has_log_link else (rates - self.mean) / self.spread

    def unit_deviance(self, actual: Any, expected: Any, log: Callable[[Any], Any] = np.log) -> Any:
        """Each row's loss, as in scikit-learn. With `torch.log` it takes tensors."""
        p = self.power
        if not p:
            return abs(actual - expected) if self.loss == "absolute" else (actual - expected) ** 2
        if p == 1:
            return 2 * (actual * (log(actual + (actual == 0)) - log(expected)) - actual + expected)
        if p == 2:
            return 2 * (log(expected / actual) + actual / expected - 1)
        own = actual ** (2 - p) / ((1 - p) * (2 - p))
        return 2 * (own - actual * expected ** (1 - p) / (1 - p) + expected ** (2 - p) / (2 - p))

    def errors_of_mean(
        self, values: _Values, exposure: _Values | None, weights: _Values | None
    ) -> dict[str, float]:
        """What these rows' metrics read with no model: one rate for all, which matches their total."""
        units = np.ones(len(values)) if exposure is None else exposure
        level = np.average(values, weights=weights)
        expected = units * (level or self.mean * self.has_log_link) / np.average(units, weights=weights)
        errors = (values - expected) ** 2, abs(values - expected), self.unit_deviance(values, expected)
        squared, absolute, deviance, variance = (
            float(np.average(own, weights=weights)) for own in (*errors, (values - level) ** 2)
        )
        r2 = 1 - squared / variance if variance and exposure is not None else 0.0
        return {"r2": r2, "rmse": squared**0.5, "mae": absolute, "deviance": deviance}

"""A Gaussian process that guesses a trial's figure from its settings, in a few milliseconds."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

_KERNELS = 64
# Each kernel's noise, as a share of the variance that the settings explain.
_NOISE = 0.05, 1
# Two choices are a whole range apart, which would otherwise split few trials into unrelated sets.
_CHOICE_WEIGHT = 0.05


class Surrogate:
    """Draws length scales from a prior, and keeps for each figure those that explain it best."""

    def __init__(
        self, places: Floats, ended: int, is_choice: NDArray[np.bool_], rng: np.random.Generator
    ) -> None:
        """The places of the trials that have ended come first, and then those of the running ones."""
        self._places, self._is_choice = places, is_choice
        self._weights = rng.lognormal(0, 1.8, (_KERNELS, len(is_choice))) * np.where(
            is_choice, _CHOICE_WEIGHT, 1
        )
        self._noise = np.geomspace(*_NOISE, _KERNELS)
        self._covariances = self._kernel(places, self._weights) + self._noise[:, None, None] * np.eye(
            len(places)
        )
        known = self._covariances[:, :ended, :ended]
        self._precisions, self._volumes = np.linalg.inv(known), np.linalg.slogdet(known)[1]

    def predict(self, values: Floats, asked: Floats) -> Floats:
        """The mean and the standard deviation of a new trial's figure at each place asked."""
        centred = values - values.mean()
        shares = self._precisions @ centred
        variances = (shares @ centred / len(values)).clip(1e-18)
        best = np.argmin(len(values) * np.log(variances) + self._volumes)
        nearness = self._kernel(asked, self._weights[best])
        # A running trial will settle the doubt around it, whatever it finds.
        left = (
            1 + self._noise[best] - (np.linalg.solve(self._covariances[best], nearness.T).T * nearness).sum(1)
        )
        means = values.mean() + nearness[:, : len(values)] @ shares[best]
        return np.array([means, np.sqrt(variances[best] * left)])

    def _kernel(self, asked: Floats, weights: Floats) -> Floats:
        """Matérn 3/2."""
        steps = asked[:, None] - self._places
        reach = np.sqrt(3 * np.tensordot(weights, np.where(self._is_choice, steps != 0, steps**2), (-1, -1)))
        return (1 + reach) * np.exp(-reach)

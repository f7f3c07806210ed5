"""One setting of a regressor, trained in the caller's process, as a scikit-learn estimator."""

from typing import Any, ClassVar, Self, get_args

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import RegressorMixin
from sklearn.utils import check_array, check_consistent_length, column_or_1d

from fairfront_train.datasets.arrays import GivenLabel
from fairfront_train.datasets.response import Loss
from fairfront_train.errors import InputError, suggest
from fairfront_train.serving.estimator import Estimator, list_settings, plain


class FairFrontRegressor(RegressorMixin, Estimator):
    """A regressor that trains one setting against adversaries, in this process, with no study.

    It runs no audit, so it does not know how much its representation leaks: `fairfront.audit` measures that.

    Parameters
    ----------
    loss : {"squared", "absolute", "poisson", "gamma", "tweedie"}, default "squared"
        As a study's `loss`.
    tweedie_power : float, default 1.5
        With the Tweedie loss: between 1, which is Poisson, and 2, which is Gamma.
    dev_fraction : float, default 0.15
        The share of rows held out to choose the epoch, and to match the predictions' total to the label's.
    device : str, default "cpu"
        The torch device to train on. The fitted model is on the CPU.
    random_state : int, RandomState or None, default 0
        Decides the split, the initial weights and the batches.
    **settings
        Any training setting of a study's search space, such as `k`, `lambda_adv` or `lambda_mmd`.

    Attributes
    ----------
    groups_ : list of str
        The groups that it was trained on. It is empty without `sensitive_features`.
    settings_ : dict
        The settings that it was trained with. Without `sensitive_features`, `k` is 0.
    left_out_ : dict
        The columns that are no inputs, each with the reason.
    curves_ : dict
        The losses and the dev scores after each epoch.

    Examples
    --------
    >>> regressor = fairfront.FairFrontRegressor(lambda_mmd=5.0).fit(X, y, sensitive_features=s)
    >>> regressor.predict(X_new)
    """

    _changed_defaults: ClassVar[dict[str, Any]] = {}

    def __init__(
        self,
        *,
        loss: Loss = "squared",
        tweedie_power: float = 1.5,
        dev_fraction: float = 0.15,
        device: str = "cpu",
        random_state: int | np.random.RandomState | None = 0,
        **settings: Any,
    ) -> None:
        self.loss, self.tweedie_power = loss, tweedie_power
        self._keep(dev_fraction, device, random_state, settings)

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        *,
        sensitive_features: ArrayLike | None = None,
        weight: ArrayLike | None = None,
        exposure: ArrayLike | None = None,
    ) -> Self:
        """Train the model.

        Parameters
        ----------
        X : DataFrame or array of shape (rows, columns)
            Raw columns of numbers, dates or categories, which may have missing values.
        y : array of shape (rows,)
            The numbers to predict.
        sensitive_features : array, Series or DataFrame, optional
            Each row's group, which may be missing. The groups of several columns are their intersection.
        weight : array of shape (rows,), optional
            Each row's weight, as a study's `weight`.
        exposure : array of shape (rows,), optional
            What each row's label is proportional to, such as its years insured.

        Returns
        -------
        FairFrontRegressor
            This estimator, fitted.

        Examples
        --------
        >>> fairfront.FairFrontRegressor(k=3).fit(X, y, sensitive_features=s)
        """
        if self.loss not in get_args(Loss):
            raise InputError(f"There is no loss {self.loss!r}. {suggest(str(self.loss), get_args(Loss))}")
        if y is None:
            raise InputError("FairFrontRegressor requires y to be passed, but the target y is None.")
        frame = self._frame(X, reset=True)
        values = column_or_1d(check_array(y, dtype=np.float64, ensure_2d=False, input_name="y"), warn=True)
        check_consistent_length(frame, values, exposure)
        label = GivenLabel.of_numbers(values, exposure, self.loss, plain(self.tweedie_power))
        self._train(frame, label, sensitive_features, weight)
        return self

    def predict(self, X: ArrayLike, *, exposure: ArrayLike | None = None) -> NDArray[np.float64]:
        """Predict each row's number.

        Parameters
        ----------
        X : DataFrame or array of shape (rows, columns)
            The columns that `fit` was given.
        exposure : array of shape (rows,), optional
            Each row's exposure. Without it, predictions are for an exposure of 1.

        Returns
        -------
        ndarray of shape (rows,)
            The predictions, in the label's units.

        Examples
        --------
        >>> fairfront.FairFrontRegressor().fit(X, y, sensitive_features=s).predict(X_new)
        """
        frame = self._frame(X, reset=False)
        check_consistent_length(frame, exposure)
        rates: NDArray[np.float64] = self._model.predict(frame)
        return rates if exposure is None else rates * column_or_1d(exposure, dtype=np.float64)


list_settings(FairFrontRegressor)

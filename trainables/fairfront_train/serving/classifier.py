"""One setting of a classifier, trained in the caller's process, as a scikit-learn estimator."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from fairfront_train.datasets.arrays import GivenLabel
from fairfront_train.datasets.decision import Decision, check_share, decision_of, misses_rate, tied_scores
from fairfront_train.errors import InputError, warn_or_refuse
from fairfront_train.serving.estimator import Estimator, list_settings, plain


class FairFrontClassifier(ClassifierMixin, Estimator):
    """A classifier that trains one setting against adversaries, in this process, with no study.

    It runs no audit, so it does not know how much its representation leaks: `fairfront.audit` measures that.

    Parameters
    ----------
    threshold : float, optional
        Of two classes, predict the second where its probability is at least this.
    select_rate : float, optional
        In place of `threshold`, predict the second class for this share of the held-out rows.
    dev_fraction : float, default 0.15
        The share of rows held out to choose the epoch, to calibrate and to meet `select_rate`.
    device : str, default "cpu"
        The torch device to train on. The fitted model is on the CPU.
    random_state : int, RandomState or None, default 0
        Decides the split, the initial weights and the batches.
    **settings
        Any training setting of a study's search space, such as `k`, `lambda_adv` or `eraser`. The defaults
        are a study's, except that `calibrate` is off, so that `predict` gives the most probable class.

    Attributes
    ----------
    classes_ : ndarray
        The sorted labels. Of two, the second is the positive class.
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
    >>> classifier = fairfront.FairFrontClassifier(k=3, lambda_adv=2.0).fit(X, y, sensitive_features=s)
    >>> classifier.predict(X_new)
    """

    classes_: NDArray[Any]

    def __init__(
        self,
        *,
        threshold: float | None = None,
        select_rate: float | None = None,
        dev_fraction: float = 0.15,
        device: str = "cpu",
        random_state: int | np.random.RandomState | None = 0,
        **settings: Any,
    ) -> None:
        self.threshold, self.select_rate = threshold, select_rate
        self._keep(dev_fraction, device, random_state, settings)

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        *,
        sensitive_features: ArrayLike | None = None,
        weight: ArrayLike | None = None,
    ) -> Self:
        """Train the model.

        Parameters
        ----------
        X : DataFrame or array of shape (rows, columns)
            Raw columns of numbers, dates or categories, which may have missing values. A column is left out
            if it has the name of one of `sensitive_features`, or only codes the groups in another way.
        y : array of shape (rows,)
            The labels.
        sensitive_features : array, Series or DataFrame, optional
            Each row's group, which may be missing. The groups of several columns are their intersection.
        weight : array of shape (rows,), optional
            Each row's weight, as a study's `weight`. Unlike a `sample_weight`, it does not promise the very
            model that repeated rows would give, since it changes neither the split nor the scaling.

        Returns
        -------
        FairFrontClassifier
            This estimator, fitted.

        Warns
        -----
        InputWarning
            If there are no `sensitive_features` and `k` is not 0, so that no adversary is trained; or if
            equal scores keep the decision far from `select_rate`.

        Raises
        ------
        InputError
            If there are no `sensitive_features`, and a setting that needs them is not at its default.

        Examples
        --------
        >>> fairfront.FairFrontClassifier(eraser="leace").fit(X, y, sensitive_features=s)
        """
        frame, (classes, labels) = self._frame(X, reset=True), _labels(y)
        decision = _decision(plain(self.threshold), plain(self.select_rate), len(classes))
        label = GivenLabel(labels, [str(name) for name in classes], decision)
        dev, chosen = self._train(frame, label, sensitive_features, weight)
        if decision and decision.select_rate:
            selected = float(np.average(chosen, weights=dev.weights))
            if misses_rate(decision.select_rate, selected, len(chosen)):
                warn_or_refuse([tied_scores(selected)], strict=False)
        self.classes_ = classes
        return self

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """Predict the label of each row.

        Parameters
        ----------
        X : DataFrame or array of shape (rows, columns)
            The columns that `fit` was given.

        Returns
        -------
        ndarray of shape (rows,)
            One of `classes_` for each row.

        Examples
        --------
        >>> fairfront.FairFrontClassifier().fit(X, y, sensitive_features=s).predict(X_new)
        """
        frame = self._frame(X, reset=False)
        return self.classes_[self._model.predict(frame)]

    def predict_proba(self, X: ArrayLike) -> NDArray[np.float64]:
        """Estimate the probability of each class for each row.

        Parameters
        ----------
        X : DataFrame or array of shape (rows, columns)
            The columns that `fit` was given.

        Returns
        -------
        ndarray of shape (rows, classes)
            The probabilities in the order of `classes_`.

        Examples
        --------
        >>> fairfront.FairFrontClassifier().fit(X, y, sensitive_features=s).predict_proba(X_new)
        """
        frame = self._frame(X, reset=False)
        return self._model.predict_proba(frame)


list_settings(FairFrontClassifier)


def _labels(y: Any) -> tuple[NDArray[Any], NDArray[np.int64]]:
    if y is None:
        raise InputError("FairFrontClassifier requires y to be passed, but the target y is None.")
    y = column_or_1d(check_array(y, dtype=None, ensure_2d=False, input_name="y"), warn=True)
    check_classification_targets(y)
    classes, labels = np.unique(y, return_inverse=True)
    if len(classes) < 2:
        raise InputError(f"y has one class, {classes.tolist()[0]!r}, and a classifier needs two or more.")
    return classes, labels.astype(np.int64)


def _decision(threshold: Any, select_rate: Any, classes: int) -> Decision | None:
    for key, value in (("threshold", threshold), ("select_rate", select_rate)):
        if value is None:
            continue
        if not isinstance(value, int | float):
            raise InputError(f"`{key}` must be a number, not {value!r}.")
        check_share(key, value)
        if classes != 2:
            raise InputError(f"`{key}` decides between two classes, and y has {classes}.")
    return decision_of(threshold, select_rate)

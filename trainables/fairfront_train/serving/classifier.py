"""One setting, trained in the caller's process, as a scikit-learn estimator."""

import inspect
from dataclasses import replace
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags, check_array, check_consistent_length, check_random_state, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from fairfront_train import trial
from fairfront_train.baselines.boosting import Trees
from fairfront_train.baselines.crossfit import CrossFitted, fit_fold
from fairfront_train.datasets.arrays import from_arrays
from fairfront_train.datasets.dataset import Dataset
from fairfront_train.datasets.decision import Decision, check_share, decision_of, misses_rate, tied_scores
from fairfront_train.datasets.estimates import FOLDS
from fairfront_train.errors import InputError, warn_or_refuse
from fairfront_train.models.network import CHUNK_ROWS, Outputs
from fairfront_train.serving.model import Model
from fairfront_train.settings import TrainSettings, all_settings

_OWN_PARAMETERS = ("threshold", "select_rate", "dev_fraction", "device", "random_state")


def _defaults() -> dict[str, Any]:
    # scikit-learn takes the prediction to be the most probable class, which calibration does not keep.
    return {name: setting.default for name, setting in all_settings().items()} | {"calibrate": False}


class _SteadyModel(Model):
    """Products round otherwise for another number of rows, which scikit-learn does not allow in float64."""

    def _of_features(self, features: NDArray[np.float32]) -> Outputs:
        whole_chunks = np.pad(features, ((0, -len(features) % CHUNK_ROWS), (0, 0)))
        h, logits, decisions = super()._of_features(whole_chunks)
        return Outputs(h[: len(features)], logits[: len(features)], decisions[: len(features)])


class FairFrontClassifier(ClassifierMixin, ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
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

    # Under metadata routing, the groups reach `fit` without `set_fit_request`.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"sensitive_features": True}
    _model: Model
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
        self.dev_fraction, self.device, self.random_state = dev_fraction, device, random_state
        settings = _defaults() | settings
        self._setting_names = list(settings)
        for name, value in settings.items():
            setattr(self, name, value)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Get every parameter, the training settings included.

        Parameters
        ----------
        deep : bool, default True
            It has no effect, since no parameter is an estimator.

        Returns
        -------
        dict
            The value of each parameter, by name.

        Examples
        --------
        >>> fairfront.FairFrontClassifier().get_params()["lambda_adv"]
        """
        return {name: getattr(self, name) for name in (*_OWN_PARAMETERS, *self._setting_names)}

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
        values = {name: _plain(getattr(self, name)) for name in self._setting_names}
        settings = TrainSettings(**values)
        if not (isinstance(self.dev_fraction, Real) and 0 < self.dev_fraction < 1):
            raise InputError(f"dev_fraction must be above 0 and below 1, not {self.dev_fraction!r}.")
        frame = self._frame(X, reset=True)
        classes, labels = _labels(y)
        check_consistent_length(frame, labels, sensitive_features, weight)
        decision = _decision(_plain(self.threshold), _plain(self.select_rate), len(classes))
        if sensitive_features is None:
            settings = _without_groups(settings)

        state = self.random_state
        seed = int(state if isinstance(state, Integral) else check_random_state(state).randint(2**31 - 1))
        names = [str(label) for label in classes]
        protected = None if sensitive_features is None else pd.DataFrame(sensitive_features)
        dataset, preprocessor, left_out = from_arrays(
            frame, labels, names, protected, weight=weight, dev_fraction=self.dev_fraction, seed=seed
        )
        dataset, trees = _with_trees(replace(dataset, decision=decision), settings, seed)
        network, self.curves_ = trial.train(
            dataset, settings, seed=seed, device=self.device, checkpoint=None, save_checkpoint=lambda _: None
        )
        self._model = _SteadyModel(network.cpu(), preprocessor, names, trees)
        h, _, chosen = network.outputs(dataset.dev.features)
        self._n_features_out = h.shape[1]
        if decision and decision.select_rate:
            selected = float(np.average(chosen, weights=dataset.dev.weights))
            if misses_rate(decision.select_rate, selected, len(chosen)):
                warn_or_refuse([tied_scores(selected)], strict=False)
        self.classes_, self.left_out_, self.settings_ = classes, left_out, values | {"k": settings.k}
        self.groups_ = [] if protected is None else dataset.schema.groups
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

    def transform(self, X: ArrayLike) -> NDArray[np.float64]:
        """Compute the representation h of each row.

        Parameters
        ----------
        X : DataFrame or array of shape (rows, columns)
            The columns that `fit` was given.

        Returns
        -------
        ndarray of shape (rows, width)
            What the head reads.

        Examples
        --------
        >>> fairfront.FairFrontClassifier().fit(X, y, sensitive_features=s).transform(X_new)
        """
        frame = self._frame(X, reset=False)
        return self._model.transform(frame).astype(np.float64)

    def _frame(self, X: Any, *, reset: bool) -> pd.DataFrame:
        """A DataFrame keeps its own types, which one array could not hold."""
        if not reset:
            check_is_fitted(self)
        if not isinstance(X, pd.DataFrame):
            checked = check_array(X, dtype=None, ensure_all_finite=False, estimator=self)
        validate_data(self, X, reset=reset, skip_check_array=True)
        frame = X if isinstance(X, pd.DataFrame) else pd.DataFrame(checked)
        unnamed = [f"x{position}" for position in range(frame.shape[1])]
        return frame.set_axis(list(getattr(self, "feature_names_in_", unnamed)), axis=1)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags


def _list_settings(initializer: Any) -> None:
    """scikit-learn and `help` read an estimator's parameters and their defaults from its signature."""
    signature = inspect.signature(initializer)
    *named, others = signature.parameters.values()
    settings = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default)
        for name, default in _defaults().items()
    ]
    initializer.__signature__ = signature.replace(parameters=[*named, *settings, others])


_list_settings(FairFrontClassifier.__init__)


def _plain(value: Any) -> Any:
    """A search's grid often holds NumPy's numbers."""
    return value.item() if isinstance(value, np.generic) else value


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


def _without_groups(settings: TrainSettings) -> TrainSettings:
    """The plain model. Whoever asked for more than the defaults must not get it unawares."""
    default = TrainSettings()
    asked = {
        "k": settings.k > default.k,
        "lambda_adv": settings.k > 0 and settings.lambda_adv not in (0, default.lambda_adv),
        "eraser": settings.chosen_eraser is not None,
        "reweight": settings.reweight not in ("none", "classes"),
        "table_encoder": settings.table_encoder == "trees",
        "teacher": settings.teacher,
        "model": settings.model == "trees",
        "track_attacker": settings.track_attacker,
    } | {f"lambda_{penalty.name}": True for penalty in settings.penalties}
    if needing := [f"`{name}`" for name, is_asked in asked.items() if is_asked]:
        raise InputError(
            f"`fit` got no `sensitive_features`, which the value of {' and '.join(needing)} calls for. "
            "Pass each row's group: `fit(X, y, sensitive_features=s)`."
        )
    if settings.k:
        doubt = (
            "`fit` got no `sensitive_features`, so it trains a plain model that removes nothing. Pass them, "
            "or set `k=0`."
        )
        warn_or_refuse([doubt], strict=False)
    return replace(settings, k=0)


def _with_trees(dataset: Dataset, settings: TrainSettings, seed: int) -> tuple[Dataset, list[Trees]]:
    """The data as these settings read it, and the trees that the model needs to predict."""
    if dataset.table is None and (settings.needs_trees or settings.table_encoder != "none"):
        raise InputError(
            "`table_encoder`, `teacher` and `model: trees` are for tables, and X has a column of vectors."
        )
    if not settings.needs_trees:
        return dataset, []
    folds = [fit_fold(dataset, fold, seed) for fold in range(FOLDS)]
    estimates = CrossFitted.from_folds([stored for _, stored in folds])
    dataset = replace(dataset, teacher=estimates.out_of_fold)
    if not settings.reads_trees:
        return dataset, []
    return estimates.as_inputs(dataset), [trees for trees, _ in folds]

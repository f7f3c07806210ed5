"""What the scikit-learn estimators share: they train one setting, in the caller's process."""

import inspect
from dataclasses import replace
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags, check_array, check_consistent_length, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from fairfront_train import trial
from fairfront_train.baselines.boosting import Trees
from fairfront_train.baselines.crossfit import CrossFitted, fit_fold
from fairfront_train.datasets.arrays import GivenLabel, from_arrays
from fairfront_train.datasets.dataset import Dataset, Split
from fairfront_train.datasets.estimates import FOLDS
from fairfront_train.errors import InputError, warn_or_refuse
from fairfront_train.models.network import CHUNK_ROWS, Outputs
from fairfront_train.serving.model import Model, Regressor
from fairfront_train.settings import TrainSettings, all_settings, check_target


class _SteadyModel(Model):
    """Products round otherwise for another number of rows, which scikit-learn does not allow in float64."""

    def _of_features(self, features: NDArray[np.float32]) -> Outputs:
        whole_chunks = np.pad(features, ((0, -len(features) % CHUNK_ROWS), (0, 0)))
        h, logits, decisions = super()._of_features(whole_chunks)
        return Outputs(h[: len(features)], logits[: len(features)], decisions[: len(features)])


class _SteadyRegressor(_SteadyModel, Regressor):
    pass


class Estimator(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    # Under metadata routing, the groups reach `fit` without `set_fit_request`.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"sensitive_features": True}
    # scikit-learn takes the prediction to be the most probable class, which calibration does not keep.
    _changed_defaults: ClassVar[dict[str, Any]] = {"calibrate": False}
    _own_parameters: ClassVar[list[str]]
    _model: Model

    @classmethod
    def _defaults(cls) -> dict[str, Any]:
        return {name: setting.default for name, setting in all_settings().items()} | cls._changed_defaults

    def _keep(self, dev_fraction: float, device: str, random_state: Any, settings: dict[str, Any]) -> None:
        self.dev_fraction, self.device, self.random_state = dev_fraction, device, random_state
        settings = self._defaults() | settings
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
        return {name: getattr(self, name) for name in (*self._own_parameters, *self._setting_names)}

    def _train(
        self, frame: pd.DataFrame, label: GivenLabel, groups: ArrayLike | None, weight: ArrayLike | None
    ) -> tuple[Split, NDArray[np.int64]]:
        """Returns the rows that were held out, and the model's decisions on them."""
        values = {name: plain(getattr(self, name)) for name in self._setting_names}
        settings = TrainSettings(**values)
        check_target(lambda name: {values[name]}, is_number=label.number is not None)
        if not (isinstance(self.dev_fraction, Real) and 0 < self.dev_fraction < 1):
            raise InputError(f"dev_fraction must be above 0 and below 1, not {self.dev_fraction!r}.")
        check_consistent_length(frame, label.codes, groups, weight)
        if groups is None:
            settings = _without_groups(settings)

        state = self.random_state
        seed = int(state if isinstance(state, Integral) else check_random_state(state).randint(2**31 - 1))
        protected = None if groups is None else pd.DataFrame(groups)
        dataset, preprocessor, left_out = from_arrays(
            frame, label, protected, weight=weight, dev_fraction=self.dev_fraction, seed=seed
        )
        dataset, trees = _with_trees(dataset, settings, seed)
        network, self.curves_ = trial.train(
            dataset, settings, seed=seed, device=self.device, checkpoint=None, save_checkpoint=lambda _: None
        )
        kind = _SteadyRegressor if label.number else _SteadyModel
        self._model = kind(network.cpu(), preprocessor, label.classes, trees)
        h, _, chosen = network.outputs(dataset.dev.features)
        self._n_features_out = h.shape[1]
        self.left_out_, self.settings_ = left_out, values | {"k": settings.k}
        self.groups_ = [] if protected is None else dataset.schema.groups
        return dataset.dev, chosen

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


def list_settings(estimator: Any) -> None:
    """scikit-learn and `help` read an estimator's parameters and their defaults from its signature."""
    signature = inspect.signature(estimator.__init__)
    *named, others = signature.parameters.values()
    settings = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default)
        for name, default in estimator._defaults().items()
    ]
    estimator._own_parameters = [parameter.name for parameter in named[1:]]
    estimator.__init__.__signature__ = signature.replace(parameters=[*named, *settings, others])


def plain(value: Any) -> Any:
    """A search's grid often holds NumPy's numbers."""
    return value.item() if isinstance(value, np.generic) else value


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

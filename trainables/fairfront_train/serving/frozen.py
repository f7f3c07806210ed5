"""scikit-learn's interface for a model that is trained already. Importing it needs no scikit-learn."""

from abc import ABC, abstractmethod
from typing import Any, Self

from numpy.typing import ArrayLike, NDArray

from fairfront_train.errors import InputError


class FrozenPredictor(ABC):
    """As with scikit-learn's `FrozenEstimator`, `fit` changes nothing and a clone is the model itself."""

    _output = "default"
    _kind: str | None = "classifier"

    @property
    @abstractmethod
    def classes(self) -> NDArray[Any]: ...

    @abstractmethod
    def predict(self, data: Any) -> NDArray[Any]: ...

    @property
    def classes_(self) -> NDArray[Any]:
        """The same as `classes`."""
        return self.classes

    def fit(self, X: object = None, y: object = None, **ignored: object) -> Self:
        """Return the model unchanged, so that it can be a step of a `Pipeline`.

        Examples
        --------
        >>> make_pipeline(model, LogisticRegression()).fit(frame, labels)
        """
        return self

    def score(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Compute the accuracy, or a regressor's R², on the rows `X` with labels `y`, by scikit-learn.

        Examples
        --------
        >>> model.score(frame, frame["hired"])
        """
        from sklearn.metrics import accuracy_score, r2_score

        metric = r2_score if self._kind == "regressor" else accuracy_score
        return float(metric(y, self.predict(X), sample_weight=sample_weight))

    def set_output(self, *, transform: str | None = None) -> Self:
        """Make `transform` return a DataFrame with `"pandas"`, or an array with `"default"`.

        Examples
        --------
        >>> model.set_output(transform="pandas").transform(frame)
        """
        if transform not in (None, "default", "pandas"):
            raise InputError(f"An exported model's output is 'default' or 'pandas', not {transform!r}.")
        self._output = transform or self._output
        return self

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return no parameter, since none can change."""
        return {}

    def set_params(self, **params: object) -> Self:
        """Refuse any parameter, since none can change."""
        if params:
            raise InputError(
                f"An exported model is trained already, so {', '.join(params)} cannot be set. "
                "`FairFrontClassifier` and `FairFrontRegressor` train one."
            )
        return self

    def __sklearn_clone__(self) -> Self:
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags, InputTags, RegressorTags, Tags, TargetTags, TransformerTags

        return Tags(
            estimator_type=self._kind,
            target_tags=TargetTags(required=False),
            transformer_tags=TransformerTags(preserves_dtype=["float32"]),
            classifier_tags=ClassifierTags() if self._kind == "classifier" else None,
            regressor_tags=RegressorTags() if self._kind == "regressor" else None,
            input_tags=InputTags(allow_nan=True, string=True, categorical=True),
        )

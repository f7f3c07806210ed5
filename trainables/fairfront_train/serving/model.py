"""An exported model: raw rows in, predictions and representations out."""

import hashlib
import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeAlias, cast

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from fairfront_train.baselines.boosting import Trees, mean_estimates
from fairfront_train.datasets.dataset import NUMBERS, UNLABELLED
from fairfront_train.datasets.preprocessor import Preprocessor
from fairfront_train.datasets.tabular.features import Vectors
from fairfront_train.datasets.text.features import Pieces
from fairfront_train.datasets.text.transformer import pretrained_weights
from fairfront_train.errors import InputError
from fairfront_train.models.network import Network, Outputs
from fairfront_train.models.storage import load_network
from fairfront_train.serving.files import DESCRIPTION, ENCODER, FORMAT, MODULE, TREES, WEIGHTS, model_folder
from fairfront_train.serving.frozen import FrozenPredictor
from fairfront_train.user_code.source import UntrustedCode

ModelInput: TypeAlias = (
    str | os.PathLike[str] | pd.DataFrame | ArrayLike | Sequence[str] | Sequence[Mapping[str, object]]
)
"""Rows to predict: a file, a table, a matrix, a list of texts, or a dict for each row."""


NO_PREDICTION = (
    "This model is an encoder, and predicts no label. `fairfront encode`, or `transform` in Python, gives "
    "its vectors, and `fairfront audit` measures their leakage."
)


class Parts(NamedTuple):
    network: Network
    preprocessor: Preprocessor
    class_names: list[str]
    trees: Sequence[Trees]

    def outputs(self, features: NDArray[np.float32]) -> Outputs:
        return _run(self.network, self.trees, features)


def read_parts(folder: str | os.PathLike[str], *, trust_code: bool = False) -> Parts:
    folder = model_folder(Path(folder).expanduser())
    try:
        description = json.loads((folder / DESCRIPTION).read_bytes())
        if description["format"] > FORMAT:
            raise InputError(
                f"The model in {folder} has format {description['format']}, and this fairfront reads up "
                f"to format {FORMAT}. Upgrade fairfront."
            )
        weights = _verified(folder / WEIGHTS, description["weights_sha256"])
        trees = [
            Trees.from_bytes(_verified(folder / TREES.format(fold=fold), digest))
            for fold, digest in enumerate(description.get("trees_sha256", ()))
        ]
        preprocessor = Preprocessor.from_json(description["preprocessor"])
        if description.get("holds_encoder"):
            preprocessor = preprocessor.with_encoder_in(folder / ENCODER)
        network = _network(weights, folder / MODULE, trust_code)
        if isinstance(text := preprocessor.text, Pieces):
            network.architecture.encoder.load_pretrained(
                network.encoder, lambda: pretrained_weights(text.files), is_new=False
            )
        return Parts(network, preprocessor, description["schema"]["classes"], trees)
    except (FileNotFoundError, NotADirectoryError) as error:
        advice = "`fairfront export DIR --out MODEL` writes one"
        raise InputError(f"{folder} is no exported model: {error.filename} is missing. {advice}.") from None
    except InputError:
        raise
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{folder / DESCRIPTION} is damaged: {error!r}") from None


def _network(weights: bytes, copy: Path, trust_code: bool) -> Network:
    try:
        return load_network(weights)
    except UntrustedCode as untrusted:
        source = untrusted.source
    # Whoever has read the copy must have read what runs.
    if copy.read_bytes().replace(b"\r\n", b"\n") != source.text.encode():
        raise InputError(f"{copy} differs from the code that the model holds. Export the model again.")
    if not trust_code:
        raise InputError(
            f"This model's encoder is Python code, which can do anything on this machine. Read {copy}. If "
            "you trust it, give --trust-code, trust_code=True in Python, or FAIRFRONT_TRUST_CODE=1 to MLflow."
        )
    return load_network(weights, trust_code=True)


class Model(FrozenPredictor):
    """An exported model, which takes raw rows and gives a result for each, in order.

    `fairfront.load_model` makes one. To scikit-learn and fairlearn it is a fitted classifier, which `fit`
    leaves as it is. A model of a number is a regressor, and has no `classes` or `predict_proba`. An encoder
    only has `transform`.

    Attributes
    ----------
    classes : ndarray
        The labels, in the type that the data had them. They are sorted as `numpy.sort` sorts them, and the
        columns of `predict_proba` follow them.
    class_names : list of str
        The same labels, as the train rows spell them.

    Examples
    --------
    >>> model = fairfront.load_model("model")
    >>> model.predict(frame)
    """

    def __init__(
        self,
        network: Network,
        preprocessor: Preprocessor,
        class_names: list[str],
        trees: Sequence[Trees] = (),
    ) -> None:
        self._trees = trees
        self._network = network
        self._preprocessor = preprocessor
        self._order = preprocessor.sorted_order
        self.class_names = [class_names[position] for position in self._order]

    @classmethod
    def load(cls, folder: str | os.PathLike[str], *, trust_code: bool = False) -> Self:
        """Load an exported model, as `fairfront.load_model` does.

        Parameters
        ----------
        folder : path
            The folder that `fairfront.export` wrote.
        trust_code : bool, default False
            Whether to run the model's `module.py`, if its study had a `module`.

        Returns
        -------
        Model
            The model, on the CPU.

        Examples
        --------
        >>> model = fairfront.Model.load("model")
        """
        parts = read_parts(folder, trust_code=trust_code)
        kinds = {NUMBERS: Regressor, UNLABELLED: Encoder}
        return cast(Self, kinds.get(parts.network.architecture.target, cls)(*parts))

    @property
    def classes(self) -> NDArray[Any]:
        """The labels, in the order of the columns of `predict_proba`."""
        return np.asarray(self._preprocessor.label_values)[self._order]

    @property
    def feature_names_in_(self) -> NDArray[np.object_]:
        """The columns that the model reads, in the order that the study's data had them."""
        if self._matrix is not None:
            raise AttributeError("The columns of a matrix have no names.")
        matrices = [feature.name for feature in self._preprocessor.features if isinstance(feature, Vectors)]
        return np.array([*self._preprocessor.layouts[-1], *matrices], dtype=object)

    @property
    def n_features_in_(self) -> int:
        """The number of columns that the model reads."""
        return len(self.feature_names_in_) if self._matrix is None else self._matrix.width

    @property
    def _matrix(self) -> Vectors | None:
        """The matrix, if that is all that the model reads."""
        first, *others = self._preprocessor.features
        return first if isinstance(first, Vectors) and not others else None

    def predict(self, data: ModelInput, *, strict: bool = False) -> NDArray[Any]:
        """Predict the label of each row.

        Parameters
        ----------
        data : path, DataFrame, array, or list of dicts or of texts
            Raw rows, in the form that the study read. The label and the protected columns are not needed.
        strict : bool, default False
            Whether rows that would draw an `InputWarning` raise an `InputError` instead.

        Returns
        -------
        ndarray of shape (rows,)
            One of `classes` for each row. It is the model's own decision, which need not be the most
            probable class: a fair or reweighted model decides otherwise on purpose. A regressor gives a
            number in the label's units, for the row's exposure if its study had one.

        Examples
        --------
        >>> model = fairfront.load_model("model")
        >>> model.predict([{"age": 41, "degree": "MSc"}])
        """
        return self.classes[self._outputs(data, strict).decisions]

    def predict_proba(self, data: ModelInput, *, strict: bool = False) -> NDArray[np.float64]:
        """Estimate the probability of each class for each row.

        Parameters
        ----------
        data : path, DataFrame, array, or list of dicts or of texts
            Raw rows, in the form that the study read. The label and the protected columns are not needed.
        strict : bool, default False
            Whether rows that would draw an `InputWarning` raise an `InputError` instead.

        Returns
        -------
        ndarray of shape (rows, classes)
            The calibrated probabilities, with columns in the order of `classes`.

        Examples
        --------
        >>> model = fairfront.load_model("model")
        >>> model.predict_proba("new.csv")[:, 1]
        """
        return _softmax(self._outputs(data, strict).logits)

    def transform(self, data: ModelInput, *, strict: bool = False) -> NDArray[np.float32]:
        """Compute the representation h of each row.

        Parameters
        ----------
        data : path, DataFrame, array, or list of dicts or of texts
            Raw rows, in the form that the study read. The label and the protected columns are not needed.
        strict : bool, default False
            Whether rows that would draw an `InputWarning` raise an `InputError` instead.

        Returns
        -------
        ndarray of shape (rows, width)
            What the attackers were given. With `levels`, it is the centre of the row's cell.

        Examples
        --------
        >>> model = fairfront.load_model("model")
        >>> h = model.transform(frame)
        """
        h = self._outputs(data, strict).h
        return (
            h if self._output == "default" else cast(Any, _indexed_as(data, pd.DataFrame(h).add_prefix("h")))
        )

    def predict_frame(self, data: ModelInput, *, strict: bool = False) -> pd.DataFrame:
        """Predict each row's label and probabilities, as a table.

        Parameters
        ----------
        data : path, DataFrame, array, or list of dicts or of texts
            Raw rows, in the form that the study read. The label and the protected columns are not needed.
        strict : bool, default False
            Whether rows that would draw an `InputWarning` raise an `InputError` instead.

        Returns
        -------
        DataFrame
            A `prediction` column and a `probability_CLASS` column for each class. A DataFrame's index is
            kept. A regressor gives only the `prediction`.

        Examples
        --------
        >>> model = fairfront.load_model("model")
        >>> frame.join(model.predict_frame(frame))
        """
        _, logits, decisions = self._outputs(data, strict)
        frame = pd.DataFrame(_softmax(logits), columns=[f"probability_{name}" for name in self.class_names])
        frame.insert(0, "prediction", self.classes[decisions])
        return _indexed_as(data, frame)

    def _outputs(self, data: ModelInput, strict: bool) -> Outputs:
        features = self._preprocessor.transform(data, strict=strict)
        h, logits, decisions = self._of_features(features)
        return Outputs(h, logits[:, self._order], np.argsort(self._order)[decisions])

    def _of_features(self, features: NDArray[np.float32]) -> Outputs:
        return _run(self._network, self._trees, features)


class Regressor(Model):
    """An exported model of a label that is a number."""

    _kind: str | None = "regressor"

    @property
    def classes(self) -> NDArray[Any]:
        raise AttributeError("This model has no classes.")

    @property
    def predict_proba(self) -> Any:
        raise AttributeError("This model has no classes, and so no probabilities.")

    def predict(self, data: ModelInput, *, strict: bool = False) -> NDArray[np.float64]:
        features, exposure = self._preprocessor.with_exposure(data, strict=strict)
        return self._of_features(features).logits[:, 0] * exposure

    def predict_frame(self, data: ModelInput, *, strict: bool = False) -> pd.DataFrame:
        return _indexed_as(data, pd.DataFrame({"prediction": self.predict(data, strict=strict)}))

    def _outputs(self, data: ModelInput, strict: bool) -> Outputs:
        return self._of_features(self._preprocessor.transform(data, strict=strict))


class Encoder(Regressor):
    """An exported model that has no label, and gives only h."""

    _kind = None

    def predict(self, data: ModelInput, *, strict: bool = False) -> NDArray[np.float64]:
        raise InputError(NO_PREDICTION)


def _indexed_as(data: ModelInput, frame: pd.DataFrame) -> pd.DataFrame:
    index = cast(pd.DataFrame, data).index if isinstance(data, pd.DataFrame | pd.Series) else None
    return frame.set_axis(index) if index is not None and len(index) == len(frame) else frame


def _run(network: Network, trees: Sequence[Trees], features: NDArray[np.float32]) -> Outputs:
    return network.outputs(mean_estimates([fold.estimate(features) for fold in trees]) if trees else features)


def _verified(path: Path, digest: str) -> bytes:
    if hashlib.sha256(data := path.read_bytes()).hexdigest() != digest:
        raise InputError(f"{path} is damaged, or belongs to another model.")
    return data


def _softmax(logits: NDArray[np.float32]) -> NDArray[np.float64]:
    odds = np.exp(logits.astype(np.float64) - logits.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)

"""An exported model: raw rows in, predictions and representations out."""

import hashlib
import json
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairfront_train.bundle_files import DESCRIPTION, ENCODER, FORMAT, WEIGHTS
from fairfront_train.datasets.preprocessor import Preprocessor
from fairfront_train.errors import InputError
from fairfront_train.models.network import Network


class Model:
    """Each method takes a path, a DataFrame, an array or a list of texts, and gives a row for each row."""

    def __init__(self, network: Network, preprocessor: Preprocessor, class_names: list[str]) -> None:
        self._network = network
        self._preprocessor = preprocessor
        self.class_names = class_names

    @classmethod
    def load(cls, folder: str | Path) -> Self:
        folder = Path(folder).expanduser()
        try:
            description = json.loads((folder / DESCRIPTION).read_bytes())
            if description["format"] > FORMAT:
                raise InputError(
                    f"The model in {folder} has format {description['format']}, and this fairfront reads up "
                    f"to format {FORMAT}. Upgrade fairfront."
                )
            weights = (folder / WEIGHTS).read_bytes()
            if hashlib.sha256(weights).hexdigest() != description["weights_sha256"]:
                raise InputError(f"{folder / WEIGHTS} is damaged, or belongs to another model.")
            preprocessor = Preprocessor.from_json(description["preprocessor"])
            if description.get("holds_encoder"):
                preprocessor = preprocessor.with_encoder_in(folder / ENCODER)
            return cls(Network.from_bytes(weights), preprocessor, description["schema"]["classes"])
        except (FileNotFoundError, NotADirectoryError) as error:
            advice = "`fairfront export DIR --out MODEL` writes one"
            raise InputError(
                f"{folder} is no exported model: {error.filename} is missing. {advice}."
            ) from None
        except InputError:
            raise
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"{folder / DESCRIPTION} is damaged: {error!r}") from None

    @property
    def classes(self) -> NDArray[Any]:
        """The labels, in the order of the columns of `predict_proba`."""
        return np.asarray(self._preprocessor.label_values)

    def predict(self, data: Any) -> NDArray[Any]:
        return self.classes[self._infer(data)[1].argmax(axis=1)]

    def predict_proba(self, data: Any) -> NDArray[np.float64]:
        return _softmax(self._infer(data)[1])

    def transform(self, data: Any) -> NDArray[np.float32]:
        """The representation h that the attackers were given."""
        return self._infer(data)[0]

    def predict_frame(self, data: Any) -> pd.DataFrame:
        """A `prediction` column and a probability for each class."""
        logits = self._infer(data)[1]
        frame = pd.DataFrame(_softmax(logits), columns=[f"probability_{name}" for name in self.class_names])
        frame.insert(0, "prediction", self.classes[logits.argmax(axis=1)])
        is_indexed = isinstance(data, pd.DataFrame | pd.Series) and len(data) == len(frame)
        return frame.set_axis(data.index) if is_indexed else frame

    def _infer(self, data: Any) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        return self._network.infer(self._preprocessor.transform(data))


def _softmax(logits: NDArray[np.float32]) -> NDArray[np.float64]:
    odds = np.exp(logits.astype(np.float64) - logits.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)


class _PyfuncModel:
    def __init__(self, model: Model) -> None:
        self._model = model

    def predict(self, model_input: Any, params: dict[str, Any] | None = None) -> pd.DataFrame:
        return self._model.predict_frame(model_input)

    def get_raw_model(self) -> Model:
        return self._model


def _load_pyfunc(path: str) -> _PyfuncModel:
    """MLflow calls this by name, as each model's MLmodel file tells it to."""
    return _PyfuncModel(Model.load(path))

"""The MLflow loader that exported models without a signature name in their MLmodel file."""

from typing import Any

import pandas as pd

from fairfront_train.serving.model import Model


class _PyfuncModel:
    def __init__(self, model: Model) -> None:
        self._model = model

    def predict(self, model_input: Any, params: dict[str, Any] | None = None) -> pd.DataFrame:
        return self._model.predict_frame(model_input)

    def get_raw_model(self) -> Model:
        return self._model


def _load_pyfunc(path: str) -> _PyfuncModel:
    """MLflow calls this by name, so neither it nor this module may move."""
    return _PyfuncModel(Model.load(path))

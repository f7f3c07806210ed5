"""Loads an exported model for MLflow. Each MLmodel file with a signature names this module, so it must stay.

No type of MLflow's takes a column of integers with or without missing values: `double` refuses a DataFrame of
integers, and `long` refuses a missing one. So the signature says `any`, and the model checks the cells. This
module mends the two kinds of request that MLflow's scoring server gets wrong under such a signature.
"""

import os
from typing import Any

import pandas as pd
from mlflow.models import Model as MLmodel
from mlflow.types.schema import AnyType, Schema

from fairfront_train.serving.model import Encoder, Model

TRUST_VARIABLE = "FAIRFRONT_TRUST_CODE"
"""Stands for `trust_code`. MLflow's `model_config` would not do, since a model can set its own."""

_strict_pandas_types = Schema.pandas_types


def _pandas_types(schema: Schema) -> list[Any]:
    """The types with which the server reads CSV. For `any` and for tensors, MLflow's own method raises."""
    if schema.is_tensor_spec():
        return schema.numpy_types()
    if all(isinstance(kind, AnyType) for kind in schema.input_types()):
        return [object] * len(schema.inputs)
    return _strict_pandas_types(schema)


class _ServedModel:
    def __init__(self, model: Model, outputs: list[str]) -> None:
        self._model, self._outputs = model, outputs

    def predict(self, model_input: Any, params: dict[str, Any] | None = None) -> Any:
        if isinstance(model_input, pd.DataFrame) and len(model_input) == 1:
            cells = dict(model_input.iloc[0])
            # MLflow takes `{"inputs": {column: [text, ...]}}` for one row of lists if no column is numeric.
            if cells and all(map(_is_list_of_texts, cells.values())):
                model_input = pd.DataFrame(cells)
        if isinstance(self._model, Encoder):
            return self._model.transform(model_input)
        return self._model.predict_frame(model_input)[self._outputs]

    def get_raw_model(self) -> Model:
        return self._model


def _is_list_of_texts(cell: object) -> bool:
    return isinstance(cell, list) and all(isinstance(item, str) for item in cell)


def _load_pyfunc(path: str) -> _ServedModel:
    """MLflow calls this by name."""
    Schema.pandas_types = _pandas_types
    model = Model.load(path, trust_code=os.environ.get(TRUST_VARIABLE) == "1")
    # The answer follows the signature, which in a model of fairfront 0.1.0 may list the classes unsorted.
    return _ServedModel(model, MLmodel.load(path).get_output_schema().input_names())

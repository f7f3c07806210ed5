"""The MLmodel file, which makes an exported folder an MLflow model. Writing it needs no MLflow."""

import json
from collections.abc import Mapping
from typing import Any

import yaml

_LABEL_TYPES = {bool: "boolean", int: "long", float: "double", str: "string"}


def mlmodel(
    preprocessor: Mapping[str, Any], classes: list[str], python: str, width: int | None = None
) -> str:
    """An encoder gives a matrix of that `width`, and other models a table."""
    pyfunc = {
        "loader_module": "fairfront.exporting.pyfunc",
        "python_version": python,
        "env": {"virtualenv": "python_env.yaml"},
    }
    outputs, inputs = [_column("prediction", "double")], _inputs(preprocessor["features"])
    if values := preprocessor["label_values"]:
        outputs = [_column("prediction", _LABEL_TYPES[type(values[0])])]
        outputs += [
            _column(f"probability_{name}", "double") for _, name in sorted(zip(values, classes, strict=True))
        ]
    if width:
        outputs = [{"type": "tensor", "tensor-spec": {"dtype": "float32", "shape": [-1, width]}}]
    if preprocessor.get("exposure") and "name" in inputs[0]:
        inputs.append(_column(preprocessor["exposure"], "any"))
    signature = {"inputs": json.dumps(inputs), "outputs": json.dumps(outputs)}
    return yaml.safe_dump({"flavors": {"python_function": pyfunc}, "signature": signature})


def _inputs(features: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """`fairfront.exporting.pyfunc` says why the columns have the type `any`."""
    first, *others = features
    others += [{"name": feature["second"]} for feature in features if feature.get("second")]
    if not others and first["type"] == "vectors":
        shape = first.get("shape") or [len(first["means"])]
        return [{"type": "tensor", "tensor-spec": {"dtype": "float64", "shape": [-1, *shape]}}]
    if not others and first["type"] not in ("numeric", "categorical"):
        # MLflow makes a bare list of texts a column named 0, and drops any column that is not listed.
        return [_column(name, "any", required=False) for name in (0, first["name"])]
    return [_column(feature["name"], "any") for feature in (first, *others)]


def _column(name: str | int, kind: str, required: bool = True) -> dict[str, Any]:
    return {"type": kind, "name": name, "required": required}

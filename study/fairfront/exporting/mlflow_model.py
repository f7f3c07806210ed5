"""The MLmodel file, which makes an exported folder an MLflow model. Writing it needs no MLflow."""

import json
from collections.abc import Mapping
from typing import Any

import yaml

_LABEL_TYPES = {bool: "boolean", int: "long", float: "double", str: "string"}


def mlmodel(preprocessor: Mapping[str, Any], classes: list[str], python: str) -> str:
    pyfunc = {
        "loader_module": "fairfront.exporting.pyfunc",
        "python_version": python,
        "env": {"virtualenv": "python_env.yaml"},
    }
    by_label = sorted(zip(preprocessor["label_values"], classes, strict=True))
    outputs = [
        _column("prediction", _LABEL_TYPES[type(preprocessor["label_values"][0])]),
        *(_column(f"probability_{name}", "double") for _, name in by_label),
    ]
    signature = {"inputs": json.dumps(_inputs(preprocessor["features"])), "outputs": json.dumps(outputs)}
    return yaml.safe_dump({"flavors": {"python_function": pyfunc}, "signature": signature})


def _inputs(features: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """`fairfront.exporting.pyfunc` says why the columns have the type `any`."""
    first, *others = features
    if not others and first["type"] == "vectors":
        shape = first.get("shape") or [len(first["means"])]
        return [{"type": "tensor", "tensor-spec": {"dtype": "float64", "shape": [-1, *shape]}}]
    if not others and first["type"] not in ("numeric", "categorical"):
        # MLflow makes a bare list of texts a column named 0, and drops any column that is not listed.
        return [_column(name, "any", required=False) for name in (0, first["name"])]
    return [_column(feature["name"], "any") for feature in features]


def _column(name: str | int, kind: str, required: bool = True) -> dict[str, Any]:
    return {"type": kind, "name": name, "required": required}

"""Puts the parts of an exported model together as one ONNX file."""

import json
from collections.abc import Mapping

import numpy as np
import onnx

from fairfront_train.datasets.dataset import UNLABELLED
from fairfront_train.serving.model import Parts
from fairfront_train.serving.onnx_file.columns import read_columns
from fairfront_train.serving.onnx_file.graph import Graph
from fairfront_train.serving.onnx_file.network import outputs
from fairfront_train.serving.onnx_file.trees import estimates


def to_onnx(parts: Parts, card: str, metadata: Mapping[str, object], version: str = "") -> bytes:
    """Each value of `metadata` is stored as JSON, beside the classes."""
    preprocessor = parts.preprocessor
    exposure = [preprocessor.exposure] if preprocessor.exposure else []
    op = Graph([*(feature.name for feature in preprocessor.features), *exposure])
    inputs = read_columns(op, preprocessor)
    features = estimates(op, inputs, parts.trees) if parts.trees else inputs.features
    width = parts.trees[0].width if parts.trees else preprocessor.width
    scores, decisions = outputs(op, features, width, parts.network)
    described = dict(metadata)
    if parts.network.architecture.target == UNLABELLED:
        op.output("h", scores, np.float32, width)
    elif parts.network.architecture.response:
        for name in exposure:
            scores = op("Mul", scores, op.input(name, np.float64, [1], "What the rate is multiplied by."))
        op.output("prediction", op("Squeeze", scores, [1]), np.float64)
    else:
        labels = np.asarray(preprocessor.label_values)
        labels = labels if labels.dtype.kind in "bif" else labels.astype(str).astype(object)
        order = preprocessor.sorted_order
        op.output("probabilities", op("Gather", scores, order, axis=1), np.float64, len(labels))
        op.output("prediction", op("Gather", labels, decisions), labels.dtype)
        described["classes"] = labels[order].tolist()

    model = op.model(producer_name="fairfront", producer_version=version, doc_string=card)
    onnx.helper.set_model_props(model, {key: json.dumps(value) for key, value in described.items()})
    return bytes(model.SerializeToString())

"""From a model's inputs to its probabilities and decisions: the network itself, as torch traces it."""

import logging
from typing import Any

import numpy as np
import torch
from onnxscript import opset20
from torch import Tensor, nn

from fairfront_train.datasets.dataset import UNLABELLED
from fairfront_train.models.encoders.random import RandomEncoder
from fairfront_train.models.network import Network
from fairfront_train.serving.onnx_file.graph import OPSET, Graph, unsupported


class _Served(nn.Module):
    def __init__(self, network: Network) -> None:
        super().__init__()
        # onnxruntime lacks float64 for much that a user's module may do, such as a convolution.
        is_own = network.architecture.encoder.source is not None
        self.network, self.precision = (network, torch.float32) if is_own else network.for_prediction()

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        h, logits, decisions = self.network(features.to(self.precision))
        if self.network.architecture.target == UNLABELLED:
            return h, decisions
        return logits if self.network.architecture.response else logits.double().softmax(1), decisions


def _leaky_relu(x: Any, negative_slope: float = 0.01) -> Any:
    """onnxruntime has no LeakyRelu for the float64 of a network that rounds."""
    slope: Any = opset20.Constant(value_float=negative_slope)
    return opset20.Where(opset20.Less(x, opset20.Neg(x)), opset20.Mul(x, opset20.CastLike(slope, x)), x)


def _baddbmm(bias: Any, weight: Any, values: Any) -> Any:
    """An old onnxruntime fuses a MatMul with a Transpose, and then has no float64 for the result."""
    return opset20.Add(opset20.Einsum(weight, values, equation="bij,bjk->bik"), bias)


def outputs(op: Graph, x: str, inputs: int, network: Network) -> list[str]:
    """The probabilities, a regression's rates or an encoder's h, and each row's decided class."""
    if isinstance(network.encoder, RandomEncoder):
        raise unsupported("it is the random baseline, which learns nothing")
    # It would warn of each operator of torchvision, which no one asked for.
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    # The exporter takes a size of 0 or 1 for a constant.
    served, example = _Served(network).eval(), torch.zeros(5, inputs)
    translations: dict[Any, Any] = {torch.ops.aten.leaky_relu.default: _leaky_relu}
    if served.precision == torch.float64:
        translations[torch.ops.aten.baddbmm.default] = _baddbmm
    try:
        program = torch.onnx.export(
            served,
            (example,),
            dynamic_shapes=[{0: "rows"}],
            opset_version=OPSET,
            verbose=False,
            custom_translation_table=translations,
        )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().partition("\n")[0].rstrip(".:")
        what = network.architecture.encoder.source or "its network"
        raise unsupported(f"torch.onnx cannot export {what} ({cause})") from error
    assert program is not None
    return op.include(program.model_proto, op.cast(x, np.float32))

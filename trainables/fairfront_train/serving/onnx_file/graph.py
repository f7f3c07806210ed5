"""Collects the nodes of an ONNX graph. A value is known by its name, and is rows × columns unless said."""

from itertools import count
from typing import Any

import numpy as np
import onnx
from numpy.typing import DTypeLike
from onnx import compose, helper, numpy_helper

from fairfront_train.errors import InputError

ML = "ai.onnx.ml"
# The first versions that have RegexFullMatch, and trees that split on sets in float64.
OPSET = 20
_OPSETS = {"": OPSET, ML: 5}
# onnxruntime 1.21 and 1.22 copy a branch for each category of its split, and then seem to hang as they
# load trees. They refuse the later version at once.
_IR_VERSION, _IR_VERSION_OF_TREES = 10, 11


def unsupported(reason: str) -> InputError:
    return InputError(f"This model cannot be exported as ONNX: {reason}. Export it without --format.")


class Graph:
    def __init__(self, columns: list[str]) -> None:
        self._inputs: dict[str, onnx.ValueInfoProto] = {}
        self._outputs: list[onnx.ValueInfoProto] = []
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []
        self._columns = columns
        taken = set(columns)
        self._names = (name for number in count() if (name := f"_{number}") not in taken)

    def __call__(self, operator: str, *operands: Any, **attributes: Any) -> str:
        """Add a node, and return its result. An operand that is no name is a constant."""
        return self.several(1, operator, *operands, **attributes)[0]

    def several(self, results: int, operator: str, *operands: Any, **attributes: Any) -> list[str]:
        inputs = [one if isinstance(one, str) else self._constant(one) for one in operands]
        outputs = [next(self._names) for _ in range(results)]
        self._nodes.append(helper.make_node(operator, inputs, outputs, **attributes))
        return outputs

    def cast(self, value: Any, dtype: DTypeLike) -> str:
        return self("Cast", value, to=_element(dtype))

    def single(self, value: str) -> str:
        """The value in float64, rounded as float32 would hold it."""
        return self.cast(self.cast(value, np.float32), np.float64)

    def join(self, values: list[str]) -> str:
        return self("Concat", *values, axis=1)

    def include(self, part: onnx.ModelProto, value: str) -> list[str]:
        """Apply another model, of one input, to the value."""
        graph = compose.add_prefix(part, f"{next(self._names)}/").graph
        for node in graph.node:
            # These hold tracebacks, with the paths of the machine that exported.
            node.ClearField("metadata_props")
        self._nodes += [helper.make_node("Identity", [value], [graph.input[0].name]), *graph.node]
        self._constants += graph.initializer
        return [output.name for output in graph.output]

    def input(self, name: str, dtype: DTypeLike, shape: list[int], description: str) -> str:
        self._inputs[name] = helper.make_tensor_value_info(
            name, _element(dtype), ["rows", *shape], description
        )
        return name

    def output(self, name: str, value: str, dtype: DTypeLike, *widths: int) -> None:
        if name in self._inputs:
            raise unsupported(f"its column {name!r} has the name of an output")
        self._nodes.append(helper.make_node("Identity", [value], [name]))
        self._outputs.append(helper.make_tensor_value_info(name, _element(dtype), ["rows", *widths]))

    def model(self, **fields: str) -> onnx.ModelProto:
        inputs = [self._inputs[name] for name in self._columns]
        graph = helper.make_graph(self._nodes, "fairfront", inputs, self._outputs, self._constants)
        opsets = [helper.make_opsetid(*opset) for opset in _OPSETS.items()]
        version = _IR_VERSION_OF_TREES if any(node.domain == ML for node in self._nodes) else _IR_VERSION
        return helper.make_model(graph, opset_imports=opsets, ir_version=version, **fields)

    def _constant(self, value: Any) -> str:
        self._constants.append(numpy_helper.from_array(np.asarray(value), name := next(self._names)))
        return name


def _element(dtype: DTypeLike) -> int:
    return int(helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

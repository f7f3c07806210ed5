"""The encoders of a stack, run by kernels. Inside, values are laid out rows × units."""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from fairfront_train.kernels import first_layer
from fairfront_train.kernels.compiling import Matrix
from fairfront_train.kernels.lanes import LANES
from fairfront_train.kernels.products import NOTHING, product, transpose
from fairfront_train.models.encoders.mlp import MlpConfig
from fairfront_train.settings.stacking import SMALL, Layout
from fairfront_train.training.compiled.normalization import MOST_UNITS, Normalizer
from fairfront_train.training.compiled.stack import CompiledStack
from fairfront_train.training.member import Member
from fairfront_train.training.noise import Noise
from fairfront_train.training.stacked import StackedNetwork

_MOST_INPUTS = 512
_NO_DRAWS = np.empty((0, 0), np.uint8)


class CompiledNetwork(StackedNetwork):
    _STACK = CompiledStack

    @staticmethod
    def suits(first: Member, layout: Layout) -> bool:
        config = first.model.architecture.encoder
        assert isinstance(config, MlpConfig)
        is_small = max(layout.hidden, layout.width) <= SMALL and config.sizes[0] <= _MOST_INPUTS
        return is_small and first.settings.layers > 0 and config.activation == "relu"

    def __init__(self, members: Sequence[Member], layout: Layout) -> None:
        super().__init__(members, layout)
        self._parts = self.stack.parts[: 2 * self._depth]
        arrays = [part.detach().numpy() for part in self._parts]
        self._encoders = [
            _Encoder([array[row] for array in arrays], member.settings.input_dropout, member.settings.dropout)
            for row, member in enumerate(members)
        ]
        self._normalizer = (
            Normalizer(members) if self._mixing is not None and self.width <= MOST_UNITS else None
        )

    def encode(self, table: Tensor, rows: Tensor, noise: Noise | None = None) -> Tensor:
        count, inputs = rows.shape[1], table.contiguous().numpy()
        places = rows.expand(len(self._encoders), -1).numpy()
        h = np.empty((len(self._encoders), self.width, count), np.float32)
        uses = [("input_dropout", inputs.shape[1])] + [("dropout", self._layout.hidden)] * (self._depth - 1)
        draws = [self._draws(noise, use, count, width) for use, width in uses]
        for row, encoder in enumerate(self._encoders):
            own = [_NO_DRAWS if layer is None else layer[row] for layer in draws]
            transpose(encoder.forward(inputs, places[row], own, keep=torch.is_grad_enabled()), h[row])
        values = _Encoded.apply(h, self._encoders, *self._parts)
        return values.relu() if self._config.activate_output else values

    def normalize(self, h: Tensor, sample: Tensor | None = None) -> Tensor:
        return (self._normalizer or super().normalize)(h, sample)

    def _draws(self, noise: Noise | None, use: str, rows: int, width: int) -> Any:
        if noise is None or self._shares[use] is None:
            return None
        draws = noise.bytes(use, rows * width).numpy().reshape(-1, rows, width)
        # A second hidden layer's draws may overwrite the first's.
        return draws.copy() if self._depth > 2 else draws


class _Encoded(torch.autograd.Function):
    """Ties an h that the kernels have computed to the parameters."""

    @staticmethod
    def forward(ctx: Any, h: NDArray[np.float32], encoders: list["_Encoder"], *parts: Tensor) -> Tensor:
        ctx.encoders, ctx.shapes = encoders, [part.shape for part in parts]
        return torch.from_numpy(h)

    @staticmethod
    def backward(ctx: Any, errors: Tensor) -> tuple[Tensor | None, ...]:
        gradients = [np.empty(shape, np.float32) for shape in ctx.shapes]
        for row, (encoder, own) in enumerate(zip(ctx.encoders, errors.numpy(), strict=True)):
            encoder.backward(own, [part[row] for part in gradients])
        return None, None, *map(torch.from_numpy, gradients)


class _Pass(NamedTuple):
    """What a forward pass leaves for the backward one."""

    inputs: tuple[NDArray[np.int32], NDArray[np.int32], NDArray[np.float32]]
    """As `first_layer.gather` lists them."""
    outputs: list[Matrix]


class _Encoder:
    """One member's dense layers. `parts` are views of each layer's weights and biases in the stack."""

    def __init__(self, parts: list[Matrix], input_dropout: float, dropout: float) -> None:
        self._layers = list(zip(parts[::2], parts[1::2], strict=True))
        self._thresholds = [round(input_dropout * 256)] + [round(dropout * 256)] * (len(self._layers) - 1)
        self._scales = [1.0] * len(self._layers)
        # Each layer's transposed weights, then its biases, padded to what the kernels take.
        multiples = [first_layer.BLOCK] + [LANES] * (len(self._layers) - 1)
        self._shapes = [
            (weight.shape[1] + 1, -(-len(weight) // multiple) * multiple)
            for (weight, _), multiple in zip(self._layers, multiples, strict=True)
        ]
        self._weights, self._gradients = ([_zeros(*shape) for shape in self._shapes] for _ in range(2))
        self._kept: _Pass | None = None

    def forward(self, table: Matrix, rows: NDArray[np.int64], draws: list[Any], keep: bool) -> Matrix:
        if keep and (self._kept is None or len(self._kept.outputs[0]) != len(rows)):
            self._kept = _new_pass(len(rows), self._shapes)
        inputs, outputs = self._kept if keep and self._kept else _new_pass(len(rows), self._shapes)
        thresholds = [
            threshold * bool(own.size) for threshold, own in zip(self._thresholds, draws, strict=True)
        ]
        self._scales = [256 / (256 - threshold) for threshold in thresholds]
        for depth, ((weight, bias), padded) in enumerate(zip(self._layers, self._weights, strict=True)):
            transpose(weight, padded)
            transpose(bias, padded[-1:])
            slope = float(depth == len(self._layers) - 1)
            if not depth:
                first_layer.gather(table, rows, draws[0], thresholds[0], *inputs)
                first_layer.forward(padded, self._scales[0], slope, *inputs, outputs[0])
                continue
            below = outputs[depth - 1][:, : weight.shape[1]]
            if thresholds[depth]:
                first_layer.drop(outputs[depth - 1], draws[depth], thresholds[depth], self._scales[depth])
            biases = np.ndarray(outputs[depth].shape, np.float32, padded[-1], strides=(0, 4))
            product(below, padded, biases, outputs[depth], 1.0, slope, False)
        return outputs[-1][:, : len(weight)]

    def backward(self, errors: Matrix, parts: list[Matrix]) -> None:
        """Fills in the parts' gradients. Each layer's errors take the place of its outputs."""
        assert self._kept is not None
        inputs, outputs = self._kept
        transpose(errors, outputs[-1])
        for depth in reversed(range(len(self._layers))):
            weight, gradient, errors = self._layers[depth][0], self._gradients[depth], outputs[depth]
            if depth:
                below = outputs[depth - 1][:, : weight.shape[1]]
                product(below.T, errors, NOTHING, gradient, 1.0, 1.0, False)
                product(_ones(len(errors)), errors, NOTHING, gradient[-1:], 1.0, 1.0, False)
                product(errors[:, : len(weight)], weight, NOTHING, below, self._scales[depth], 0.0, True)
            else:
                gradient.fill(0)
                first_layer.differentiate(errors, self._scales[0], *inputs, gradient)
            transpose(gradient[:-1, : len(weight)], parts[2 * depth])
            transpose(gradient[-1:, : len(weight)], parts[2 * depth + 1])


def _new_pass(rows: int, shapes: Sequence[tuple[int, int]]) -> _Pass:
    # One entry more than there are inputs, since the kernel writes one ahead.
    entries = rows * (shapes[0][0] - 1) + 1
    inputs = np.zeros(rows + 1, np.int32), np.empty(entries, np.int32), np.empty(entries, np.float32)
    return _Pass(inputs, [_zeros(rows, units) for _, units in shapes])


def _zeros(*shape: int) -> Matrix:
    """torch's arrays begin on a cache line, and numpy's need not."""
    return torch.zeros(shape).numpy()


@cache
def _ones(count: int) -> Matrix:
    return np.ones((1, count), np.float32)

"""The adversaries of a stack, run by kernels. A member's pass stays in the cache, and skips its padding."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from fairfront_train.kernels.compiling import Matrices, Matrix
from fairfront_train.kernels.lanes import LANES
from fairfront_train.kernels.perceptron import (
    INPUTS,
    OUTPUTS,
    Layer,
    backward,
    cross_entropy,
    forward,
    unit_columns,
)
from fairfront_train.kernels.products import NOTHING, dots, product, workspace
from fairfront_train.models.layers import with_gradient
from fairfront_train.settings.stacking import Layout
from fairfront_train.training.adversaries import StackedAdversaries
from fairfront_train.training.compiled.stack import CompiledStack
from fairfront_train.training.losses import NORM_FLOOR, Losses
from fairfront_train.training.member import Member
from fairfront_train.training.noise import Noise
from fairfront_train.training.stacked import StackedNetwork

_SLOPE = 0.01
"""That of torch's LeakyReLU."""
_NO_GRADIENTS = np.empty(0, np.float32)


class CompiledAdversaries(StackedAdversaries):
    _STACK = CompiledStack

    def __init__(self, members: Sequence[Member], layout: Layout, network: StackedNetwork) -> None:
        super().__init__(members, layout, network)
        depth, self._members = len(self._layers), members
        leaky = 1 if self._config.activation == "first_only" else depth - 1
        self._slopes = np.array([_SLOPE] * leaky + [1] * (depth - leaky), np.float32)
        self._values, self._gradients = self.stack.values.numpy(), self.stack.gradients.numpy()
        self._first_layer = self._layers[0][0].detach().numpy()
        self._shares_of_loss = self._weights.tolist()
        self._first_inputs = [
            0 if self._config.logit_inputs else network.width - member.model.architecture.width
            for member in members
        ]
        self._places = [
            self._own_layers(first, member.settings.capacity)
            for first, member in zip(self._first_inputs, members, strict=True)
        ]
        self._rooms: dict[int, Matrices] = {}

    def logits(self, seen: Tensor) -> Tensor:
        groups = self._config.groups
        logits = np.empty((len(self.owners), groups, seen.shape[2]), np.float32)
        for _, layers, inputs, own in self._each_member(seen):
            for adversary, units in own:
                forward(self._values[adversary], layers, self._slopes, inputs, units)
                logits[adversary] = units[len(layers) - 1, :groups]
        return torch.from_numpy(logits)

    def learn(self, seen: Tensor, targets: Tensor, noise: Noise) -> tuple[Losses, Tensor]:
        losses, differences = np.empty(len(self.owners), np.float32), np.zeros(len(seen), np.float32)
        wanted = targets.neg().numpy()
        for row, layers, inputs, own in self._each_member(seen):
            for adversary, units in own:
                losses[adversary] = self._loss(adversary, layers, inputs, units, wanted[row])
            settings, added = self._members[row].settings, [NOTHING] * len(own)
            if len(own) > 1 and settings.lambda_diff:
                # All gradients are multiplied by the loss's share below.
                weight = settings.lambda_diff / self._shares_of_loss[own[0][0]]
                differences[row], added = _difference([units for _, units in own], settings.capacity, weight)
            for (adversary, units), more in zip(own, added, strict=True):
                values, gradients = self._values[adversary], self._gradients[adversary]
                backward(values, layers, self._slopes, inputs, units, more, gradients)
        found = {"adversary_loss": losses, "difference_loss": differences}
        gradients = self.stack.gradients.mul_(self._weights[:, None])
        return {name: torch.from_numpy(own) for name, own in found.items()}, gradients

    def opposed(self, seen: Tensor, targets: Tensor, noise: Noise) -> Tensor:
        losses, errors = [0.0] * len(seen), np.zeros(seen.shape, np.float32)
        wanted = targets.neg().numpy()
        for row, layers, inputs, own in self._each_member(seen):
            summed, units = errors[row, self._first_inputs[row] :], own[0][1]
            for number, (adversary, _) in enumerate(own, 1):
                values, share = self._values[adversary], self._shares_of_loss[adversary]
                losses[row] += share * self._loss(adversary, layers, inputs, units, wanted[row])
                backward(values, layers, self._slopes, inputs, units, NOTHING, _NO_GRADIENTS)
                weights = self._first_layer[adversary, -layers[0, OUTPUTS] :, -layers[0, INPUTS] :]
                # A member's adversaries have equal shares, so the sum is scaled once.
                scale = share if number == len(own) else 1.0
                product(weights.T, units[0], summed, summed, scale, scale, False)
        return with_gradient(seen, torch.tensor(losses), torch.from_numpy(errors))

    def _loss(self, adversary: int, layers: Any, inputs: Matrix, units: Matrices, wanted: Matrix) -> float:
        """Leaves the logits' errors in their place."""
        forward(self._values[adversary], layers, self._slopes, inputs, units)
        return cross_entropy(units[len(layers) - 1], wanted, units[len(layers)], True)

    def _each_member(self, seen: Tensor) -> Iterator[tuple[int, Any, Matrix, list[tuple[int, Matrices]]]]:
        """Its row, its layers, its inputs, and each of its adversaries with a workspace.

        That holds each layer's units, and two layers to spare.
        """
        rows, inputs = seen.shape[2], seen.detach().contiguous().numpy()
        assert rows % LANES == 0
        if rows not in self._rooms:
            units = max(weight.shape[1] for weight, _ in self._layers)
            most = max(member.settings.k for member in self._members)
            self._rooms[rows] = workspace(most, len(self._layers) + 2, units, rows)
        for row, (span, layers) in enumerate(zip(self.spans, self._places, strict=True)):
            own = list(zip(range(span.start, span.stop), self._rooms[rows], strict=False))
            yield row, layers, inputs[row, self._first_inputs[row] :], own

    def _own_layers(self, first_input: int, capacity: int) -> NDArray[np.int64]:
        """A member's units are the last of each padded layer."""
        layers, starts, skipped_inputs = [], self.stack.starts, first_input
        for depth, (weight, _) in enumerate(self._layers):
            _, outputs, inputs = weight.shape
            skipped = outputs - capacity if depth < len(self._layers) - 1 else 0
            first = starts[2 * depth] + skipped * inputs + skipped_inputs
            biases = starts[2 * depth + 1] + skipped
            layers.append(Layer(outputs - skipped, inputs - skipped_inputs, first, inputs, 1, biases))
            skipped_inputs = skipped
        return np.array(layers)


@np.errstate(all="ignore")
def _difference(rooms: list[Matrices], capacity: int, weight: float) -> tuple[float, list[Matrix]]:
    """One member's `normalized` difference loss, and its weighted gradient for each last hidden layer."""
    grams, rows = np.empty((len(rooms), capacity, capacity), np.float32), rooms[0].shape[2]
    for (*_, hidden, _, once, twice), gram in zip(rooms, grams, strict=True):
        unit_columns(hidden, NORM_FLOOR, once[:capacity], twice)
        dots(once, once, gram, True)
    others, scale = grams.sum(0) - grams, 4 * weight / rows**2
    for (*_, gradient, twice), other in zip(rooms, others, strict=True):
        product(other, twice, NOTHING, gradient, scale, scale, False)
    return float((grams * others).sum()) / rows**2, [units[-2] for units in rooms]

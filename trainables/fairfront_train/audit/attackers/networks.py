"""Small ReLU networks that train side by side, and their optimiser.

Gradients and updates are written out, since autograd's overhead would be most of the cost at these sizes.
benchmarks/mathematics.py times them beside torch's own.
"""

from collections.abc import Sequence
from itertools import pairwise
from math import prod
from typing import Self

import numpy as np
import torch
from torch import Tensor

from fairfront_train.metrics import Floats

DECAY = 0.1

Parts = list[Floats]
"""Some fits' parameters on the host: each layer's weights, then each layer's biases."""


def drawn(widths: Sequence[int], fits: int, rng: np.random.Generator) -> Parts:
    """Drawn as `torch.nn.Linear` draws them."""
    weights, biases = [], []
    for before, after in pairwise(widths):
        layer = (rng.uniform(-1, 1, (fits, after * (before + 1))) / before**0.5).astype(np.float32)
        weights.append(layer[:, :-after].reshape(fits, after, before))
        biases.append(layer[:, -after:, None])
    return [*(w.mT for w in weights[:-1]), weights[-1], *(b.mT for b in biases[:-1]), biases[-1]]


def learning_rate(step: int, steps: int, orthogonal: bool) -> float:
    return (0.025 if orthogonal else 0.01) * min(1, 2.1 - 2 * step / steps)


class Networks:
    """One network for each fit, with all their parameters in one vector: the weights, then the biases.

    Inputs and hidden layers are fits × rows × units, the layout whose gradient is the fastest product.
    Logits are fits × groups × rows, for a fast softmax.
    """

    def __init__(self, values: Tensor, shapes: Sequence[Sequence[int]]) -> None:
        self.values, self._shapes = values, shapes
        parts = values.split([*map(prod, shapes)])
        self.parts = [part.view(shape) for part, shape in zip(parts, shapes, strict=False)]
        self.weights, self.biases = self.parts[: len(shapes) // 2], self.parts[len(shapes) // 2 :]

    @classmethod
    def of(cls, parts: Parts, device: str) -> Self:
        values = np.concatenate([part.ravel() for part in parts])
        return cls(torch.tensor(values, device=device), [part.shape for part in parts])

    def on_host(self) -> Parts:
        parts = np.split(self.values.cpu().numpy(), np.cumsum([prod(shape) for shape in self._shapes]))
        return [part.reshape(shape) for part, shape in zip(parts, self._shapes, strict=False)]

    def copy(self) -> "Networks":
        return Networks(self.values.clone(), self._shapes)

    def zeros(self) -> "Networks":
        return Networks(torch.zeros_like(self.values), self._shapes)

    def only(self, fits: Tensor) -> "Networks":
        parts = [part[fits] for part in self.parts]
        values = torch.cat([part.flatten() for part in parts])
        return Networks(values, [part.shape for part in parts])

    def hidden_weights(self) -> tuple[Tensor, Tensor]:
        """Views of the first hidden layer's weights, and of all the later ones' as one tensor."""
        first, *later, _ = self.weights
        joined = self.values[first.numel() :][: len(later) * later[0].numel()]
        return first, joined.view(-1, *later[0].shape[1:])

    def take(self, other: "Networks", fits: Tensor) -> None:
        """Copy the other's parameters for the fits that are true."""
        fits = fits[:, None, None]
        for own, others in zip(self.parts, other.parts, strict=True):
            torch.where(fits, others, own, out=own)

    def logits(self, x: Tensor) -> Tensor:
        for weight, bias in zip(self.weights[:-1], self.biases, strict=False):
            x = torch.bmm(x, weight).add_(bias).relu_()
        return torch.bmm(self.weights[-1], x.mT).add_(self.biases[-1])


def brier_scores(logits: Tensor, targets: Tensor) -> Floats:
    """Fits × rows. These follow accuracy; cross-entropy turns up while that still rises."""
    return logits.softmax(1).sub_(targets).square_().sum(1).cpu().numpy()


class Backpropagation:
    """The gradient of a batch's summed cross-entropy. Its buffers and views are made once, for all steps."""

    def __init__(self, networks: Networks, gradients: Networks, batch: int) -> None:
        self._networks, self._gradients = networks, gradients
        *hidden, last = networks.weights
        self._layers = [last.new_empty(len(last), batch, weight.shape[2]) for weight in hidden]
        self._logits = last.new_empty(len(last), last.shape[1], batch)
        spare = last.new_empty(max(layer.numel() for layer in self._layers))
        self._spares = [spare[: layer.numel()].view(layer.shape) for layer in self._layers]
        self._layers_t, self._weights_t = ([part.mT for part in parts] for parts in (self._layers, hidden))

    def __call__(self, x: Tensor, targets: Tensor) -> None:
        weights, biases, gradients = self._networks.weights, self._networks.biases, self._gradients
        top = x
        for weight, bias, layer in zip(weights, biases, self._layers, strict=False):
            top = torch.bmm(top, weight, out=layer).add_(bias).relu_()
        logits = torch.bmm(weights[-1], self._layers_t[-1], out=self._logits).add_(biases[-1])
        error = logits.softmax(1).sub_(targets)
        torch.bmm(error, top, out=gradients.weights[-1])
        torch.sum(error, 2, keepdim=True, out=gradients.biases[-1])
        error, back = error.mT, weights[-1]
        for depth in reversed(range(len(self._layers))):
            # A layer's error takes the place of its output, which keeps the step within the cache.
            error = self._layers[depth].sign_().mul_(torch.bmm(error, back, out=self._spares[depth]))
            torch.bmm(self._layers_t[depth - 1] if depth else x.mT, error, out=gradients.weights[depth])
            torch.sum(error, 1, keepdim=True, out=gradients.biases[depth])
            back = self._weights_t[depth]


class Optimizer:
    """AdamW. With `orthogonal`, hidden layers step along their orthogonalised momentum instead (Muon).

    That finds a finely folded attribute in a fraction of Adam's steps. It needs hidden layers of one width.
    """

    def __init__(
        self,
        networks: Networks,
        orthogonal: bool,
        moments: Sequence[Networks] = (),
        inputs: Sequence[int] = (),
    ) -> None:
        """`inputs` holds each fit's number of inputs, if they are padded."""
        self._values, self.gradients = networks.values, networks.zeros()
        self.moments = moments or [networks.zeros(), networks.zeros()]
        self._matrices = []
        if orthogonal:
            first, later = networks.hidden_weights()
            # Updates are scaled like Adam's.
            sizes = np.maximum(inputs or first.shape[1], first.shape[2]), later.shape[2]
            scales = [first.new_tensor(0.2 * np.sqrt(size)).view(-1, 1, 1) for size in sizes]
            self._matrices = list(zip((first, later), self.gradients.hidden_weights(), scales, strict=True))
        rest = slice(sum(weights.numel() for weights, *_ in self._matrices), None)
        self._by_adam = [vector.values[rest] for vector in (networks, self.gradients, *self.moments)]

    def step(self, step: int, steps: int) -> None:
        rate = learning_rate(step, steps, bool(self._matrices))
        # The offset keeps dead units' moments clear of denormal numbers, which are many times slower.
        self.moments[0].values.lerp_(self.gradients.values.add_(1e-12), 0.1)
        self._values.mul_(1 - rate * DECAY)
        values, gradient, momentum, variance = self._by_adam
        variance.lerp_(gradient * gradient, max(0.01, 1 / step))
        values.addcdiv_(momentum, variance.sqrt().add_(1e-6), value=-rate)
        if self._matrices:
            self.gradients.values.lerp_(self.moments[0].values, 0.9)
        for weights, direction, scale in self._matrices:
            weights.sub_(_orthogonalised(direction).mul_(scale), alpha=rate)


def _orthogonalised(matrices: Tensor) -> Tensor:
    """Singular values pushed towards 1 by Newton–Schulz steps."""
    if matrices.shape[1] < matrices.shape[2]:
        return _orthogonalised(matrices.mT.contiguous()).mT
    matrices = matrices / torch.linalg.vector_norm(matrices, dim=(1, 2), keepdim=True).add_(1e-6)
    for _ in range(4):
        gram = torch.bmm(matrices.mT, matrices)
        polynomial = torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
        matrices = torch.baddbmm(matrices, matrices, polynomial, beta=3.4445)
    return matrices

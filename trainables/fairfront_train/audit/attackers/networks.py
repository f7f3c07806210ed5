"""A stack of small ReLU networks, and their optimiser.

Gradients and updates are written out, since autograd's overhead would be most of the cost at these sizes.
benchmarks/mathematics.py times them beside torch's own.
"""

from itertools import pairwise
from math import prod
from typing import Self

import numpy as np
import torch
from torch import Tensor

_DECAY = 0.1


class Networks:
    """One network for each fit, with all their parameters in one vector: the weights, then the biases.

    Inputs and hidden layers are fits × rows × units, the layout whose gradient is the fastest product.
    Logits are fits × groups × rows, for a fast softmax.
    """

    def __init__(self, values: Tensor, widths: list[int]) -> None:
        self.values, self.widths = values, widths
        *hidden, (last, groups) = pairwise(widths)
        shapes = [*hidden, (groups, last), *((1, after) for _, after in hidden), (groups, 1)]
        self.fits = len(values) // sum(map(prod, shapes))
        parts = values.split([self.fits * prod(shape) for shape in shapes])
        self.parts = [part.view(self.fits, *shape) for part, shape in zip(parts, shapes, strict=True)]
        self.weights, self.biases = self.parts[: len(widths) - 1], self.parts[len(widths) - 1 :]
        self._transposed = [weight.mT for weight in self.weights]

    @classmethod
    def drawn(cls, widths: list[int], fits: int, rng: np.random.Generator, device: str) -> Self:
        """Drawn as `torch.nn.Linear` draws them."""
        weights, biases = [], []
        for before, after in pairwise(widths):
            layer = rng.uniform(-1, 1, (fits, after * (before + 1))) / before**0.5
            weights.append(layer[:, :-after].reshape(fits, after, before))
            biases.append(layer[:, -after:])
        parts = [*(weight.swapaxes(1, 2) for weight in weights[:-1]), weights[-1], *biases]
        values = np.concatenate([part.ravel() for part in parts], dtype=np.float32)
        return cls(torch.from_numpy(values).to(device), widths)

    def copy(self) -> "Networks":
        return Networks(self.values.clone(), self.widths)

    def zeros(self) -> "Networks":
        return Networks(torch.zeros_like(self.values), self.widths)

    def only(self, fit: int) -> "Networks":
        return Networks(torch.cat([part[fit].flatten() for part in self.parts]), self.widths)

    def hidden_weights(self) -> tuple[Tensor, Tensor]:
        """Views of the first hidden layer's weights, and of all the later ones' as one stack."""
        first, *later, _ = self.weights
        stack = self.values[first.numel() :][: len(later) * later[0].numel()]
        return first, stack.view(-1, *later[0].shape[1:])

    def take(self, other: "Networks", fits: Tensor) -> None:
        """Copy the other's parameters for the fits that are true."""
        for own, others in zip(self.parts, other.parts, strict=True):
            own.copy_(torch.where(fits[:, None, None], others, own))

    def forward(self, x: Tensor) -> list[Tensor]:
        """The input, each hidden layer and the logits."""
        outputs = [x]
        for weight, bias in zip(self.weights[:-1], self.biases, strict=False):
            outputs.append(torch.bmm(outputs[-1], weight).add_(bias).relu_())
        outputs.append(torch.bmm(self.weights[-1], outputs[-1].mT).add_(self.biases[-1]))
        return outputs

    def backward(self, outputs: list[Tensor], targets: Tensor, gradients: "Networks") -> None:
        """Write the gradient of the summed cross-entropy. Uses up the hidden layers in `outputs`."""
        error = outputs[-1].softmax(1).sub_(targets)
        torch.bmm(error, outputs[-2], out=gradients.weights[-1])
        torch.sum(error, 2, keepdim=True, out=gradients.biases[-1])
        error = torch.bmm(error.mT, self.weights[-1])
        for depth in reversed(range(len(self.weights) - 1)):
            error.mul_(outputs[depth + 1].sign_())
            torch.bmm(outputs[depth].mT, error, out=gradients.weights[depth])
            torch.sum(error, 1, keepdim=True, out=gradients.biases[depth])
            if depth:
                error = torch.bmm(error, self._transposed[depth])


class StackOptimizer:
    """AdamW. With `orthogonal`, hidden layers step along their orthogonalised momentum instead (Muon).

    That finds a finely folded attribute in a fraction of Adam's steps. It needs hidden layers of one width.
    """

    def __init__(self, networks: Networks, orthogonal: bool) -> None:
        self._values, self.gradients = networks.values, networks.zeros()
        self._momentum = torch.zeros_like(self._values)
        self._rate = 0.025 if orthogonal else 0.01
        self._matrices = []
        if orthogonal:
            self._matrices = list(
                zip(networks.hidden_weights(), self.gradients.hidden_weights(), strict=True)
            )
        rest = slice(sum(weights.numel() for weights, _ in self._matrices), None)
        self._by_adam = [vector[rest] for vector in (self._values, self.gradients.values, self._momentum)]
        self._variance = torch.zeros_like(self._values[rest])

    def step(self, step: int, steps: int) -> None:
        rate = self._rate * min(1, 2.1 - 2 * step / steps)
        # The offset keeps dead units' moments clear of denormal numbers, which are many times slower.
        self._momentum.lerp_(self.gradients.values.add_(1e-12), 0.1)
        self._values.mul_(1 - rate * _DECAY)
        values, gradient, momentum = self._by_adam
        self._variance.lerp_(gradient * gradient, max(0.01, 1 / step))
        values.addcdiv_(momentum, self._variance.sqrt().add_(1e-6), value=-rate)
        if self._matrices:
            self.gradients.values.lerp_(self._momentum, 0.9)
        for weights, direction in self._matrices:
            # Scaled like an update of Adam's.
            weights.sub_(_orthogonalised(direction), alpha=rate * 0.2 * max(weights.shape[1:]) ** 0.5)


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

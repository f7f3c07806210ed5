"""The MLP attackers. All folds train as one stack of matrix products.

Gradients and updates are written out, since autograd's overhead would be most of the cost at these sizes.
"""

from itertools import pairwise
from math import prod

import numpy as np
import torch
from torch import Tensor

from fairfront_train.audit.sampling import deal_folds
from fairfront_train.audit.task import Codes, Floats, Predictor, Task

_CHECKS = 12
_HELD_OUT_PARTS = 10
_MOST_HELD_OUT = 2500
_LEAST_STEPS = 150
_MOST_EPOCHS = 40
_DECAY = 0.1
_PROGRESS = 0.015
"""Training goes on while checks add this share to what the network has gained over guessing."""
_NOISE = 0.001


class _Networks:
    """One ReLU network for each fit, with all their parameters in one fits × parameters tensor."""

    def __init__(self, values: Tensor, widths: list[int]) -> None:
        self.values = values
        shapes = _shapes(widths)
        parts = values.split([prod(shape) for shape in shapes], dim=1)
        views = [part.unflatten(1, shape) for part, shape in zip(parts, shapes, strict=True)]
        self.weights, self.biases = views[::2], views[1::2]

    def forward(self, x: Tensor) -> list[Tensor]:
        """The input, each hidden layer and the logits. Rows are the last axis, for a fast softmax."""
        outputs = [x]
        for weight, bias in zip(self.weights, self.biases, strict=True):
            outputs.append(torch.bmm(weight, outputs[-1]).add_(bias))
            if len(outputs) <= len(self.weights):
                outputs[-1].relu_()
        return outputs

    def backward(self, outputs: list[Tensor], targets: Tensor, gradients: "_Networks") -> None:
        """Write the gradient of the summed cross-entropy. Uses up the hidden layers in `outputs`."""
        error = outputs[-1].softmax(1).sub_(targets)
        for depth in reversed(range(len(self.weights))):
            gradients.weights[depth].copy_(torch.bmm(error, outputs[depth].mT))
            gradients.biases[depth].copy_(error.sum(2, keepdim=True))
            if depth:
                error = torch.bmm(self.weights[depth].mT, error).mul_(outputs[depth].sign_())


def _shapes(widths: list[int]) -> list[tuple[int, int]]:
    return [shape for before, after in pairwise(widths) for shape in ((after, before), (after, 1))]


class _Optimizer:
    """AdamW. With `orthogonal`, hidden layers step along their orthogonalised momentum instead (Muon).

    That finds a finely folded attribute in a fraction of Adam's steps.
    """

    def __init__(self, networks: _Networks, widths: list[int], orthogonal: bool) -> None:
        self._values, self._orthogonal = networks.values, orthogonal
        self.gradients, self._momentum, self._update = (
            _Networks(torch.zeros_like(self._values), widths) for _ in range(3)
        )
        self._variance = torch.zeros_like(self._values)

    def step(self, step: int, steps: int) -> None:
        # The offset keeps dead units' moments clear of denormal numbers, which are many times slower.
        gradient = self.gradients.values.add_(1e-12)
        momentum = self._momentum.values.lerp_(gradient, 0.1)
        self._variance.lerp_(gradient.square(), max(0.01, 1 / step))
        torch.div(momentum, self._variance.sqrt().add_(1e-6), out=self._update.values)
        if self._orthogonal:
            gradient.lerp_(momentum, 0.9)
            first, *middle, _ = self.gradients.weights
            directions = [_orthogonalised(first), *_orthogonalised(torch.cat(middle)).chunk(len(middle))]
            for update, direction in zip(self._update.weights[:-1], directions, strict=True):
                update.copy_(direction)
        rate = (0.025 if self._orthogonal else 0.01) * min(1, 2.1 - 2 * step / steps)
        self._values.mul_(1 - rate * _DECAY).sub_(self._update.values, alpha=rate)


def _orthogonalised(matrices: Tensor) -> Tensor:
    """Singular values pushed towards one size by Newton–Schulz steps, and scaled like an update of Adam's."""
    if matrices.shape[1] > matrices.shape[2]:
        return _orthogonalised(matrices.mT).mT
    matrices = matrices / matrices.norm(dim=(1, 2), keepdim=True).add_(1e-6)
    for _ in range(4):
        gram = torch.bmm(matrices, matrices.mT)
        polynomial = torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
        matrices = torch.baddbmm(matrices, polynomial, matrices, beta=3.4445)
    return matrices.mul_(0.2 * matrices.shape[2] ** 0.5)


@torch.inference_mode()
def mlp(task: Task, *, hidden: tuple[int, ...], steps: int, batch: int, orthogonal: bool) -> Predictor:
    """Keeps the running average of the weights at the point where it did best on held-out persons."""
    fits, widths = len(task.weights), [task.x.shape[1], *hidden, task.group_count]
    steps = min(steps, max(_LEAST_STEPS, _MOST_EPOCHS * len(task.x) // batch))

    def tensor(values: np.ndarray) -> Tensor:
        return torch.from_numpy(values).to(task.device)

    parts = max(_HELD_OUT_PARTS, len(task.x) // _MOST_HELD_OUT)
    held = deal_folds(task.groups, task.persons, parts, task.rng) == 1
    x, targets = tensor(task.x), tensor(task.targets().T.copy())
    held_x, held_targets = x[tensor(held)].T.expand(fits, -1, -1), targets[tensor(held)].T
    held_weights = tensor(task.weights[:, held].astype(np.float32))
    draws = [_draw(w * ~held if w[~held].any() else w, steps * batch, task.rng) for w in task.weights]
    batches = tensor(np.hstack([draw.reshape(steps, batch) for draw in draws]))

    values = tensor(_initial(widths, fits, task.rng))
    networks, averaged, best = _Networks(values, widths), _Networks(values.clone(), widths), values.clone()
    optimizer = _Optimizer(networks, widths, orthogonal)
    least, improved = torch.full((fits,), torch.inf, device=task.device), 0
    guessing = held_weights.sum(1) * (1 - 1 / task.group_count)
    checks = set(np.geomspace(8, steps, _CHECKS).round())
    for step, rows in enumerate(batches, 1):
        outputs = networks.forward(x.index_select(0, rows).view(fits, batch, -1).mT)
        networks.backward(
            outputs, targets.index_select(0, rows).view(fits, batch, -1).mT, optimizer.gradients
        )
        optimizer.step(step, steps)
        averaged.values.lerp_(values, min(1, 10 / step))
        if step in checks:
            # The Brier score follows accuracy; cross-entropy turns up while accuracy still rises.
            misses = averaged.forward(held_x)[-1].softmax(1) - held_targets
            loss = (misses.square().sum(1) * held_weights).sum(1)
            if (least - loss > _PROGRESS * (guessing - loss).clamp(0) + _NOISE * guessing).any():
                improved = step
            best = torch.where((loss <= least)[:, None], averaged.values, best)
            least = torch.minimum(loss, least)
            if step >= max(_LEAST_STEPS, steps / 3, 2 * improved):
                break

    @torch.inference_mode()
    def predict(fit: int, new: Floats) -> Floats:
        return _Networks(best[fit : fit + 1], widths).forward(tensor(new).T[None])[-1].mT.cpu().numpy()

    return predict


def _initial(widths: list[int], fits: int, rng: np.random.Generator) -> Floats:
    layers = [
        rng.uniform(-1, 1, (fits, after * (before + 1))) / before**0.5 for before, after in pairwise(widths)
    ]
    return np.hstack(layers).astype(np.float32)


def _draw(weights: Floats, count: int, rng: np.random.Generator) -> Codes:
    """Rows in random order, each as often as its weight says."""
    total = np.cumsum(weights)
    ends = np.rint(total / total[-1] * count).astype(np.int64)
    return rng.permutation(np.repeat(np.arange(len(weights)), np.diff(ends, prepend=0)))

"""The MLP attacker. All folds train as one stack of matrix products.

The gradients and Adam are written out, since autograd's overhead would be most of the cost at these sizes.
"""

from itertools import pairwise
from math import prod

import numpy as np
import torch
from torch import Tensor

from fairfront_train.audit.sampling import deal_folds
from fairfront_train.audit.task import Codes, Floats, Predictor, Task

_BATCH = 256
_CHECKS = 10
_HELD_OUT_PARTS = 8
_MOST_HELD_OUT = 2500
_LEAST_STEPS = 150


class Networks:
    """One ReLU network for each fit, with all their parameters in one fits × parameters tensor."""

    def __init__(self, values: Tensor, widths: list[int]) -> None:
        self.values = values
        shapes = _shapes(widths)
        parts = values.split([prod(shape) for shape in shapes], dim=1)
        views = [part.unflatten(1, shape) for part, shape in zip(parts, shapes, strict=True)]
        self.layers = list(zip(views[::2], views[1::2], strict=True))

    def forward(self, x: Tensor) -> list[Tensor]:
        """The input, each hidden layer and the logits. Rows are the last axis, for a fast softmax."""
        outputs = [x]
        for weight, bias in self.layers:
            outputs.append(torch.bmm(weight, outputs[-1]).add_(bias))
            if len(outputs) <= len(self.layers):
                outputs[-1].relu_()
        return outputs

    def backward(self, outputs: list[Tensor], targets: Tensor, gradients: "Networks") -> None:
        """Write the gradient of the summed cross-entropy."""
        error = outputs[-1].softmax(1).sub_(targets)
        for depth in reversed(range(len(self.layers))):
            weight, bias = gradients.layers[depth]
            weight.copy_(torch.bmm(error, outputs[depth].mT))
            bias.copy_(error.sum(2, keepdim=True))
            if depth:
                error = torch.bmm(self.layers[depth][0].mT, error).mul_(outputs[depth].sign())


def _shapes(widths: list[int]) -> list[tuple[int, int]]:
    return [shape for before, after in pairwise(widths) for shape in ((after, before), (after, 1))]


def mlp(
    task: Task, *, hidden: tuple[int, ...], steps: int, epochs: int, rate: float = 0.01, decay: float = 0.1
) -> Predictor:
    """Trains for `steps` or `epochs`, whichever ends first, and keeps what did best on held-out persons."""
    fits, widths = len(task.weights), [task.x.shape[1], *hidden, task.group_count]
    steps = min(steps, max(_LEAST_STEPS, epochs * len(task.x) // _BATCH))

    def tensor(values: np.ndarray) -> Tensor:
        return torch.from_numpy(values).to(task.device)

    held = (
        deal_folds(task.groups, task.persons, max(_HELD_OUT_PARTS, len(task.x) // _MOST_HELD_OUT), task.rng)
        == 1
    )
    x, targets = tensor(task.x), tensor(task.targets().T.copy())
    held_x, held_targets = x[tensor(held)].T.expand(fits, -1, -1), targets[tensor(held)].T
    held_weights = tensor(task.weights[:, held].astype(np.float32))
    draws = [_draw(w * ~held if w[~held].any() else w, steps, task.rng) for w in task.weights]
    batches = tensor(np.concatenate(draws, axis=1))

    start = [
        task.rng.uniform(-1, 1, (fits, prod(shape))) / np.sqrt(widths[i // 2])
        for i, shape in enumerate(_shapes(widths))
    ]
    values = tensor(np.hstack(start).astype(np.float32))
    networks, gradients, averaged = (Networks(v, widths) for v in (values, values.clone(), values.clone()))
    momentum, variance, best = torch.zeros_like(values), torch.zeros_like(values), values.clone()
    least = torch.full((fits,), torch.inf, device=task.device)
    checks = set(np.geomspace(20, steps, _CHECKS).round())
    for step, batch in enumerate(batches, 1):
        outputs = networks.forward(x.index_select(0, batch).view(fits, _BATCH, -1).mT)
        networks.backward(outputs, targets.index_select(0, batch).view(fits, _BATCH, -1).mT, gradients)
        # The offset keeps dead units' moments clear of denormal numbers, which are many times slower.
        gradient = gradients.values.add_(1e-12)
        momentum.lerp_(gradient, 0.1)
        variance.lerp_(gradient.square_(), max(0.01, 1 / step))
        pace = rate * min(1, 2.1 - 2 * step / steps)
        values.mul_(1 - pace * decay).addcdiv_(momentum, variance.sqrt().add_(1e-6), value=-pace)
        averaged.values.lerp_(values, min(1, 10 / step))
        if step in checks:
            # The Brier score follows accuracy; cross-entropy turns up while accuracy still rises.
            misses = averaged.forward(held_x)[-1].softmax(1) - held_targets
            loss = (misses.square().sum(1) * held_weights).sum(1)
            best = torch.where((loss <= least)[:, None], averaged.values, best)
            least = torch.minimum(loss, least)

    def predict(fit: int, new: Floats) -> Floats:
        return Networks(best[fit : fit + 1], widths).forward(tensor(new).T[None])[-1].mT.cpu().numpy()

    return predict


def _draw(weights: Floats, steps: int, rng: np.random.Generator) -> Codes:
    """Steps × batch rows, each row as often as its weight says."""
    total = np.cumsum(weights)
    ends = np.rint(total / total[-1] * steps * _BATCH).astype(np.int64)
    return rng.permutation(np.repeat(np.arange(len(weights)), np.diff(ends, prepend=0))).reshape(steps, -1)

"""The MLP attackers. All folds train as one stack of networks."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from fairfront_train.audit.attackers.networks import Networks, StackOptimizer
from fairfront_train.audit.problem import AttackProblem, Codes, Floats, Predictor
from fairfront_train.audit.sampling import stratified_group_folds

_CHECKS = 12
_HELD_OUT_PARTS = 10
_MOST_HELD_OUT = 2500
_LEAST_STEPS = 150
_MOST_EPOCHS = 40
_PROGRESS = 0.015
"""Training goes on while checks add this share to what the network has gained over guessing."""
_NOISE = 0.001
_GATHERED_VALUES = 2**16


@torch.inference_mode()
def mlp(
    task: AttackProblem, *, hidden: tuple[int, ...], steps: int, batch: int, orthogonal: bool
) -> Predictor:
    """Keeps the running average of the weights at the point where it did best on held-out persons."""
    fits, widths = len(task.weights), [task.x.shape[1], *hidden, task.group_count]
    steps = min(steps, max(_LEAST_STEPS, _MOST_EPOCHS * len(task.x) // batch))

    def tensor(values: np.ndarray) -> Tensor:
        return torch.from_numpy(values).to(task.device)

    parts = max(_HELD_OUT_PARTS, len(task.x) // _MOST_HELD_OUT)
    held = stratified_group_folds(task.groups, task.persons, parts, task.rng) == 1
    x, targets = tensor(task.x), tensor(task.targets().T.copy())
    held_x, held_targets = x[tensor(held)].expand(fits, -1, -1), targets[tensor(held)].T.contiguous()
    held_weights = tensor(task.weights[:, held].astype(np.float32))
    draws = [_draw(w * ~held if w[~held].any() else w, steps * batch, task.rng) for w in task.weights]
    rows = tensor(np.stack([draw.reshape(steps, batch) for draw in draws], axis=1))

    networks = Networks.drawn(widths, fits, task.rng, task.device)
    averaged, best, optimizer = networks.copy(), networks.copy(), StackOptimizer(networks, orthogonal)
    least, improved = torch.full((fits,), torch.inf, device=task.device), 0
    guessing = held_weights.sum(1) * (1 - 1 / task.group_count)
    checks = set(np.geomspace(8, steps, _CHECKS).round().tolist())
    for step, (inputs, answers) in enumerate(_batches(x, targets, rows), 1):
        networks.backward(networks.forward(inputs), answers, optimizer.gradients)
        optimizer.step(step, steps)
        averaged.values.lerp_(networks.values, min(1, 10 / step))
        if step in checks:
            # The Brier score follows accuracy; cross-entropy turns up while accuracy still rises.
            misses = averaged.forward(held_x)[-1].softmax(1) - held_targets
            loss = (misses.square().sum(1) * held_weights).sum(1)
            if (least - loss > _PROGRESS * (guessing - loss).clamp(0) + _NOISE * guessing).any():
                improved = step
            best.take(averaged, loss <= least)
            least = torch.minimum(loss, least)
            if step >= max(_LEAST_STEPS, steps / 3, 2 * improved):
                break

    @torch.inference_mode()
    def predict(fit: int, new: Floats) -> Floats:
        return best.only(fit).forward(tensor(new)[None])[-1].mT.cpu().numpy()

    return predict


def _batches(x: Tensor, targets: Tensor, rows: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    """Each step's inputs and targets, from steps × fits × batch of rows. Narrow ones are gathered ahead."""
    ahead = max(1, _GATHERED_VALUES // (rows[0].numel() * max(x.shape[1], targets.shape[1])))
    for chunk in rows.split(ahead):
        inputs, answers = (
            part.index_select(0, chunk.flatten()).view(*chunk.shape, -1) for part in (x, targets)
        )
        yield from zip(inputs, answers.mT.contiguous(), strict=True)


def _draw(weights: Floats, count: int, rng: np.random.Generator) -> Codes:
    """Rows in random order, each as often as its weight says."""
    total = np.cumsum(weights)
    ends = np.rint(total / total[-1] * count).astype(np.int64)
    return rng.permutation(np.repeat(np.arange(len(weights)), np.diff(ends, prepend=0)))

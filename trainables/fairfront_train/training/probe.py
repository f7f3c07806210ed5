"""Elazar and Goldberg's attacker: a network of their adversary's form, fitted on a frozen, raw h."""

import copy
import math
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from fairfront_train.nn.adversaries import Adversaries, AdversaryConfig
from fairfront_train.nn.losses import cross_entropy
from fairfront_train.nn.modes import mode, seeded, training
from fairfront_train.nn.tensors import shared_tensor
from fairfront_train.training.batches import adversary_weights
from fairfront_train.training.optimizers import Optimizer

_DROPOUT = 0.2
_BATCH_ROWS = 256
_LEAST_EPOCH_STEPS = 20
_LR = 3e-3
_PATIENCE = 10
_CHUNK_ROWS = 4096


@dataclass(frozen=True)
class Probe:
    network: Adversaries
    held_accuracy: float
    """The balanced accuracy on the rows that chose the epoch, which makes it a little optimistic."""

    def predict(self, h: NDArray[np.float32]) -> NDArray[np.int64]:
        device = self.network.owners.device
        return _guess(self.network, shared_tensor(np.asarray(h, np.float32), device)).cpu().numpy()


def fit_probe(
    h: NDArray[np.float32],
    groups: NDArray[np.int64],
    held_h: NDArray[np.float32],
    held_groups: NDArray[np.int64],
    *,
    group_count: int,
    seed: int,
    device: str,
    hidden: int = 300,
    epochs: int = 100,
) -> Probe:
    """Fit the attacker, and keep its epoch of best balanced accuracy on the held rows."""
    place = torch.device(device)
    x, targets, weights = _on_device(h, groups, place)
    held_x, held_targets, held_weights = _on_device(held_h, held_groups, place)
    config = AdversaryConfig(
        k=1, hidden=[hidden], activation="tanh", groups=group_count, label_inputs=0, dropout=_DROPOUT
    )
    with seeded(seed, place):
        network = Adversaries(x.shape[1], config).to(place)
        # The batches' order continues the random numbers that drew the weights.
        order = torch.Generator().set_state(torch.get_rng_state())
    optimizer = Optimizer(network.parameters())
    batches = math.ceil(len(x) / _BATCH_ROWS)

    best, best_epoch = Probe(network, -1.0), 0
    for epoch in range(epochs):
        with training(network, [seed + epoch]):
            for _ in range(math.ceil(_LEAST_EPOCH_STEPS / batches)):
                for rows in torch.randperm(len(x), generator=order).to(place).tensor_split(batches):
                    logits, _ = network(x[rows].T[None], None)
                    loss = cross_entropy(logits, targets[None, rows], weights[None, rows])[0]
                    optimizer.update(list(torch.autograd.grad(loss, optimizer.parameters)), _LR)
        accuracy = ((_guess(network, held_x) == held_targets) * held_weights).mean().item()
        if accuracy > best.held_accuracy:
            best, best_epoch = Probe(copy.deepcopy(network), accuracy), epoch
        elif epoch - best_epoch >= _PATIENCE:
            break
    return best


def _on_device(
    h: NDArray[np.float32], groups: NDArray[np.int64], device: torch.device
) -> tuple[Tensor, Tensor, Tensor]:
    weights = adversary_weights(groups, np.ones(len(groups))).astype(np.float32)
    x = shared_tensor(np.asarray(h, np.float32), device)
    return x, shared_tensor(groups.clip(0), device), shared_tensor(weights, device)


@torch.no_grad()
def _guess(network: Adversaries, h: Tensor) -> Tensor:
    with mode(network, training=False):
        return torch.cat([network(chunk.T[None], None)[0][0].argmax(0) for chunk in h.split(_CHUNK_ROWS)])

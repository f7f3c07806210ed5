"""Han et al.'s schedule: after each epoch of the encoder, the adversaries learn until dev stops improving."""

import copy
import math

import torch
from torch import Tensor

from fairfront_train.models.adversaries import Adversaries
from fairfront_train.models.modes import mode
from fairfront_train.settings import TrainSettings
from fairfront_train.training.batches import Batch, BatchSampler
from fairfront_train.training.losses import weighted_cross_entropy
from fairfront_train.training.step import Losses, Stepper, mean_losses

_CHUNK_ROWS = 2048


def train_nested(
    adversaries: Adversaries,
    stepper: Stepper,
    settings: TrainSettings,
    train: Batch,
    dev: Batch,
    *,
    lr: float,
    order: torch.Generator,
) -> Losses:
    """Train the adversaries on rows whose features are h, and return the losses of the epoch that is kept."""
    epochs, least, best = BatchSampler(train, settings), math.inf, None
    best_epoch, losses = 0, {}
    for epoch in range(settings.adversary_epochs):
        found = mean_losses([stepper.train_adversaries(batch, lr) for batch in epochs.batches(order)])
        dev_loss = _loss(adversaries, dev).item()
        if best is None or dev_loss < least:
            least, best_epoch, losses = dev_loss, epoch, found
            best = copy.deepcopy(adversaries.state_dict())
        elif epoch - best_epoch >= settings.adversary_patience:
            break
    assert best is not None
    adversaries.load_state_dict(best)
    return losses


@torch.no_grad()
def _loss(adversaries: Adversaries, rows: Batch) -> Tensor:
    chunks = zip(rows.features.split(_CHUNK_ROWS), rows.labels.split(_CHUNK_ROWS), strict=True)
    with mode(adversaries, training=False):
        logits = torch.cat([adversaries(*chunk)[0] for chunk in chunks], 2)
    return weighted_cross_entropy(logits, rows.groups, rows.adversary_weights)

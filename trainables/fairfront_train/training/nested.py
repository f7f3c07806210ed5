"""Han et al.'s schedule: after each epoch of the encoder, the adversaries learn until dev stops improving."""

import copy
import math
from collections.abc import Iterator

import torch
from torch import Tensor

from fairfront_train.models.network import CHUNK_ROWS
from fairfront_train.nn.modes import mode
from fairfront_train.training.batches import Batch, BatchSampler, Supervision
from fairfront_train.training.member import Member
from fairfront_train.training.step import Losses, OnStep, Stepper


def train_nested(
    stepper: Stepper,
    member: Member,
    train: tuple[Tensor, Supervision],
    dev: tuple[Tensor, Supervision],
    order: torch.Generator,
    on_step: OnStep,
) -> Losses:
    """Trains a lone member's adversaries on h, and returns each step's losses in the epoch that is kept."""
    adversaries, settings, (h, rows) = stepper.network.adversaries, member.settings, train
    assert adversaries is not None
    sampler, (rates,) = BatchSampler(len(rows.labels), settings), stepper.rates(member.epoch, [0.5])
    by_row = h[0].T.contiguous()
    least, best_epoch, best, kept = math.inf, 0, None, []
    for epoch in range(settings.adversary_epochs):
        steps = []
        with mode(adversaries, training=True):
            for batch in sampler.batches([order], [rows], member.device):
                on_step(True)
                seen = by_row.index_select(0, batch.features[0]).T[None]
                steps.append(stepper.train_adversaries(seen, batch, rates))
        on_step(False)
        dev_loss = float(sum(_losses(stepper, *dev)))
        if best is None or dev_loss < least:
            least, best_epoch, best, kept = dev_loss, epoch, copy.deepcopy(adversaries.state_dict()), steps
        elif epoch - best_epoch >= settings.adversary_patience:
            break
    assert best is not None
    adversaries.load_state_dict(best)
    return {name: torch.stack([step[name] for step in kept], 1) for name in kept[0]}


@torch.no_grad()
def _losses(stepper: Stepper, h: Tensor, dev: Supervision) -> Iterator[Tensor]:
    """The summed loss of each chunk of rows."""
    for start in range(0, len(dev.labels), CHUNK_ROWS):
        rows = slice(start, min(start + CHUNK_ROWS, len(dev.labels)))
        batch = Batch(h[..., rows], *(torch.tensor(column[None, rows], device=h.device) for column in dev))
        logits, _ = stepper.network.attack(batch.features, batch.labels)
        yield stepper.adversary_loss(logits, batch).sum() * logits.shape[2]

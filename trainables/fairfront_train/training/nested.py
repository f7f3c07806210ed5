"""Han et al.'s schedule: after each epoch of the encoder, the adversaries learn until dev stops improving."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor

from fairfront_train.training.batches import Batch, BatchSampler, Targets
from fairfront_train.training.losses import Losses, stacked_cross_entropy
from fairfront_train.training.member import Member
from fairfront_train.training.step import OnStep, Stepper

_CHUNK_ROWS = 2048


def train_nested(
    stepper: Stepper,
    member: Member,
    train: tuple[Tensor, Targets],
    dev: tuple[Tensor, Targets],
    order: torch.Generator,
    on_step: OnStep,
) -> Losses:
    """Trains a lone member's adversaries on h, and returns each step's losses in the epoch that is kept."""
    assert stepper.adversaries is not None
    adversaries, settings, (h, targets) = stepper.adversaries, member.settings, train
    sampler, (rates,) = BatchSampler(len(targets.labels), settings), stepper.rates(member.epoch, [0.5])
    by_row = h[0].T.contiguous()
    least, best_epoch, best, kept = math.inf, 0, None, []
    for epoch in range(settings.adversary_epochs):
        steps = []
        for batch in sampler.batches([order], [targets], member.device):
            on_step(True)
            seen = adversaries.inputs(by_row.index_select(0, batch.features[0]).T[None], batch.labels)
            steps.append(stepper.train_adversaries(seen, stepper.group_targets(batch), rates))
        on_step(False)
        dev_loss = float(sum(_losses(stepper, *dev)))
        if best is None or dev_loss < least:
            least, best_epoch, best, kept = dev_loss, epoch, adversaries.stack.values.clone(), steps
        elif epoch - best_epoch >= settings.adversary_patience:
            break
    assert best is not None
    adversaries.stack.values.copy_(best)
    return {name: torch.stack([step[name] for step in kept], 1) for name in kept[0]}


@torch.no_grad()
def _losses(stepper: Stepper, h: Tensor, targets: Targets) -> Iterator[Tensor]:
    """The summed loss of each chunk of rows."""
    assert stepper.adversaries is not None
    for start in range(0, len(targets.labels), _CHUNK_ROWS):
        rows = slice(start, min(start + _CHUNK_ROWS, len(targets.labels)))
        batch = Batch(
            h[..., rows], *(torch.tensor(column[None, rows], device=h.device) for column in targets)
        )
        logits = stepper.adversaries.logits(stepper.adversaries.inputs(batch.features, batch.labels))
        yield stacked_cross_entropy(logits, stepper.group_targets(batch)).sum() * logits.shape[2]

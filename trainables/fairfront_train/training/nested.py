"""Han et al.'s schedule: after each epoch of the encoder, the adversaries learn until dev stops improving."""

from collections.abc import Iterator, Sequence
from itertools import count

import numpy as np
import torch
from torch import Tensor

from fairfront_train.models.network import CHUNK_ROWS
from fairfront_train.nn.modes import mode
from fairfront_train.training.batches import Batch, BatchSampler, Supervision
from fairfront_train.training.member import ADVERSARIES, Member
from fairfront_train.training.optimizers import PackOptimizer
from fairfront_train.training.step import Losses, OnStep, Rates, Stepper

Rows = tuple[Tensor, Sequence[Supervision]]
"""The members' h, and each one's supervision."""


def train_nested(
    stepper: Stepper,
    members: Sequence[Member],
    train: Rows,
    dev: Rows,
    orders: Sequence[torch.Generator],
    on_step: OnStep,
) -> Losses:
    """Each member's adversaries stop by their own dev loss. Returns the losses of the kept epochs."""
    adversaries, optimizer, first = stepper.network.adversaries, stepper.optimizers[ADVERSARIES], members[0]
    assert adversaries is not None
    (h, rows), device, counts = train, first.device, adversaries.counts
    sampler = BatchSampler(len(rows[0].labels), first.settings, aligned=first.packs)
    rates, by_row = stepper.rates(first.epoch, [0.5]) * sampler.steps, h.mT.flatten(0, 1).contiguous()
    starts, held = torch.arange(len(h), device=device)[:, None] * h.shape[2], list(_chunks(*dev))
    most, patience = np.array(
        [(own.settings.adversary_epochs, own.settings.adversary_patience) for own in members]
    ).T
    least, best_epoch, learns = np.full(len(h), np.inf), np.zeros(len(h)), np.ones(len(h), bool)
    best: list[Tensor] = []

    def step(batch: Batch, rates: Rates) -> Losses:
        seen = by_row.index_select(0, (batch.features + starts).flatten()).unflatten(0, (len(h), -1))
        return stepper.train_adversaries(seen.mT, batch, rates)

    for epoch in count():
        with mode(adversaries, training=True):
            steps = stepper.run(step, sampler.batches(orders, rows, device), rates, on_step)
        losses = np.add.reduceat(_summed_losses(stepper, held), np.cumsum(counts) - counts)
        improves = learns & ((losses < least) | (epoch == 0))
        least[improves], best_epoch[improves] = losses[improves], epoch
        state = [*adversaries.parameters(), *steps.values()]
        best = _kept(state, best or state, improves, counts)
        learns &= (epoch - best_epoch < patience) & (epoch + 1 < most)
        if isinstance(optimizer, PackOptimizer):
            optimizer.resting = (~learns & learns.any()).tolist()
        if not learns.any():
            break
    with torch.no_grad():
        for parameter, own in zip(adversaries.parameters(), best, strict=False):
            parameter.copy_(own)
    return dict(zip(steps, best[-len(steps) :], strict=True))


@torch.no_grad()
def _kept(new: list[Tensor], old: list[Tensor], improves: np.ndarray, counts: list[int]) -> list[Tensor]:
    """Each tensor has a row for each member, or for each adversary."""
    masks = {
        len(mask): torch.tensor(mask, device=new[0].device) for mask in (improves, improves.repeat(counts))
    }
    return [
        torch.where(masks[len(own)].view(-1, *[1] * (own.ndim - 1)), own, before)
        for own, before in zip(new, old, strict=True)
    ]


def _chunks(h: Tensor, dev: Sequence[Supervision]) -> Iterator[Batch]:
    columns = [torch.tensor(np.stack(column), device=h.device) for column in zip(*dev, strict=True)]
    parts = (whole.split(CHUNK_ROWS, -1) for whole in (h[..., : len(dev[0].labels)], *columns))
    return map(Batch, *parts)


@torch.no_grad()
def _summed_losses(stepper: Stepper, chunks: list[Batch]) -> np.ndarray:
    """Each adversary's, over all the rows."""
    logits = (stepper.network.attack(batch.features, batch.labels)[0] for batch in chunks)
    losses = [
        stepper.adversary_loss(own, batch) * own.shape[2] for own, batch in zip(logits, chunks, strict=True)
    ]
    return torch.stack(losses).sum(0).cpu().numpy()

"""The adversaries, and the difference loss that pushes them apart."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import torch
from torch import Tensor, nn

from fairfront_train.nn.layers import ACTIVATIONS, Dropout, Linear, constant
from fairfront_train.nn.packing import Packed, Slot, join

_NORM_FLOOR = 1e-6


@dataclass(frozen=True, kw_only=True)
class AdversaryConfig:
    k: int
    hidden: list[int]
    activation: str
    groups: int
    label_inputs: int
    """The number of labels if the adversaries see the label, else 0."""
    dropout: float = 0.0
    logit_inputs: int = 0
    """The number of the head's outputs if the adversaries read those in place of h, else 0."""


class Adversaries(Packed):
    """Each predicts the group. All members' adversaries form one list, so a member with few pays for few."""

    owners: Tensor
    """Each adversary's member."""
    labels: Tensor
    """Members × label inputs × 1: the label that each input stands for, or -1 if the member lacks it."""

    def __init__(self, width: int, config: AdversaryConfig) -> None:
        super().__init__()
        self.config, self.counts = config, [config.k]
        sizes = [(config.logit_inputs or width) + config.label_inputs, *config.hidden, config.groups]
        self.layers = nn.ModuleList(Linear(*pair, copies=config.k) for pair in pairwise(sizes))
        self.dropouts = nn.ModuleList(Dropout(config.dropout, units, config.k) for units in config.hidden)
        self.register_buffer("owners", constant([0] * config.k, torch.int64), persistent=False)
        labels = constant(range(config.label_inputs), torch.int64)[None, :, None]
        self.register_buffer("labels", labels, persistent=False)

    def forward(self, seen: Tensor, labels: Tensor | None) -> tuple[Tensor, Tensor]:
        """Each adversary's logits, and its last hidden layer. `labels` are members × rows."""
        if self.config.label_inputs:
            assert labels is not None
            seen = torch.cat([seen, (labels[:, None] == self.labels).to(seen.dtype)], 1)
        kind = self.config.activation
        activate = ACTIVATIONS["leaky_relu" if kind == "first_only" else kind]
        values = hidden = self.spread(seen)
        *layers, last = self.layers
        for depth, (layer, dropout) in enumerate(zip(layers, self.dropouts, strict=True)):
            hidden = layer(values) if depth and kind == "first_only" else activate(layer(values))
            values = dropout(hidden)
        return last(values).float(), hidden

    def spread(self, values: Tensor) -> Tensor:
        """From a row for each member to one for each adversary."""
        return values if len(self.owners) == len(self.counts) else values.index_select(0, self.owners)

    def difference_loss(self, hidden: Tensor, form: str, among: Tensor) -> Tensor:
        """For each member, how alike its adversaries' hidden layers are, summed over ordered pairs.

        With Hᵢ as rows × units, `printed` is Σ‖HᵢᵀHⱼ‖², and `normalized` is Σ mean((NᵢNⱼᵀ)²), where Nᵢ is Hᵢ
        with rows of unit length. That length counts as a constant, as in Han et al.'s code. Only the
        adversaries at the positions `among` are compared.
        """
        owners = self.owners
        if len(among) < len(owners):
            hidden, owners = hidden.index_select(0, among), owners.index_select(0, among)
        k, units, rows = hidden.shape
        if form == "normalized":
            scales = (hidden.detach().square().sum(1, keepdim=True).sqrt() + _NORM_FLOOR).reciprocal()
            return self._cross_gram(hidden * scales, owners) / rows**2
        # A Gram matrix of rows × rows for each adversary, or one of all the units: whichever is smaller.
        if rows <= k * units or len(self.counts) > 1:
            return self._cross_gram(hidden.mT, owners)
        blocks = (hidden.flatten(0, 1) @ hidden.flatten(0, 1).T).float().view(k, units, k, units)
        return 2 * blocks.square().sum((1, 3)).triu(1).sum()[None]

    def _cross_gram(self, matrices: Tensor, owners: Tensor) -> Tensor:
        """Σ over a member's i ≠ j of ⟨Gᵢ, Gⱼ⟩, where Gᵢ = AᵢAᵢᵀ."""
        # By symmetry both factors give the same gradient, so one is followed and counted twice.
        grams = matrices.bmm(matrices.detach().mT).float()
        grams = 2 * grams - grams.detach()
        totals = grams.new_zeros(len(self.counts), *grams.shape[1:]).index_add(0, owners, grams)
        each = (grams * (totals.index_select(0, owners) - grams)).sum((1, 2))
        return each.new_zeros(len(self.counts)).index_add(0, owners, each)

    def join(self, members: Sequence[Self]) -> list[Slot]:
        self.counts = [member.config.k for member in members]
        self.owners = torch.arange(len(members)).repeat_interleave(torch.tensor(self.counts))
        unread = [self.config.label_inputs - member.config.label_inputs for member in members]
        self.labels = torch.cat([self.labels.clone().fill_(-1) if own else self.labels for own in unread])
        join(self.dropouts, [member.dropouts for member in members])
        return [
            slot
            for depth, (layer, *own) in enumerate(zip(*(m.layers for m in (self, *members)), strict=True))
            for slot in layer.join(own, () if depth else unread)
        ]

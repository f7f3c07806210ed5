"""The members' adversaries as one model, with their losses. Values are laid out models × units × rows."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from operator import attrgetter

import numpy as np
import torch
from torch import Tensor

from fairfront_train.models.layers import ACTIVATIONS
from fairfront_train.settings.packing import Layout
from fairfront_train.training.losses import Losses, difference_loss, gradients_of, stacked_cross_entropy
from fairfront_train.training.member import Member
from fairfront_train.training.noise import Noise, Shares
from fairfront_train.training.stack import Slot, Stack
from fairfront_train.training.stacked import StackedNetwork


class StackedAdversaries:
    """All members' adversaries in one list, so that a member with few pays for no more."""

    _STACK = Stack

    def __init__(self, members: Sequence[Member], layout: Layout, network: StackedNetwork) -> None:
        first, device = members[0], members[0].device
        assert first.model.architecture.adversaries is not None
        self._config = first.model.architecture.adversaries
        self._head, width = network.head, self._config.logit_inputs or network.width
        self._precision = network.precision
        counts = [member.settings.k for member in members]
        self.owners = [row for row, count in enumerate(counts) for _ in range(count)]
        """Each adversary's member."""
        self.spans = [slice(*ends) for ends in pairwise([0, *accumulate(counts)])]
        """Each member's adversaries."""
        self._owner_index = torch.tensor(self.owners, device=device)
        self._is_one_each = len(self.owners) == len(members)
        label_inputs = first.model.architecture.classes * layout.reads_labels
        sizes = [width + label_inputs, *[layout.capacity] * len(self._config.hidden), self._config.groups]
        self.stack = self._STACK(
            len(self.owners),
            [(outputs, inputs) for inputs, outputs in pairwise(sizes)],
            [
                slot
                for span, member in zip(self.spans, members, strict=True)
                for slot in _adversary_slots(span, member, width)
            ],
            weight_decays=[0.0] * len(self.owners),
            device=device,
        )
        self._layers = self.stack.layers
        self._shares = Shares.of([members[row].settings.adversary_dropout for row in self.owners], device)
        # A member whose adversaries do not see the label is shown classes that never occur.
        classes = [
            range(label_inputs) if member.settings.adversary_sees_label else [-1] * label_inputs
            for member in members
        ]
        self._classes = torch.tensor(classes, device=device)[:, :, None] if label_inputs else None
        settings = [member.settings for member in members]
        shares = np.array([1 / s.k if s.adversary_reduction == "mean" else 1.0 for s in settings])
        self._weights, self._lambda_diff = (
            torch.tensor(values, dtype=torch.float32, device=device)
            for values in (shares[self.owners], [s.lambda_diff for s in settings])
        )
        self._differs = next((s.difference_form for s in settings if s.k > 1 and s.lambda_diff), None)

    def inputs(self, h: Tensor, labels: Tensor) -> Tensor:
        """What each member's adversaries see."""
        if self._config.logit_inputs:
            h = self._head(h)
        if self._classes is not None:
            h = torch.cat([h, (labels[:, None] == self._classes).to(h.dtype)], 1)
        return h

    def logits(self, seen: Tensor) -> Tensor:
        return self._forward(seen, None, "")[0]

    def learn(self, seen: Tensor, targets: Tensor, noise: Noise) -> tuple[Losses, Tensor]:
        """The losses, and the adversaries' gradients alone. So the difference loss never reaches h."""
        with self._precision():
            logits, hidden = self._forward(seen, noise, "learning")
            losses = {"adversary_loss": stacked_cross_entropy(logits, self._spread(targets))}
            terms = [(losses["adversary_loss"], self._weights)]
            if self._differs:
                losses["difference_loss"] = difference_loss(
                    hidden, self._differs, self._owner_index, len(seen)
                )
                terms.append((losses["difference_loss"], self._lambda_diff))
        return losses, self.stack.gather(gradients_of(terms, self.stack.parts, seen.requires_grad))

    def opposed(self, seen: Tensor, targets: Tensor, noise: Noise) -> Tensor:
        """Each member's combined loss, for its encoder to climb."""
        with self._precision():
            # This pass has its own dropout, since it is left out when no member needs it.
            logits, _ = self._forward(seen, noise, "opposing")
        return self.combined(stacked_cross_entropy(logits, self._spread(targets)))

    def combined(self, losses: Tensor) -> Tensor:
        """For each member, the mean or the sum of its adversaries' losses."""
        if self._is_one_each:
            return losses
        return losses.new_zeros(len(self.spans)).index_add(0, self._owner_index, losses * self._weights)

    def _spread(self, values: Tensor) -> Tensor:
        """From a row for each member to one for each adversary."""
        return values if self._is_one_each else values.index_select(0, self._owner_index)

    def _forward(self, seen: Tensor, noise: Noise | None, use: str) -> tuple[Tensor, Tensor]:
        """The logits, and the last hidden layer, on which the difference loss works."""
        kind = self._config.activation
        activate = ACTIVATIONS["leaky_relu" if kind == "first_only" else kind]
        values = hidden = self._spread(seen)
        *layers, (last_weight, last_bias) = self._layers
        for depth, (weight, bias) in enumerate(layers):
            hidden = torch.baddbmm(bias, weight, values)
            values = hidden = hidden if depth and kind == "first_only" else activate(hidden)
            if noise is not None:
                values = noise.dropout(use, hidden, self._shares)
        return torch.baddbmm(last_bias, last_weight, values), hidden


def _adversary_slots(rows: slice, member: Member, width: int) -> list[Slot]:
    weights, biases = attrgetter("weights", "biases")(member.model.adversaries)
    slots, owner = [], member.optimizers["adversaries"]
    for depth, (weight, bias) in enumerate(zip(weights, biases, strict=True)):
        outputs, inputs = (slice(-size, None) for size in weight.shape[1:])
        if not depth:
            # The label's inputs follow those of h.
            start = (
                0 if member.settings.adversary_input == "logits" else width - member.model.architecture.width
            )
            inputs = slice(start, start + weight.shape[2])
        slots.append(Slot(weight, owner, 2 * depth, (rows, outputs, inputs)))
        slots.append(Slot(bias, owner, 2 * depth + 1, (rows, outputs)))
    return slots

"""One training step of all members, under each schedule of the adversaries."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from fairfront_train.settings import TrainSettings
from fairfront_train.settings.packing import Layout
from fairfront_train.training.adversaries import StackedAdversaries
from fairfront_train.training.batches import Batch
from fairfront_train.training.inputs import Inputs
from fairfront_train.training.losses import (
    Losses,
    Terms,
    gradients_of,
    stacked_cross_entropy,
    weighted_targets,
)
from fairfront_train.training.member import Member, Purpose
from fairfront_train.training.noise import Noise
from fairfront_train.training.optimizers import Gradients, summed_and_clipped
from fairfront_train.training.penalties import Penalties
from fairfront_train.training.stacked import StackedNetwork

OnStep = Callable[[bool], None]
"""Is called with True before each step, and with False after a run of them. It may raise."""


class ScheduleValues(NamedTuple):
    """The values that change as training goes on."""

    lr: float
    lambda_adv: float
    warmup: float
    """The share of its weight that each penalty has reached."""

    @classmethod
    def at(cls, settings: TrainSettings, epoch: int, share_of_epoch: float) -> Self:
        progress = (epoch + share_of_epoch) / settings.epochs
        decay = min(1.0, 2 * (1 - progress)) if settings.lr_decay == "linear" else 1.0
        ramp = min(1.0, progress / settings.warmup) if settings.warmup else 1.0
        reversal = ramp * settings.lambda_adv if epoch >= settings.delay else 0.0
        return cls(settings.lr * decay, reversal, ramp)


class Rates(NamedTuple):
    """The members' schedule values at one step, in the form in which the step uses them."""

    lr: Tensor
    adversary_lr: Tensor
    reversal: Tensor
    """The weight of the adversaries' loss in the encoder's, which is negative."""
    warmup: Tensor
    module_lr: float
    """The first member's learning rate, for an encoder that is not stacked."""


class Stepper:
    """Owns the stacked model. The caller puts an unstacked encoder in `train()` mode, and seeds torch."""

    def __init__(self, members: Sequence[Member]) -> None:
        first, schema = members[0], members[0].dataset.schema
        self._members, self._settings, self._device = members, first.settings, first.device
        self._classes, self._groups = len(schema.classes), len(schema.groups)
        layout = Layout.holding([Layout.of(m.settings, self._classes * self._groups) for m in members])
        self.network = StackedNetwork(members, layout)
        self.train_inputs = Inputs(first.dataset.train, self.network.first_stage, self._device)
        self.adversaries, self._owners = None, []
        if first.model.adversaries is not None:
            self.adversaries = StackedAdversaries(members, layout, self.network)
            self._owners = self.adversaries.owners
        self._penalties = Penalties(members, layout, self.network.width, {})
        self._module_parameters = (
            []
            if self.network.module is None
            else [parameter for parameter in self.network.module.parameters() if parameter.requires_grad]
        )
        settings = [member.settings for member in members]
        self._ones = torch.ones(len(members), device=self._device)
        self._opposes = any(s.lambda_adv for s in settings)
        self.begin_epoch(first.epoch)

    def begin_epoch(self, epoch: int) -> None:
        seeds = [member.seed(epoch, Purpose.NOISE) for member in self._members]
        self._noise = Noise(seeds, self._device)
        each = [
            seed + place
            for seed, m in zip(seeds, self._members, strict=True)
            for place in range(m.settings.k)
        ]
        self._adversary_noise = Noise(each, self._device)

    def rates(self, epoch: int, shares_of_epoch: Sequence[float]) -> list[Rates]:
        """Those of many steps, which reach the device together."""
        settings = [member.settings for member in self._members]
        values = np.array(
            [[ScheduleValues.at(s, epoch, share) for s in settings] for share in shares_of_epoch]
        )
        lr, lambda_adv, warmup = values.transpose(2, 0, 1)
        adversary_lr = (lr * [s.adversary_lr_ratio for s in settings])[:, self._owners]
        columns = (
            lr[..., None],
            adversary_lr[..., None],
            -lambda_adv,
            warmup,
        )
        tensors = (torch.tensor(column, dtype=torch.float32, device=self._device) for column in columns)
        return list(map(Rates, *tensors, lr[:, 0].tolist()))

    def step(self, batch: Batch, rates: Rates) -> Losses:
        """Updates encoders, heads and, unless nested, adversaries. The losses stay on the device.

        In place of features, the batch holds the positions of train rows.
        """
        network, settings, adversaries = self.network, self._settings, self.adversaries
        with network.precision():
            h = network.encode(*self.train_inputs.of(batch.features), self._noise)
        h = network.normalize(h.float())
        read = network.read(h, self._noise)
        logits = network.head(read)
        targets = weighted_targets(batch.labels, batch.task_weights, self._classes)
        losses = {"task_loss": stacked_cross_entropy(logits, targets)}
        terms, joint_gradients = [(losses["task_loss"], self._ones)], None

        if adversaries is not None:
            seen, groups = adversaries.inputs(read, batch.labels), self.group_targets(batch)
            opposed = None
            if settings.schedule == "alternating":
                for _ in range(settings.adversary_steps):
                    losses |= self.train_adversaries(seen, groups, rates)
            if settings.schedule == "joint":
                learned, joint_gradients = adversaries.learn(seen, groups, self._adversary_noise)
                losses |= learned
                opposed = adversaries.combined(losses["adversary_loss"])
            elif self._opposes:
                opposed = adversaries.opposed(seen, groups, self._adversary_noise)
            if opposed is not None:
                # The gradient reversal: the encoder climbs the loss that the adversaries descend.
                terms.append((opposed, rates.reversal))

        for name, value, weight in self._penalties.losses(h, logits, batch, self._noise):
            losses[f"{name}_loss"] = value
            terms.append((value, weight * rates.warmup))

        self._update(terms, joint_gradients, rates, rows=h.shape[2])
        return {name: value.detach() for name, value in losses.items()}

    def train_adversaries(self, seen: Tensor, groups: Tensor, rates: Rates) -> Losses:
        """Updates the adversaries alone."""
        assert self.adversaries is not None
        losses, gradients = self.adversaries.learn(seen.detach(), groups, self._adversary_noise)
        (gradients,) = self._clipped([gradients], rows=seen.shape[2])
        self.adversaries.stack.update(gradients, rates.adversary_lr)
        return {name: value.detach() for name, value in losses.items()}

    def group_targets(self, batch: Batch) -> Tensor:
        return weighted_targets(batch.groups, batch.adversary_weights, self._groups)

    def _update(self, terms: Terms, joint_gradients: Tensor | None, rates: Rates, rows: int) -> None:
        stack, count = self.network.stack, len(self.network.stack.parts)
        found = gradients_of(terms, [*stack.parts, *self._module_parameters])
        dense, joint, *own = self._clipped(
            [stack.gather(found[:count]), joint_gradients, *found[count:]], rows
        )
        stack.update(dense, rates.lr)
        if self.adversaries is not None and joint is not None:
            self.adversaries.stack.update(joint, rates.adversary_lr)
        if own:
            self._members[0].update_encoder(
                dict(zip(self._module_parameters, own, strict=True)), rates.module_lr
            )

    def _clipped(self, gradients: Gradients, rows: int) -> list[Any]:
        return summed_and_clipped(gradients, rows) if self._settings.optimizer == "momentum" else gradients

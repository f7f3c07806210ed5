"""One training step, under each schedule of the adversaries."""

from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple, Self

import torch
from torch import Tensor, nn

from fairfront_train.models.adversaries import Adversaries
from fairfront_train.models.layers import dropout
from fairfront_train.models.network import Network
from fairfront_train.models.normalization import normalize_batch, round_to
from fairfront_train.settings import TrainSettings
from fairfront_train.settings.methods.base import Context
from fairfront_train.training.batches import Batch
from fairfront_train.training.losses import difference_loss, weighted_cross_entropy
from fairfront_train.training.optimizers import AdamW, Gradients, Momentum, Optimizer, summed_and_clipped

Losses = dict[str, Tensor]
_ADVERSARIES = ("adversaries",)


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


class Stepper:
    """Owns the optimisers. The caller puts the network in `train()` mode and seeds torch's generator."""

    def __init__(self, network: Network, settings: TrainSettings, groups: int) -> None:
        self._network, self._settings, self._groups = network, settings, groups
        kind = {"adamw": AdamW, "momentum": Momentum}[settings.optimizer]
        self._penalties = settings.penalties
        pretrained = [] if network.pretrained is None else _trainable(network.pretrained)
        apart = set(map(id, pretrained))
        fresh = [p for p in _trainable(network.encoder, network.head) if id(p) not in apart]
        self.optimizers: dict[str, Optimizer] = {"task": kind(fresh, weight_decay=settings.weight_decay)}
        if pretrained:
            self.optimizers["pretrained"] = kind(pretrained, weight_decay=settings.weight_decay)
        self._task_parts = tuple(self.optimizers)
        if network.adversaries is not None:
            self.optimizers["adversaries"] = kind(network.adversaries.parameters(), weight_decay=0.0)
        self._lr_ratios = {
            "task": 1.0,
            "pretrained": settings.pretrained_lr / settings.lr,
            "adversaries": settings.adversary_lr_ratio,
        }
        self._adversary_count = settings.k if settings.adversary_reduction == "sum" else 1

    def step(self, batch: Batch, scheduled: ScheduleValues) -> Losses:
        """Update the encoder and the head and, unless nested, the adversaries. Losses stay on the device."""
        network, settings, adversaries = self._network, self._settings, self._network.adversaries
        with self._precision():
            h = network.encoder(batch.features)
        h = round_to(normalize_batch(h.float(), settings.normalization), settings.rounding)
        read = dropout(h, settings.representation_dropout, network.training)
        logits = network.head(read)
        loss = weighted_cross_entropy(logits.T[None], batch.labels, batch.task_weights)
        losses, parts = {"task_loss": loss}, self._task_parts
        joint_gradients: Gradients = []

        if adversaries is not None:
            seen, opposed = batch._replace(features=read), None
            if settings.schedule == "alternating":
                for _ in range(settings.adversary_steps):
                    losses |= self.train_adversaries(seen, scheduled.lr)
            if settings.schedule == "joint":
                losses |= self._adversary_losses(adversaries, seen)
                joint_gradients = self._gradients(self._adversary_goal(losses), _ADVERSARIES, keep_graph=True)
                opposed, parts = losses["adversary_loss"], parts + _ADVERSARIES
            elif settings.lambda_adv:
                opposed = self._adversary_losses(adversaries, seen, difference=False)["adversary_loss"]
            if opposed is not None:
                # The gradient reversal: the encoder climbs the loss that the adversaries descend.
                loss = loss - opposed * (scheduled.lambda_adv * self._adversary_count)

        if self._penalties:
            groups, context = batch.groups_or_unknown(), self.context(batch)
            for penalty in self._penalties:
                value = penalty.loss(h, logits, batch.labels, groups, context)
                losses[f"{penalty.name}_loss"] = value
                loss = loss + value * (scheduled.warmup * penalty.weight)

        self._update(parts, self._gradients(loss, self._task_parts) + joint_gradients, scheduled.lr, len(h))
        return {name: value.detach() for name, value in losses.items()}

    def train_adversaries(self, batch: Batch, lr: float) -> Losses:
        """Update the adversaries alone, on a batch whose features are h."""
        assert self._network.adversaries is not None
        batch = batch._replace(features=batch.features.detach())
        losses = self._adversary_losses(self._network.adversaries, batch)
        gradients = self._gradients(self._adversary_goal(losses), _ADVERSARIES)
        self._update(_ADVERSARIES, gradients, lr, len(batch.labels))
        return {name: value.detach() for name, value in losses.items()}

    def context(self, rows: Batch) -> Context:
        """What a penalty or an eraser is told about these rows."""
        classes, within_label = self._network.architecture.classes, self._settings.adversary_sees_label
        return Context(rows.adversary_weights, classes, self._groups, within_label)

    def _adversary_losses(self, adversaries: Adversaries, batch: Batch, *, difference: bool = True) -> Losses:
        settings = self._settings
        with self._precision():
            logits, hidden = adversaries(batch.features, batch.labels)
            losses = {"adversary_loss": weighted_cross_entropy(logits, batch.groups, batch.adversary_weights)}
            if difference and settings.k > 1 and settings.lambda_diff:
                losses["difference_loss"] = difference_loss(hidden, settings.difference_form)
        return losses

    def _adversary_goal(self, losses: Losses) -> Tensor:
        goal = losses["adversary_loss"]
        if self._adversary_count > 1:
            goal = goal * self._adversary_count
        if "difference_loss" in losses:
            goal = goal.add(losses["difference_loss"], alpha=self._settings.lambda_diff)
        return goal

    def _gradients(self, loss: Tensor, parts: tuple[str, ...], *, keep_graph: bool = False) -> Gradients:
        """The gradients of these parts alone, which is why the difference loss never reaches the encoder."""
        parameters = [parameter for part in parts for parameter in self.optimizers[part].parameters]
        return list(torch.autograd.grad(loss, parameters, retain_graph=keep_graph, allow_unused=True))

    def _update(self, parts: tuple[str, ...], gradients: Gradients, lr: float, rows: int) -> None:
        if self._settings.optimizer == "momentum":
            gradients = summed_and_clipped(gradients, rows)
        for part in parts:
            optimizer = self.optimizers[part]
            count = len(optimizer.parameters)
            optimizer.update(gradients[:count], lr * self._lr_ratios[part])
            gradients = gradients[count:]

    def _precision(self) -> AbstractContextManager:
        if self._settings.precision == "float32":
            return nullcontext()
        return torch.autocast(self._network.device.type, torch.bfloat16)


def _trainable(*modules: nn.Module) -> list[nn.Parameter]:
    return [parameter for module in modules for parameter in module.parameters() if parameter.requires_grad]


def mean_losses(steps: list[Losses]) -> Losses:
    return {name: torch.stack([step[name] for step in steps]).mean() for name in steps[0]}

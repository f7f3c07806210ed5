"""One training step: the adversaries learn from h, then the encoder and head learn against them."""

from contextlib import AbstractContextManager, nullcontext

import torch
from torch import Tensor

from fairfront_train.adversaries import Adversaries
from fairfront_train.batches import Rows
from fairfront_train.losses import difference_loss, draw_frequencies, mmd_loss, weighted_cross_entropy
from fairfront_train.network import Network
from fairfront_train.normalization import normalize_batch, round_to
from fairfront_train.optimizer import AdamW
from fairfront_train.settings import TrainSettings

Losses = dict[str, Tensor]


class Stepper:
    def __init__(self, network: Network, settings: TrainSettings, groups: int) -> None:
        self._network, self._settings, self._groups = network, settings, groups
        task_parameters = [*network.encoder.parameters(), *network.head.parameters()]
        self.optimizers = {"task": AdamW(task_parameters, weight_decay=settings.weight_decay)}
        if network.adversaries is not None:
            self.optimizers["adversaries"] = AdamW(network.adversaries.parameters(), weight_decay=0.0)

    def step(self, batch: Rows, progress: float, generator: torch.Generator) -> Losses:
        """Update every model, `progress` of the way through training. The losses stay on the device."""
        network, settings = self._network, self._settings
        lr = settings.lr * (min(1.0, 2 * (1 - progress)) if settings.lr_decay == "linear" else 1.0)
        ramp = min(1.0, progress / settings.warmup) if settings.warmup else 1.0

        with self._precision():
            h = network.encoder(batch.features, generator)
        h = round_to(normalize_batch(h.float(), settings.normalization), settings.rounding)
        loss = weighted_cross_entropy(network.head(h).T[None], batch.labels, batch.task_weights)
        losses = {"task_loss": loss}

        if (adversaries := network.adversaries) is not None:
            for _ in range(settings.adversary_steps):
                losses |= self._train_adversaries(adversaries, h.detach(), batch, lr)
            if settings.lambda_adv:
                # The gradient reversal: the encoder climbs the loss that the adversaries descend.
                with self._precision():
                    logits, _ = adversaries(h, batch.labels)
                fooled = weighted_cross_entropy(logits, batch.groups, batch.adversary_weights)
                loss = loss.sub(fooled, alpha=ramp * settings.lambda_adv)

        if settings.lambda_mmd:
            frequencies = draw_frequencies(settings.width, generator, h.device)
            losses["mmd_loss"] = mmd_loss(h, self._cell_weights(batch), frequencies)
            loss = loss.add(losses["mmd_loss"], alpha=ramp * settings.lambda_mmd)

        self.optimizers["task"].descend(loss, lr)
        return {name: value.detach() for name, value in losses.items()}

    def _train_adversaries(self, adversaries: Adversaries, h: Tensor, batch: Rows, lr: float) -> Losses:
        settings = self._settings
        with self._precision():
            logits, hidden = adversaries(h, batch.labels)
            loss = weighted_cross_entropy(logits, batch.groups, batch.adversary_weights)
            losses = {"adversary_loss": loss}
            if settings.k > 1 and settings.lambda_diff:
                losses["difference_loss"] = difference_loss(hidden, settings.difference_form)
                loss = loss.add(losses["difference_loss"], alpha=settings.lambda_diff)
        self.optimizers["adversaries"].descend(loss, lr * settings.adversary_lr_ratio)
        return losses

    def _cell_weights(self, batch: Rows) -> Tensor:
        strata, cells = 1, batch.groups
        if self._settings.adversary_sees_label:
            strata, cells = self._network.architecture.classes, batch.labels * self._groups + batch.groups
        members = cells == torch.arange(strata * self._groups, device=cells.device)[:, None]
        return (members * batch.adversary_weights).view(strata, self._groups, -1)

    def _precision(self) -> AbstractContextManager:
        if self._settings.precision == "float32":
            return nullcontext()
        return torch.autocast(self._network.device.type, torch.bfloat16)

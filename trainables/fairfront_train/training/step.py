"""One training step of all members, under each schedule of the adversaries."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from itertools import compress, starmap
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from fairfront_train.nn.graphs import FEWEST_STEPS, replayed
from fairfront_train.nn.losses import cross_entropy
from fairfront_train.settings import TrainSettings
from fairfront_train.training.batches import Batch
from fairfront_train.training.inputs import Inputs
from fairfront_train.training.joining import joined
from fairfront_train.training.member import ADVERSARIES, Member
from fairfront_train.training.optimizers import summed_and_clipped
from fairfront_train.training.penalties import Penalties

# The usual recipe of fine-tuning.
_PRETRAINED_WARMUP, _LONGEST_PRETRAINED_GRADIENT, _LORA_GAIN = 0.1, 1.0, 10

OnStep = Callable[[bool], None]
"""Is called with True before each step, and with False after a run of them. It may raise."""
Losses = dict[str, Tensor]
"""A value for each member. `adversary_loss` has one for each adversary."""
Terms = list[tuple[Tensor, Tensor]]
"""Losses with their weights."""
Gradients = dict[str, Sequence[Tensor | None]]
"""Those of each optimiser's parameters, by its name."""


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

    lr: dict[str, Any]
    """By the optimiser's name."""
    reversal: Tensor
    """The weight of each adversary's loss in its encoder's, which is negative."""
    warmup: Tensor


class _Targets:
    """What the task's loss reads, on the device."""

    def __init__(self, members: Sequence[Member]) -> None:
        first, taught = members[0], [member.settings.teacher for member in members]
        teachers = [None, *[member.dataset.teacher for member in compress(members, taught)][:1]]
        found = [first.model.target.targets(first.dataset.train, teacher) for teacher in teachers]
        self._rows = None if found[0] is None else torch.tensor(np.concatenate(found), device=first.device)  # type: ignore[arg-type]
        self._starts = torch.tensor(taught, device=first.device)[:, None] * len(first.dataset.train)

    def of(self, batch: Batch) -> Tensor:
        return batch.labels if self._rows is None else self._rows[batch.features + self._starts]


class Stepper:
    """Takes the steps of the members' joined network. The caller enters `modes.training`, and seeds torch."""

    def __init__(self, members: Sequence[Member]) -> None:
        self._all_settings = settings = [member.settings for member in members]
        self._settings, self._device = settings[0], members[0].device
        # Only a pack's step has fixed shapes, and all its state and rates in tensors.
        self._replays = members[0].packs and self._device.type != "cpu"
        self.network, self.optimizers = joined(members)
        self.train_inputs = Inputs(members[0].dataset.train, self.network.first_stage, self._device)
        self.penalties, self._targets = Penalties(members), _Targets(members)
        text = members[0].dataset.text
        self._lora_gain = _LORA_GAIN if text and text.pretrained and text.pretrained.lora else 1
        self._counts = [own.k if self.network.adversaries else 0 for own in settings]
        shares = [1 / max(own.k, 1) if own.adversary_reduction == "mean" else 1.0 for own in settings]
        self._shares = np.repeat(shares, self._counts)
        self._ones, self._adversary_weights, self._lambda_diff = map(
            self._tensor, ([1.0] * len(members), self._shares, [own.lambda_diff for own in settings])
        )
        differs = [own.k > 1 and own.lambda_diff > 0 for own in settings]
        self._difference_form = next((own.difference_form for own in compress(settings, differs)), None)
        self._differing = torch.tensor(np.flatnonzero(np.repeat(differs, self._counts)), device=self._device)

    def run(
        self,
        step: Callable[[Batch, Rates], Losses],
        batches: Iterable[Batch],
        rates: Sequence[Rates],
        on_step: OnStep,
    ) -> Losses:
        """Takes a step for each batch. The losses have a column for each."""

        def calls() -> Iterator[tuple[Batch, Rates]]:
            for call in zip(batches, rates, strict=True):
                on_step(True)
                yield call

        found = list((replayed if self._replays and len(rates) >= FEWEST_STEPS else starmap)(step, calls()))
        on_step(False)
        return {name: torch.stack([own[name] for own in found], 1) for name in found[0]}

    def step(self, batch: Batch, rates: Rates) -> Losses:
        """Updates encoders, heads and, unless nested, adversaries. The losses stay on the device.

        In place of features, the batch holds the positions of train rows.
        """
        network, settings = self.network, self._settings
        with self._precision():
            encoded = network.encode(self.train_inputs.of(batch.features))
        h = network.normalize(encoded.float())
        read = network.dropout(h.contiguous())
        scores = network.head(read)
        losses = {"task_loss": network.target.loss(scores, self._targets.of(batch), batch.task_weights)}
        terms, gradients = [(losses["task_loss"], self._ones)], Gradients()

        if network.adversaries is not None:
            if settings.schedule == "alternating":
                for _ in range(settings.adversary_steps):
                    losses |= self.train_adversaries(read, batch, rates)
            if settings.schedule == "joint":
                learned, gradients = self._learn(read, batch, detached=False)
                losses |= learned
                opposed = losses["adversary_loss"]
            else:
                with self._precision():
                    opposed = self.adversary_loss(network.attack(read, batch.labels)[0], batch)
            # The gradient reversal: the encoder climbs the loss that the adversaries descend.
            terms.append((opposed, rates.reversal))

        for name, value, weight in self.penalties.losses(h, scores, batch):
            losses[f"{name}_loss"] = value
            terms.append((value, weight * rates.warmup))

        gradients |= self._gradients(terms, [name for name in self.optimizers if name != ADVERSARIES])
        self._update(gradients, rates, rows=h.shape[2])
        return {name: value.detach() for name, value in losses.items()}

    def train_adversaries(self, h: Tensor, batch: Batch, rates: Rates) -> Losses:
        """Updates the adversaries alone."""
        losses, gradients = self._learn(h, batch, detached=True)
        self._update(gradients, rates, rows=h.shape[2])
        return {name: value.detach() for name, value in losses.items()}

    def adversary_loss(self, logits: Tensor, batch: Batch) -> Tensor:
        adversaries = self.network.adversaries
        assert adversaries is not None
        return cross_entropy(logits, *map(adversaries.spread, (batch.groups, batch.adversary_weights)))

    def rates(self, epoch: int, shares_of_epoch: Sequence[float]) -> list[Rates]:
        """Those of many steps, which reach the device together."""
        settings = self._all_settings
        values = [[ScheduleValues.at(own, epoch, share) for own in settings] for share in shares_of_epoch]
        lr, lambda_adv, warmup = np.array(values).transpose(2, 0, 1)
        done = (epoch + np.array(shares_of_epoch)[:, None] + 1 / len(shares_of_epoch)) / self._settings.epochs
        ramp = np.minimum(done / _PRETRAINED_WARMUP, 1)
        by_name = {
            "task": lr,
            "pretrained": lr * ramp * [own.pretrained_lr * self._lora_gain / own.lr for own in settings],
            ADVERSARIES: (lr * [own.adversary_lr_ratio for own in settings]).repeat(self._counts, 1),
        }
        steps = zip(*(own.rates(by_name[name]) for name, own in self.optimizers.items()), strict=True)
        lrs = [dict(zip(self.optimizers, step, strict=True)) for step in steps]
        reversal = -lambda_adv.repeat(self._counts, 1) * self._shares
        return list(map(Rates, lrs, self._tensor(reversal), self._tensor(warmup)))

    def _learn(self, h: Tensor, batch: Batch, *, detached: bool) -> tuple[Losses, Gradients]:
        """The losses, and the adversaries' gradients alone. So the difference loss never reaches h."""
        adversaries = self.network.adversaries
        assert adversaries is not None
        with self._precision():
            logits, hidden = self.network.attack(h, batch.labels, detached=detached)
            losses = {"adversary_loss": self.adversary_loss(logits, batch)}
            terms = [(losses["adversary_loss"], self._adversary_weights)]
            if self._difference_form:
                losses["difference_loss"] = adversaries.difference_loss(
                    hidden, self._difference_form, self._differing
                )
                terms.append((losses["difference_loss"], self._lambda_diff))
        return losses, self._gradients(terms, [ADVERSARIES], keep_graph=not detached)

    def _gradients(self, terms: Terms, names: list[str], *, keep_graph: bool = False) -> Gradients:
        """Those of the weighted sum. They ignore its value, so a member that diverges harms no other."""
        losses, weights = zip(*(term for term in terms if term[0].requires_grad), strict=True)
        # Given the weights as `grad_outputs`, torch would import SymPy, which takes a worker a second.
        total = torch.cat(losses).float() @ torch.cat(weights)
        parameters = [parameter for name in names for parameter in self.optimizers[name].parameters]
        found = iter(torch.autograd.grad(total, parameters, retain_graph=keep_graph, allow_unused=True))
        return {name: [next(found) for _ in self.optimizers[name].parameters] for name in names}

    def _update(self, gradients: Gradients, rates: Rates, rows: int) -> None:
        if self._settings.optimizer == "momentum":
            clipped = iter(summed_and_clipped([one for own in gradients.values() for one in own], rows))
            gradients = {name: [next(clipped) for _ in own] for name, own in gradients.items()}
        elif "pretrained" in gradients:
            gradients["pretrained"] = summed_and_clipped(
                gradients["pretrained"], 1, _LONGEST_PRETRAINED_GRADIENT
            )
        for name, own in gradients.items():
            self.optimizers[name].update(own, rates.lr[name])

    def _precision(self) -> AbstractContextManager[object]:
        is_plain = self._settings.precision == "float32"
        return nullcontext() if is_plain else torch.autocast(self._device.type, torch.bfloat16)

    def _tensor(self, values: Any) -> Tensor:
        return torch.tensor(values, dtype=torch.float32, device=self._device)

"""The training loop. It trains one or more trials as one stacked model, an epoch at a time."""

import math
from collections.abc import Sequence
from contextlib import nullcontext

import numpy as np
import torch
from torch import Tensor

from fairfront_train.datasets.dataset import Split
from fairfront_train.errors import Diverged
from fairfront_train.models.layers import keep_freed_memory
from fairfront_train.models.modes import mode
from fairfront_train.settings.packing import ALIGNMENT
from fairfront_train.training.batches import BatchSampler, Targets, targets_of
from fairfront_train.training.curves import dev_scores
from fairfront_train.training.inputs import Inputs
from fairfront_train.training.losses import Losses
from fairfront_train.training.member import Member, Purpose
from fairfront_train.training.nested import train_nested
from fairfront_train.training.probe import fit_probe
from fairfront_train.training.step import OnStep, Stepper
from fairfront_train.training.teacher import draw_targets

_CURVE_STATISTICS_ROWS = 4096
_CHUNK_ROWS = 2048


class Pack:
    """Its members have one `pack_key`, the same features, and as many epochs behind them.

    Each ends an epoch as it would have alone. Make a new pack when a member leaves.
    """

    def __init__(self, members: Sequence[Member]) -> None:
        keep_freed_memory()
        self.members, first = list(members), members[0]
        self._dataset, self._settings, self._device = first.dataset, first.settings, first.device
        self._stepper = Stepper(members)
        self._network, self._adversaries = self._stepper.network, self._stepper.adversaries
        self._sampler = BatchSampler(
            len(self._dataset.train), self._settings, self._dataset.text, aligned=first.stacks
        )
        self._train_inputs, self._dev_inputs = self._stepper.train_inputs, self._inputs(self._dataset.dev)
        self._train, self._dev = (
            [targets_of(split, member.settings.reweight) for member in members]
            for split in (self._dataset.train, self._dataset.dev)
        )
        self._dev_group_weights = targets_of(self._dataset.dev, "none").adversary_weights

    def run_epoch(self, on_step: OnStep = lambda _: None) -> dict[Member, Diverged]:
        """Adds a point to each member's curves, and returns the members that diverged instead."""
        first, module = self.members[0], self._network.module
        epoch, nested = first.epoch, self._settings.schedule == "nested"
        self._stepper.begin_epoch(epoch)
        orders = [member.generator(epoch, Purpose.ORDER) for member in self.members]
        with first.seeded(epoch, Purpose.NOISE):
            if not nested:
                self._reinitialize_if_due(epoch)
            with nullcontext() if module is None else mode(module, training=True):
                losses = {} if self._settings.model == "random" else self._train_encoders(orders, on_step)
            count = len(self._dataset.train)
            sample = self._encode(
                self._train_inputs, np.arange(0, count, math.ceil(count / _CURVE_STATISTICS_ROWS))
            )
            dev_h = self._represent(self._dev_inputs, len(self._dataset.dev), sample)
            if nested and self._adversaries is not None:
                self._reinitialize_if_due(epoch + 1)
                train = self._represent(self._train_inputs, count, sample), self._train[0]
                losses |= train_nested(self._stepper, first, train, (dev_h, self._dev[0]), orders[0], on_step)
        self._network.stack.store()
        if self._adversaries is not None:
            self._adversaries.stack.store()
        diverged = {}
        for member, point in zip(self.members, self._points(losses, dev_h, sample), strict=True):
            try:
                member.end_epoch(point)
            except Diverged as error:
                diverged[member] = error
        return diverged

    def _train_encoders(self, orders: list[torch.Generator], on_step: OnStep) -> Losses:
        """The losses of each step."""
        steps, found = self._sampler.steps, []
        rates = self._stepper.rates(self.members[0].epoch, [step / steps for step in range(steps)])
        targets = [self._taught(member) or own for member, own in zip(self.members, self._train, strict=True)]
        resampled = [member.settings.resample for member in self.members]
        batches = self._sampler.batches(orders, targets, self._device, resampled)
        for batch, step_rates in zip(batches, rates, strict=True):
            on_step(True)
            found.append(self._stepper.step(batch, step_rates))
        on_step(False)
        return {name: torch.stack([step[name] for step in found], 1) for name in found[0]}

    def _taught(self, member: Member) -> Targets | None:
        """With a teacher, this epoch's labels and groups of the train rows."""
        if not member.settings.teacher:
            return None
        assert member.dataset.teacher is not None
        rng = np.random.default_rng(member.seed(member.epoch, Purpose.TEACHER))
        labels, groups = draw_targets(member.dataset.teacher, len(self._dataset.schema.classes), rng)
        return targets_of(self._dataset.train, member.settings.reweight, labels, groups)

    def _inputs(self, split: Split) -> Inputs:
        return Inputs(split, self._network.first_stage, self._device)

    @torch.no_grad()
    def _encode(self, inputs: Inputs, rows: np.ndarray) -> Tensor:
        """h before it is normalised. The first rows are repeated at the end, up to a whole number of runs."""
        index = torch.from_numpy(np.resize(rows, -(-len(rows) // ALIGNMENT) * ALIGNMENT)).to(self._device)
        chunks = (inputs.of(chunk[None]) for chunk in index.split(_CHUNK_ROWS))
        return torch.cat([self._network.encode(*chunk) for chunk in chunks], 2).float()

    @torch.no_grad()
    def _represent(self, inputs: Inputs, count: int, sample: Tensor) -> Tensor:
        return self._network.normalize(self._encode(inputs, np.arange(count)), sample)

    @torch.no_grad()
    def _points(self, losses: Losses, dev_h: Tensor, sample: Tensor) -> list[dict[str, float]]:
        """Each member's point on each curve. They are worked out on the host, one member at a time."""
        count, adversaries, guesses = len(self._dataset.dev), self._adversaries, None
        logits = self._network.head(dev_h).cpu().numpy()[..., :count]
        if adversaries is not None:
            labels = torch.from_numpy(np.resize(self._dataset.dev.labels, dev_h.shape[2])).to(self._device)
            chunks = zip(dev_h.split(_CHUNK_ROWS, 2), labels[None].split(_CHUNK_ROWS, 1), strict=True)
            scores = torch.cat([adversaries.logits(adversaries.inputs(*chunk)) for chunk in chunks], 2)
            guesses = scores.max(1).indices.cpu().numpy()[:, :count]
        steps = {name: values.cpu().numpy() for name, values in losses.items()}
        points = []
        for row, member in enumerate(self.members):
            span = slice(0) if adversaries is None else adversaries.spans[row]
            point = {
                name: float(steps[name][span if name == "adversary_loss" else row].mean(dtype=np.float64))
                for name in member.loss_names
            }
            own_guesses = None if guesses is None else guesses[span]
            point |= dev_scores(
                logits[row], own_guesses, self._dev[row], self._dev_group_weights, self._dataset.dev
            )
            if member.settings.track_attacker and all(map(math.isfinite, point.values())):
                point["dev_attacker_accuracy"] = self._attacker_accuracy(row, dev_h, sample)
            points.append(point)
        return points

    def _attacker_accuracy(self, row: int, dev_h: Tensor, sample: Tensor) -> float:
        member, fitted, dev = (
            self.members[row],
            self._dataset.attack or self._dataset.train,
            self._dataset.dev,
        )
        fitted_h, units = (
            self._represent(self._inputs(fitted), len(fitted), sample),
            member.model.architecture.width,
        )
        with torch.enable_grad():
            return fit_probe(
                fitted_h[row, -units:, : len(fitted)].T.cpu().numpy(),
                fitted.groups,
                dev_h[row, -units:, : len(dev)].T.cpu().numpy(),
                dev.groups,
                group_count=len(self._dataset.schema.groups),
                seed=member.seed(member.epoch, Purpose.ATTACKER),
                device=str(self._device),
            ).held_accuracy

    def _reinitialize_if_due(self, epochs_done: int) -> None:
        every = self._settings.reinitialize_every
        if self._adversaries is not None and every and epochs_done and epochs_done % every == 0:
            for member in self.members:
                member.reinitialize_adversaries(epochs_done)
            self._adversaries.stack.load()

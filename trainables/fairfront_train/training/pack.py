"""The training loop. It trains one or more trials as one network, an epoch at a time."""

import math
from collections.abc import Sequence
from itertools import accumulate, pairwise

import numpy as np
import torch
from torch import Tensor

from fairfront_train.datasets.dataset import Split
from fairfront_train.errors import Diverged
from fairfront_train.models.network import CHUNK_ROWS
from fairfront_train.nn.devices import tf32
from fairfront_train.nn.modes import mode, training
from fairfront_train.nn.tensors import keep_freed_memory
from fairfront_train.settings.packing import ALIGNMENT
from fairfront_train.training.batches import (
    BatchSampler,
    Supervision,
    adversary_weights,
    supervision_of,
    task_weights,
)
from fairfront_train.training.inputs import Inputs
from fairfront_train.training.member import ADVERSARIES, Member, Purpose
from fairfront_train.training.nested import train_nested
from fairfront_train.training.optimizers import PackOptimizer
from fairfront_train.training.probe import fit_probe
from fairfront_train.training.step import Losses, OnStep, Stepper
from fairfront_train.training.teacher import draw_targets

_CURVE_STATISTICS_ROWS = {False: 4096, True: 256}
"""By whether a Hugging Face model must read them."""


class Pack:
    """Its members have one `pack_key`, the same features, and as many epochs behind them.

    Each ends an epoch as it would have alone. Make a new pack when a member leaves.
    """

    def __init__(self, members: Sequence[Member]) -> None:
        keep_freed_memory()
        self.members, first = list(members), members[0]
        self._dataset, self._settings, self._device = first.dataset, first.settings, first.device
        self._stepper = Stepper(members)
        self._network = self._stepper.network
        self._joined = {n: o for n, o in self._stepper.optimizers.items() if isinstance(o, PackOptimizer)}
        self._sampler = BatchSampler(
            len(self._dataset.train), self._settings, self._dataset.text, aligned=first.packs
        )
        self._train_inputs, self._dev_inputs = self._stepper.train_inputs, self._inputs(self._dataset.dev)
        self._train, self._dev = (
            [supervision_of(split, member.settings.reweight) for member in members]
            for split in (self._dataset.train, self._dataset.dev)
        )
        dev = self._dataset.dev
        self._dev_group_weights = adversary_weights(
            dev.groups, task_weights(dev.labels, dev.groups, "none", dev.weights)
        )

    def run_epoch(self, on_step: OnStep = lambda _: None) -> dict[Member, Diverged]:
        """Adds a point to each member's curves, and returns the members that diverged instead."""
        first, network, count = self.members[0], self._network, len(self._dataset.train)
        epoch, nested = first.epoch, self._settings.schedule == "nested" and network.adversaries is not None
        orders = [member.generator(epoch, Purpose.ORDER) for member in self.members]
        seeds = [member.seed(epoch, Purpose.NOISE) for member in self.members]
        self._stepper.penalties.seed(seeds)
        with first.seeded(epoch, Purpose.NOISE), training(network, seeds), tf32():
            if not nested:
                self._reinitialize_if_due(epoch)
            first.fit_simple_method()
            losses = self._train_encoders(orders, on_step) if self._settings.model == "trained" else {}
            with mode(network, training=False):
                sampled = np.arange(
                    0, count, math.ceil(count / _CURVE_STATISTICS_ROWS[network.pretrained is not None])
                )
                sample = None if network.normalizer is None else self._encode(self._train_inputs, sampled)
                dev_h = self._represent(self._dev_inputs, len(self._dataset.dev), sample)
                if nested:
                    self._reinitialize_if_due(epoch + 1)
                    train = self._represent(self._train_inputs, count, sample), self._train
                    losses |= train_nested(
                        self._stepper, self.members, train, (dev_h, self._dev), orders, on_step
                    )
        for optimizer in self._joined.values():
            optimizer.store()
        diverged = {}
        for member, point in zip(self.members, self._points(losses, dev_h, sample), strict=True):
            try:
                member.end_epoch(point)
            except Diverged as error:
                diverged[member] = error
        return diverged

    def _train_encoders(self, orders: list[torch.Generator], on_step: OnStep) -> Losses:
        """The losses of each step."""
        steps = self._sampler.steps
        rates = self._stepper.rates(self.members[0].epoch, [step / steps for step in range(steps)])
        taught = [self._taught(member) or own for member, own in zip(self.members, self._train, strict=True)]
        resampled = [member.settings.resample for member in self.members]
        batches = self._sampler.batches(orders, taught, self._device, resampled)
        return self._stepper.run(self._stepper.step, batches, rates, on_step)

    def _taught(self, member: Member) -> Supervision | None:
        """With a teacher, this epoch's labels and groups of the train rows."""
        if not member.settings.teacher:
            return None
        assert member.dataset.teacher is not None
        rng = np.random.default_rng(member.seed(member.epoch, Purpose.TEACHER))
        labels, groups = draw_targets(
            member.dataset.teacher, outputs := self._network.architecture.outputs, rng
        )
        # A number keeps its own range, and the loss reads the teacher's estimate of it.
        return supervision_of(
            self._dataset.train, member.settings.reweight, labels if outputs > 1 else None, groups
        )

    def _inputs(self, split: Split) -> Inputs:
        return Inputs(split, self._network.first_stage, self._device)

    @torch.no_grad()
    def _encode(self, inputs: Inputs, rows: np.ndarray) -> Tensor:
        """h before it is normalised. The first rows are repeated at the end, up to a whole number of runs."""
        index = torch.from_numpy(np.resize(rows, -(-len(rows) // ALIGNMENT) * ALIGNMENT)).to(self._device)
        chunks = (
            inputs.of(chunk[None]).expand(len(self.members), -1, -1) for chunk in index.split(CHUNK_ROWS)
        )
        return torch.cat([self._network.encode(chunk) for chunk in chunks], 2).float()

    @torch.no_grad()
    def _represent(self, inputs: Inputs, count: int, sample: Tensor | None) -> Tensor:
        return self._network.normalize(self._encode(inputs, np.arange(count)), sample)

    @torch.no_grad()
    def _points(self, losses: Losses, dev_h: Tensor, sample: Tensor | None) -> list[dict[str, float]]:
        """Each member's point on each curve. They are worked out on the host, one member at a time."""
        network, dev = self._network, self._dataset.dev
        scores = network.head(dev_h).cpu().numpy()[..., : len(dev)]
        if network.adversaries is not None:
            labels = torch.from_numpy(np.resize(dev.labels, dev_h.shape[2])).to(self._device)
            is_right = network.guess_groups(dev_h, labels)[:, : len(dev)] == dev.groups
            spans = [slice(*ends) for ends in pairwise([0, *accumulate(network.adversaries.counts)])]
        steps = {name: values.cpu().numpy() for name, values in losses.items()}
        points = []
        for row, member in enumerate(self.members):
            point = {
                name: float(steps[name][spans[row] if name == "adversary_loss" else row].mean(dtype=float))
                for name in member.loss_names
            }
            point |= network.target.curves(scores[row], dev, self._dev[row].task_weights)
            if network.adversaries is not None:
                weighted = is_right[spans[row]] * self._dev_group_weights
                point["dev_adversary_accuracy"] = float(weighted.mean(dtype=float))
            if member.settings.track_attacker and all(map(math.isfinite, point.values())):
                point["dev_attacker_accuracy"] = self._attacker_accuracy(row, dev_h, sample)
            points.append(point)
        return points

    def _attacker_accuracy(self, row: int, dev_h: Tensor, sample: Tensor | None) -> float:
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
        if self._network.adversaries is not None and every and epochs_done and epochs_done % every == 0:
            for member in self.members:
                member.reinitialize_adversaries(epochs_done)
            if ADVERSARIES in self._joined:
                self._joined[ADVERSARIES].load()

"""One trial's training as it stands between epochs: its weights, optimisers, curves and checkpoint."""

import copy
import math
from contextlib import AbstractContextManager
from enum import IntEnum
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from fairfront_train.datasets.dataset import Dataset
from fairfront_train.errors import Diverged
from fairfront_train.models.adversaries import Adversaries
from fairfront_train.models.encoders.mlp import MlpEncoder
from fairfront_train.models.modes import seeded
from fairfront_train.models.network import Architecture, Network
from fairfront_train.settings import TrainSettings
from fairfront_train.settings.packing import trains_alone
from fairfront_train.training.batches import load_rows
from fairfront_train.training.finishing import finish
from fairfront_train.training.optimizers import AdamW, Momentum, Optimizer


class Purpose(IntEnum):
    """Each has its own stream of random numbers."""

    WEIGHTS, ORDER, NOISE, NEW_ADVERSARIES, ATTACKER, ERASER, TEACHER = range(7)


class Member:
    """A `Pack` trains it. It reads the train and dev rows, and never the test rows.

    All randomness follows from the seed and the epoch's number. So a checkpoint holds no generator, and can
    be resumed on any device and with any companions.
    """

    def __init__(self, dataset: Dataset, settings: TrainSettings, *, seed: int, device: str) -> None:
        self.dataset, self.settings, self.device = dataset, settings, torch.device(device)
        self._seed = seed
        architecture = Architecture.from_settings(
            settings,
            inputs=dataset.train.features.shape[1],
            classes=len(dataset.schema.classes),
            groups=len(dataset.schema.groups),
            text=dataset.text,
            table=dataset.table,
            module=dataset.code.module,
            row_shape=dataset.row_shape,
        )
        # It stays on the host, since a pack trains copies of its dense layers.
        self.model = Network(architecture, self.generator(0, Purpose.WEIGHTS))
        self.model.load_pretrained(dataset.text)
        architecture.encoder.fit_first_stage(self.model.encoder, dataset.train)
        self.is_dense = isinstance(self.model.encoder, MlpEncoder)
        if not self.is_dense:
            self.model.encoder.to(self.device)
        self.optimizers = _optimizers(self.model, settings)
        self.curves: dict[str, list[float]] = {}
        self._best: dict[str, Tensor] | None = None

    @property
    def epoch(self) -> int:
        """The number of epochs done."""
        return len(self.curves.get("dev_loss", ()))

    @property
    def finished(self) -> bool:
        stalled = self._best is not None and self._epochs_since_best() >= self.settings.patience
        return stalled or self.epoch >= (1 if self.settings.model == "random" else self.settings.epochs)

    @property
    def stacks(self) -> bool:
        return self.is_dense and not trains_alone(self.settings)

    @property
    def loss_names(self) -> list[str]:
        """The training losses that it has curves of."""
        settings = self.settings
        if settings.model == "random":
            return []
        names = [
            "task",
            *["adversary"] * (settings.k > 0),
            *["difference"] * (settings.k > 1 and settings.lambda_diff > 0),
        ]
        return [f"{name}_loss" for name in (*names, *(penalty.name for penalty in settings.penalties))]

    def update_encoder(self, gradients: dict[Any, Tensor | None], lr: float) -> None:
        """One step of an encoder that is not dense."""
        for name, ratio in (("task", 1.0), ("pretrained", self.settings.pretrained_lr / self.settings.lr)):
            if optimizer := self.optimizers.get(name):
                optimizer.update([gradients.get(parameter) for parameter in optimizer.parameters], lr * ratio)

    def end_epoch(self, point: dict[str, float]) -> None:
        """Adds a point to each curve, or raises `Diverged`."""
        if broken := [name for name, value in point.items() if not math.isfinite(value)]:
            raise Diverged(f"{broken[0]} is not finite in epoch {self.epoch + 1}. Try a lower lr or λ.")
        for name, value in point.items():
            self.curves.setdefault(name, []).append(value)
        if self.settings.keeps_best and self._epochs_since_best() == 0:
            self._best = copy.deepcopy(dict(self.model.state_dict()))

    def network(self) -> Network:
        """A copy of the kept epoch's model, finished and on the device."""
        network = copy.deepcopy(self.model)
        if self._best is not None:
            network.load_state_dict(self._best)
        dataset, reweight = self.dataset, self.settings.reweight
        train, dev = (load_rows(split, reweight, self.device) for split in (dataset.train, dataset.dev))
        with self.seeded(0, Purpose.ERASER):
            finish(network.to(self.device), self.settings, dataset, train, dev)
        return network

    def state_dict(self) -> dict[str, Any]:
        """Tensors and plain values. Later training changes them, so save them at once."""
        optimizers = {name: optimizer.state_dict() for name, optimizer in self.optimizers.items()}
        network = dict(self.model.state_dict())
        return {"network": network, "optimizers": optimizers, "best": self._best, "curves": self.curves}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.model.load_state_dict(state["network"])
        for name, optimizer in self.optimizers.items():
            optimizer.load_state_dict(state["optimizers"][name])
        self._best, self.curves = copy.deepcopy((state["best"], state["curves"]))

    def reinitialize_adversaries(self, epochs_done: int) -> None:
        assert self.model.adversaries is not None
        with seeded(self.seed(epochs_done, Purpose.NEW_ADVERSARIES), torch.device("cpu")):
            fresh = Adversaries(self.model.architecture.width, self.model.adversaries.config)
        self.model.adversaries.load_state_dict(fresh.state_dict())
        self.optimizers["adversaries"].reset()

    def seed(self, epoch: int, purpose: Purpose) -> int:
        return int(np.random.SeedSequence([self._seed % 2**64, epoch, purpose]).generate_state(1)[0])

    def generator(self, epoch: int, purpose: Purpose) -> torch.Generator:
        return torch.Generator().manual_seed(self.seed(epoch, purpose))

    def seeded(self, epoch: int, purpose: Purpose) -> AbstractContextManager[None]:
        return seeded(self.seed(epoch, purpose), self.device)

    def _epochs_since_best(self) -> int:
        # Cross-entropy rises with overconfidence while accuracy still improves, and so picks a weak model.
        # Accuracy itself is noisy, and flat while a rare class is being learned.
        return self.epoch - 1 - int(np.argmin(self.curves["dev_brier"]))


def _optimizers(network: Network, settings: TrainSettings) -> dict[str, Optimizer]:
    kind = {"adamw": AdamW, "momentum": Momentum}[settings.optimizer]
    pretrained = [] if network.pretrained is None else _trainable(network.pretrained)
    apart = set(map(id, pretrained))
    fresh = [p for p in _trainable(network.encoder, network.head) if id(p) not in apart]
    optimizers: dict[str, Optimizer] = {"task": kind(fresh, weight_decay=settings.weight_decay)}
    if pretrained:
        optimizers["pretrained"] = kind(pretrained, weight_decay=settings.weight_decay)
    if network.adversaries is not None:
        optimizers["adversaries"] = kind(network.adversaries.parameters(), weight_decay=0.0)
    return optimizers


def _trainable(*modules: nn.Module) -> list[nn.Parameter]:
    return [parameter for module in modules for parameter in module.parameters() if parameter.requires_grad]

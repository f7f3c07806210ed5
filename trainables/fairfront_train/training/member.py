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
from fairfront_train.models import migration
from fairfront_train.models.architecture import Architecture
from fairfront_train.models.encoders.base import PackedEncoder
from fairfront_train.models.network import Network
from fairfront_train.models.storage import FORMAT
from fairfront_train.nn.adversaries import Adversaries
from fairfront_train.nn.devices import avoid_compilers
from fairfront_train.nn.modes import seeded
from fairfront_train.nn.packing import can_join
from fairfront_train.settings import TrainSettings
from fairfront_train.settings.packing import pack_key
from fairfront_train.training.finishing import finish
from fairfront_train.training.optimizers import Optimizer
from fairfront_train.training.simple import fit_linear, fit_logistic, fit_trees

ADVERSARIES = "adversaries"
"""The name of their optimiser."""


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
        if self.device.type != "cpu":
            avoid_compilers()
        self.model = Network(Architecture.of(settings, dataset), self.seed(0, Purpose.WEIGHTS))
        self.model.load_pretrained(dataset.text, is_new=True)
        self.model.architecture.encoder.fit_first_stage(self.model.encoder, dataset.train)
        cells = len(dataset.schema.classes) * len(dataset.schema.groups)
        self.packs = (
            pack_key(settings, cells, on_gpu=self.device.type != "cpu") is not None
            and isinstance(self.model.encoder, PackedEncoder)
            and can_join(self.model)
            # BLAS has other routines for a single input, and they depend on the pack's size.
            and dataset.train.features.shape[1] > 1
        )
        """Whether it can have companions. Its network then stays on the host, as its slice of the pack."""
        if not self.packs:
            self.model.to(self.device)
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
        return stalled or self.epoch >= self.settings.most_epochs

    @property
    def loss_names(self) -> list[str]:
        """The training losses that it has curves of."""
        settings = self.settings
        if settings.model != "trained":
            return []
        names = [
            "task",
            *["adversary"] * (settings.k > 0),
            *["difference"] * (settings.k > 1 and settings.lambda_diff > 0),
        ]
        return [f"{name}_loss" for name in (*names, *(penalty.name for penalty in settings.penalties))]

    def fit_simple_method(self) -> None:
        if self.settings.model == "trees":
            fit_trees(self.model, self.settings, self.dataset)
        elif self.settings.model == "logistic":
            fit_logistic(self.model, self.settings, self.dataset)
        elif self.settings.model == "linear":
            fit_linear(self.model, self.settings, self.dataset)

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
        with self.seeded(0, Purpose.ERASER):
            finish(network.to(self.device), self.settings, self.dataset)
        return network

    def state_dict(self) -> dict[str, Any]:
        """Tensors and plain values. Later training changes them, so save them at once."""
        optimizers = {name: optimizer.state_dict() for name, optimizer in self.optimizers.items()}
        state = {"network": dict(self.model.state_dict()), "optimizers": optimizers, "best": self._best}
        return state | {"curves": self.curves, "format": FORMAT}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if "format" not in state:
            state = migration.checkpoint(state, self.model)
        self.model.load_state_dict(state["network"])
        for name, optimizer in self.optimizers.items():
            optimizer.load_state_dict(state["optimizers"][name])
        self._best, self.curves = copy.deepcopy((state["best"], state["curves"]))

    def reinitialize_adversaries(self, epochs_done: int) -> None:
        assert self.model.adversaries is not None
        with seeded(self.seed(epochs_done, Purpose.NEW_ADVERSARIES), torch.device("cpu")):
            fresh = Adversaries(self.model.architecture.width, self.model.adversaries.config)
        self.model.adversaries.load_state_dict(fresh.state_dict())
        for tensor in self.optimizers[ADVERSARIES].state_dict():
            tensor.zero_()

    def seed(self, epoch: int, purpose: Purpose) -> int:
        return int(np.random.SeedSequence([self._seed % 2**64, epoch, purpose]).generate_state(1)[0])

    def generator(self, epoch: int, purpose: Purpose) -> torch.Generator:
        return torch.Generator().manual_seed(self.seed(epoch, purpose))

    def seeded(self, epoch: int, purpose: Purpose) -> AbstractContextManager[None]:
        return seeded(self.seed(epoch, purpose), self.device)

    def _epochs_since_best(self) -> int:
        return self.epoch - 1 - int(np.argmin(self.curves[self.model.target.stopping_curve]))


def _optimizers(network: Network, settings: TrainSettings) -> dict[str, Optimizer]:
    pretrained = [] if network.pretrained is None else _trainable(network.pretrained)
    apart = set(map(id, pretrained))
    fresh = [p for p in _trainable(network.encoder, network.head) if id(p) not in apart]
    optimizers = {"task": Optimizer(fresh, settings.optimizer, settings.weight_decay)}
    if pretrained:
        optimizers["pretrained"] = Optimizer(
            pretrained, settings.optimizer, settings.weight_decay, decays_vectors=False
        )
    if network.adversaries is not None:
        optimizers[ADVERSARIES] = Optimizer(network.adversaries.parameters(), settings.optimizer)
    return optimizers


def _trainable(*modules: nn.Module) -> list[nn.Parameter]:
    return [parameter for module in modules for parameter in module.parameters() if parameter.requires_grad]

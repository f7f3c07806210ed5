"""Training one model, an epoch at a time."""

import copy
import math
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from fairfront_train.batches import Epochs, load_rows
from fairfront_train.datasets.dataset import Dataset
from fairfront_train.erasers import fit_leace
from fairfront_train.errors import Diverged
from fairfront_train.losses import weighted_cross_entropy
from fairfront_train.network import Architecture, Network
from fairfront_train.settings import TrainSettings
from fairfront_train.step import Stepper
from fairfront_train.tensors import keep_freed_memory

_CURVE_STATISTICS_ROWS = 4096
_HEAD_ITERATIONS = 100
_CPU = torch.device("cpu")


class Trainer:
    """Reads the train and dev rows only.

    All randomness follows from the seed and the epoch's number. So a checkpoint holds no generator, and can
    be taken up on any device.
    """

    def __init__(self, dataset: Dataset, settings: TrainSettings, *, seed: int, device: str) -> None:
        keep_freed_memory()
        self._settings, self._seed, self._device = settings, seed, torch.device(device)
        self._train = load_rows(dataset.train, settings.reweight, self._device)
        self._dev = load_rows(dataset.dev, settings.reweight, self._device)
        self._dev_group_weights = load_rows(dataset.dev, "none", self._device).adversary_weights
        self._epochs = Epochs(self._train, settings)
        groups = len(dataset.schema.groups)
        architecture = Architecture.from_settings(
            settings,
            inputs=dataset.train.features.shape[1],
            classes=len(dataset.schema.classes),
            groups=groups,
        )
        self._network = Network(architecture, self._generator(_CPU, 0, 0)).to(self._device)
        self._stepper = Stepper(self._network, settings, groups)
        self._best: dict[str, Tensor] | None = None
        self.curves: dict[str, list[float]] = {}

    @property
    def epoch(self) -> int:
        """The number of epochs done."""
        return len(self.curves.get("dev_loss", ()))

    @property
    def finished(self) -> bool:
        stalled = self._best is not None and self._epochs_since_best() >= self._settings.patience
        return stalled or self.epoch >= self._settings.epochs

    def run_epoch(self) -> dict[str, float]:
        """Train for one epoch, and return the point that it adds to each curve."""
        steps = self._epochs.steps
        first_step, all_steps = self.epoch * steps, self._settings.epochs * steps
        order, noise = self._generator(_CPU, self.epoch, 1), self._generator(self._device, self.epoch, 2)
        losses = [
            self._stepper.step(batch, step / all_steps, noise)
            for step, batch in enumerate(self._epochs.batches(order), first_step)
        ]
        means = {name: torch.stack([step[name] for step in losses]).mean() for name in losses[0]}
        point = {name: value.item() for name, value in (means | self._score_dev()).items()}

        if broken := [name for name, value in point.items() if not math.isfinite(value)]:
            raise Diverged(f"{broken[0]} is not finite in epoch {self.epoch + 1}. Try a lower lr or λ.")
        for name, value in point.items():
            self.curves.setdefault(name, []).append(value)
        if self._settings.keeps_best and self._epochs_since_best() == 0:
            self._best = copy.deepcopy(dict(self._network.state_dict()))
        return point

    def network(self) -> Network:
        """A copy of the kept epoch's model, with its normalisation and eraser fitted on all training rows."""
        network = copy.deepcopy(self._network)
        if self._best is not None:
            network.load_state_dict(self._best)
        train = self._train
        network.fit_normalizer(train.features, self._settings.normalization)
        if network.eraser is not None:
            h = network.represent(train.features)
            network.eraser.assign(fit_leace(h, train.groups, train.adversary_weights))
            self._refit_head(network, network.eraser(h))
        return network

    def state_dict(self) -> dict[str, Any]:
        """A snapshot of tensors and plain values, which later training leaves as it is."""
        optimizers = {name: optimizer.state_dict() for name, optimizer in self._stepper.optimizers.items()}
        network = dict(self._network.state_dict())
        return copy.deepcopy(
            {"network": network, "optimizers": optimizers, "best": self._best, "curves": self.curves}
        )

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._network.load_state_dict(state["network"])
        for name, optimizer in self._stepper.optimizers.items():
            optimizer.load_state_dict(state["optimizers"][name])
        self._best, self.curves = copy.deepcopy((state["best"], state["curves"]))

    def _generator(self, device: torch.device, epoch: int, purpose: int) -> torch.Generator:
        (seed,) = np.random.SeedSequence([self._seed % 2**64, epoch, purpose]).generate_state(1)
        return torch.Generator(device).manual_seed(int(seed))

    def _epochs_since_best(self) -> int:
        # Cross-entropy rises with overconfidence while accuracy still improves, and so picks a weak model.
        # Accuracy itself is noisy, and flat while a rare class is being learned.
        return self.epoch - 1 - int(np.argmin(self.curves["dev_brier"]))

    @torch.no_grad()
    def _score_dev(self) -> dict[str, Tensor]:
        network, dev = self._network, self._dev
        sample = self._train.features[:: math.ceil(len(self._train.labels) / _CURVE_STATISTICS_ROWS)]
        network.fit_normalizer(sample, self._settings.normalization)
        h = network.represent(dev.features)
        logits = network.head(h)
        errors = logits.softmax(1) - functional.one_hot(dev.labels, logits.shape[1])
        scores = {
            "dev_loss": weighted_cross_entropy(logits.T[None], dev.labels, dev.task_weights),
            "dev_brier": (errors.square().sum(1) * dev.task_weights).mean(),
            "dev_accuracy": (logits.argmax(1) == dev.labels).float().mean(),
        }
        if (guesses := network.guess_groups(h, dev.labels)) is not None:
            scores["dev_adversary_accuracy"] = ((guesses == dev.groups) * self._dev_group_weights).mean()
        return scores

    def _refit_head(self, network: Network, h: Tensor) -> None:
        """The trained head leans on what was erased."""
        optimizer = torch.optim.LBFGS(
            network.head.parameters(), max_iter=_HEAD_ITERATIONS, line_search_fn="strong_wolfe"
        )

        def loss() -> Tensor:
            optimizer.zero_grad()
            value = weighted_cross_entropy(
                network.head(h).T[None], self._train.labels, self._train.task_weights
            )
            # A unit Gaussian prior keeps the weights finite where the training rows are separable.
            value = value + network.head.weight.square().sum() / (2 * len(h))
            value.backward()
            return value

        optimizer.step(loss)

"""A trial that trains no network. Its h is its input after an eraser, which it fits an epoch at a time."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fairfront_train.datasets.dataset import UNKNOWN, Dataset
from fairfront_train.errors import Diverged
from fairfront_train.methods.base import Progress
from fairfront_train.nn.erasure import Erasure, Round
from fairfront_train.nn.tensors import resident
from fairfront_train.settings import TrainSettings
from fairfront_train.training.batches import adversary_weights, eraser_rows
from fairfront_train.training.member import Member, Purpose
from fairfront_train.training.step import OnStep

_CURVE_ROWS = 1024


class ErasingMember(Member):
    """It is its own pack."""

    def __init__(self, dataset: Dataset, settings: TrainSettings, *, seed: int, device: str) -> None:
        super().__init__(dataset, settings, seed=seed, device=device)
        self.members, self._eraser = list[Member]([self]), settings.chosen_eraser
        self._epochs: Iterator[Progress] | None = None
        self._passed: tuple[int, Tensor] | None = None
        """How many stages the curves' rows have passed, and their components since."""

    @torch.no_grad()
    def run_epoch(self, on_step: OnStep = lambda _: None) -> dict[Member, Diverged]:
        losses: dict[str, float] = {}
        if self._eraser is not None:
            if self._epochs is None:
                h = resident(self.dataset.train.features, self.device)
                rows = eraser_rows(self.dataset, self.settings, self.device)
                self._epochs = self._eraser.fit_by_epoch(h, *rows, self.model.eraser)
            on_step(True)
            with self.seeded(self.epoch, Purpose.ERASER):
                self.model.eraser, losses = next(self._epochs)
            on_step(False)
        try:
            self.end_epoch(losses | self._dev_point())
        except Diverged as error:
            return {self: error}
        return {}

    def _dev_point(self) -> dict[str, float]:
        dev, eraser = self.dataset.dev, self.model.eraser
        rows = slice(None, None, len(dev) // _CURVE_ROWS + 1)
        x, groups = resident(dev.features, self.device)[rows], dev.groups[rows]
        point = {}
        if isinstance(eraser, Erasure) and eraser.stages and isinstance(last := eraser.stages[-1], Round):
            passed, z = self._passed or (0, eraser.components(x, stages=slice(0)))
            self._passed = len(eraser.stages) - 1, (z := eraser.moved(z, stages=slice(passed, -1)))
            h, guesses = eraser.mapped_back(last(z)), last.read(z)[0].argmax(1).cpu().numpy()
            if (groups != UNKNOWN).any():
                weights = adversary_weights(groups, np.ones(len(groups)))
                point["dev_adversary_accuracy"] = float(((guesses == groups) * weights).mean())
        else:
            h = x if eraser is None else eraser(x)
        moved, spread = (float((x.double() - other).square().sum()) for other in (h, x.mean(0)))
        return {"dev_loss": moved / (spread or 1)} | point

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"eraser": self.model.eraser and self.model.eraser.config}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if self._eraser is not None:
            self.model.eraser = self._eraser.module()(**state["eraser"]).to(self.device)
        super().load_state_dict(state)

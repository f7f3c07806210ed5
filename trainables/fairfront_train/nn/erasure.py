"""The stored form of the non-linear erasers: stages that move each row among its principal components."""

from typing import Any, Self

import torch
from torch import Tensor, nn

from fairfront_train.nn.fitted import Fitted

FOLDS = 3


def _buffers(module: nn.Module, dtype: torch.dtype = torch.float32, /, **shapes: tuple[int, ...]) -> None:
    for name, shape in shapes.items():
        module.register_buffer(name, torch.zeros(shape, dtype=dtype))


class Transport(Fitted):
    """Carries each group's Gaussian to the pooled one. A row follows its estimate of the group."""

    weights: Tensor
    biases: Tensor
    """Those of a logistic regression of the group, for each fold."""
    offsets: Tensor
    maps: Tensor
    """What each of the groups in `mapped` adds to a row, side by side. Other groups are only shifted."""
    mapped: Tensor

    def __init__(self, rank: int, groups: int, maps: int) -> None:
        super().__init__(rank=rank, groups=groups, maps=maps)
        _buffers(self, weights=(FOLDS, rank, groups), biases=(FOLDS, groups))
        _buffers(self, offsets=(groups, rank), maps=(rank, maps * rank))
        _buffers(self, torch.int64, mapped=(maps,))

    def logits(self, z: Tensor, folds: Tensor | None = None) -> Tensor:
        """With each row's fold, by the model that was not fitted on it. Otherwise by the models' mean."""
        if folds is None:
            return z @ self.weights.mean(0) + self.biases.mean(0)
        return (z @ self.weights + self.biases[:, None])[folds, torch.arange(len(z), device=z.device)]

    def forward(self, z: Tensor, folds: Tensor | None = None) -> Tensor:
        chances = self.logits(z, folds).softmax(1)
        moves = (z @ self.maps).unflatten(1, (self.config["maps"], self.config["rank"]))
        return z + chances @ self.offsets + (moves * chances.index_select(1, self.mapped)[:, :, None]).sum(1)


class Round(Fitted):
    """Moves each row towards where some adversaries, joined as one hidden layer, cannot tell its group.

    With f their logits less their mean, and g the gradient of |f|, the step is −|f| Σg / (gᵀΣg + ε). That is
    Newton's step in the metric of Σ⁻¹, and it is short where the adversaries are flat.
    """

    weight: Tensor
    bias: Tensor
    readout: Tensor
    readout_bias: Tensor
    directions: Tensor
    """Σ times each unit's weights, and the strength λ."""
    gram: Tensor
    damping: Tensor

    def __init__(self, rank: int, groups: int, units: int) -> None:
        super().__init__(rank=rank, groups=groups, units=units)
        _buffers(self, weight=(rank, units), bias=(units,), readout=(units, groups), readout_bias=(groups,))
        _buffers(self, directions=(units, rank), gram=(units, units), damping=())

    def read(self, z: Tensor) -> tuple[Tensor, Tensor]:
        """The logits, and the slope of each unit's SiLU."""
        values = torch.addmm(self.bias, z, self.weight)
        gates = values.sigmoid()
        hidden = values * gates
        return torch.addmm(self.readout_bias, hidden, self.readout), gates + hidden * (1 - gates)

    def newton(self, z: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """|f|, g as a mix of the units' weights, and gᵀΣg."""
        logits, slopes = self.read(z)
        size = logits.square().sum(1, keepdim=True).sqrt()
        mix = slopes * ((logits / (size + 1e-12)) @ self.readout.T)
        return size, mix, ((mix @ self.gram) * mix).sum(1, keepdim=True)

    def forward(self, z: Tensor, folds: Tensor | None = None) -> Tensor:
        size, mix, steepness = self.newton(z)
        return torch.addmm(z, mix * (size / (steepness + self.damping)), self.directions, alpha=-1)


class Erasure(Fitted):
    """Projects a row on the leading components, moves it stage by stage, and maps it back to its input."""

    mean: Tensor
    basis: Tensor
    matrix: Tensor
    offset: Tensor

    def __init__(self, width: int, rank: int, stages: list[dict[str, Any]]) -> None:
        super().__init__(width=width, rank=rank, stages=list(stages))
        self.stages = nn.ModuleList((Round if "units" in own else Transport)(**own) for own in stages)
        _buffers(self, mean=(width,), basis=(width, rank))
        # In float32, rounding would fill the empty directions with noise, which would distract attackers.
        _buffers(self, torch.float64, matrix=(rank, width), offset=(width,))

    def append(self, stage: Fitted) -> Self:
        self.stages.append(stage)
        self.config["stages"].append(stage.config)
        return self

    def components(self, h: Tensor, folds: Tensor | None = None, stages: slice = slice(None)) -> Tensor:
        return self.moved((h - self.mean) @ self.basis, folds, stages)

    def moved(self, z: Tensor, folds: Tensor | None = None, stages: slice = slice(None)) -> Tensor:
        for stage in list(self.stages)[stages]:
            z = stage(z, folds)
        return z

    def mapped_back(self, z: Tensor) -> Tensor:
        return torch.addmm(self.offset, z.double(), self.matrix).to(z.dtype)

    def forward(self, h: Tensor) -> Tensor:
        return self.mapped_back(self.components(h))

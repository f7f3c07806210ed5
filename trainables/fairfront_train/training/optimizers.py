"""Optimisers that call torch's fused kernels directly.

They leave out `torch.optim.Optimizer`, whose bookkeeping takes almost as long as a small model's update, and
they accept sparse gradients. benchmarks/handwritten.py measures both gains.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import ClassVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.optim.adamw import adamw
from torch.optim.sgd import sgd

Gradients = list[Tensor | None]

# The defaults of DyNet's momentum trainer, with which Elazar and Goldberg trained.
_MOMENTUM = 0.9
_LONGEST_GRADIENT = 5.0


class Optimizer(ABC):
    """Updates parameters from given gradients. A sparse gradient updates only its own embedding rows."""

    _MOMENTS: ClassVar[int]

    def __init__(self, parameters: Iterable[Tensor], *, weight_decay: float) -> None:
        self.parameters = list(parameters)
        self._weight_decay = weight_decay
        self._moments = [[torch.zeros_like(p) for p in self.parameters] for _ in range(self._MOMENTS)]
        self._steps = [parameter.new_zeros(()) for parameter in self.parameters]
        self._arrays: dict[Tensor, list[NDArray[np.float32]]] = {}

    @torch.no_grad()
    def update(self, gradients: Gradients, lr: float) -> None:
        entries, gathered = [], []
        for gradient, step, *whole in zip(
            gradients, self._steps, self.parameters, *self._moments, strict=True
        ):
            if gradient is None:
                continue
            if gradient.is_sparse:
                gradient = gradient.coalesce()
                rows = gradient.indices()[0]
                parts = [tensor.index_select(0, rows) for tensor in whole]
                gathered += [(tensor, rows, part) for tensor, part in zip(whole, parts, strict=True)]
                gradient, whole = gradient.values(), parts
            # The fused kernel assumes that a gradient has its parameter's memory layout.
            entries.append((gradient.contiguous(), step, *whole))
        if not entries:
            return
        given, steps, parameters, *moments = map(list, zip(*entries, strict=True))
        self._kernel(parameters, given, moments, steps, lr)
        for tensor, rows, part in gathered:
            tensor.index_copy_(0, rows, part)

    def arrays(self, parameter: Tensor) -> list[NDArray[np.float32]]:
        """Views of a parameter on the host, of its moments, and of its count of steps."""
        if parameter not in self._arrays:
            place = [id(own) for own in self.parameters].index(id(parameter))
            state = [parameter.detach(), *(moment[place] for moment in self._moments), self._steps[place]]
            self._arrays[parameter] = [tensor.numpy() for tensor in state]
        return self._arrays[parameter]

    def reset(self) -> None:
        for tensor in self.state_dict():
            tensor.zero_()

    def state_dict(self) -> list[Tensor]:
        return [*(tensor for moment in self._moments for tensor in moment), *self._steps]

    def load_state_dict(self, state: Sequence[Tensor]) -> None:
        for own, saved in zip(self.state_dict(), state, strict=True):
            own.copy_(saved)

    @abstractmethod
    def _kernel(
        self,
        parameters: list[Tensor],
        gradients: list[Tensor],
        moments: list[list[Tensor]],
        steps: list[Tensor],
        lr: float,
    ) -> None:
        """Updates these parameters and their moments in place."""


class AdamW(Optimizer):
    _MOMENTS = 2

    def _kernel(
        self,
        parameters: list[Tensor],
        gradients: list[Tensor],
        moments: list[list[Tensor]],
        steps: list[Tensor],
        lr: float,
    ) -> None:
        means, squares = moments
        adamw(
            parameters,
            gradients,
            means,
            squares,
            [],
            steps,
            fused=True,
            amsgrad=False,
            beta1=0.9,
            beta2=0.999,
            lr=lr,
            weight_decay=self._weight_decay,
            eps=1e-8,
            maximize=False,
        )


class Momentum(Optimizer):
    _MOMENTS = 1

    def _kernel(
        self,
        parameters: list[Tensor],
        gradients: list[Tensor],
        moments: list[list[Tensor]],
        steps: list[Tensor],
        lr: float,
    ) -> None:
        sgd(
            parameters,
            gradients,
            list(moments[0]),
            fused=True,
            weight_decay=self._weight_decay,
            momentum=_MOMENTUM,
            lr=lr,
            dampening=0.0,
            nesterov=False,
            maximize=False,
        )


def summed_and_clipped(gradients: Gradients, rows: int) -> Gradients:
    """Turn the gradients of a mean over rows into those of the sum, and clip their joint norm."""
    gradients = [g.coalesce() if g is not None and g.is_sparse else g for g in gradients]
    values = [g.values() if g.is_sparse else g for g in gradients if g is not None]
    scale = (_LONGEST_GRADIENT / torch.nn.utils.get_total_norm(values)).clamp_max(rows)
    return [None if gradient is None else gradient * scale for gradient in gradients]

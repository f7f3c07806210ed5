"""The dense layers of several models in one buffer, which an optimiser updates at once."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from fairfront_train.training.optimizers import AdamW, Optimizer

# With whole runs of this many values, no row meets the scalar tail of a vectorised loop.
_RUN = 64


class Slot(NamedTuple):
    """Where one model's parameter lies in a stack."""

    parameter: Tensor
    owner: Optimizer
    """The model's own optimiser, which holds the parameter's moments between epochs."""
    part: int
    place: tuple[Any, ...]


class Stack:
    """Each row holds one model. `parts` are each layer's weights, rows × outputs × inputs, and its biases.

    A smaller model is padded with zeros. It needs no mask: a unit with no weights gets no gradient.
    """

    def __init__(
        self,
        rows: int,
        layers: Sequence[tuple[int, int]],
        slots: Sequence[Slot],
        *,
        weight_decays: Sequence[float],
        device: torch.device,
    ) -> None:
        """`layers` are the outputs and inputs of each."""
        self._shapes = [shape for outputs, inputs in layers for shape in ((outputs, inputs), (outputs, 1))]
        self._slots = slots
        size = sum(-(-outputs * inputs // _RUN) * _RUN for outputs, inputs in self._shapes)
        self.values, self.gradients = (torch.zeros(rows, size, device=device) for _ in range(2))
        self.parts = [part.detach().requires_grad_() for part in self._split(self.values)]
        self._gradient_parts = list(self._split(self.gradients))
        self._decays = torch.tensor(weight_decays, device=device)[:, None]
        kind = type(slots[0].owner)
        # torch's fused Adam has one learning rate. So it finds the direction, which each row then scales.
        self._direction = torch.zeros_like(self.values) if kind is AdamW else None
        self._optimizer = (
            kind([self.values], weight_decay=weight_decays[0])
            if self._direction is None
            else kind([self._direction], weight_decay=0.0)
        )
        self.load()

    @property
    def layers(self) -> list[tuple[Tensor, Tensor]]:
        return list(zip(self.parts[::2], self.parts[1::2], strict=True))

    @property
    def starts(self) -> list[int]:
        """Where each part begins in a row."""
        return [part.storage_offset() for part in self.parts]

    def gather(self, gradients: Sequence[Tensor]) -> Tensor:
        """The parts' gradients as one buffer, laid out as `values` is."""
        for part, gradient in zip(self._gradient_parts, gradients, strict=True):
            part.copy_(gradient)
        return self.gradients

    def update(self, gradients: Tensor, lr: Tensor) -> None:
        """`lr` is rows × 1."""
        if self._direction is None:
            self._optimizer.update([gradients], float(lr[0]))
            return
        self._direction.zero_()
        self._optimizer.update([gradients], 1.0)
        self.values.addcmul_(self._direction.addcmul_(self.values, self._decays, value=-1), lr)

    def load(self) -> None:
        """Takes the models' weights and moments."""
        *buffers, steps = self._state()
        for number, buffer in enumerate(buffers):
            host = np.zeros(buffer.shape, np.float32)
            parts = list(self._split(host))
            for slot in self._slots:
                parts[slot.part][slot.place] = _arrays(slot)[number]
            buffer.copy_(torch.from_numpy(host))
        steps.fill_(float(_arrays(self._slots[0])[-1]))

    def store(self) -> None:
        """Gives the models their weights and moments back, with one copy from the device for all of them."""
        *buffers, steps = (tensor.cpu().numpy() for tensor in self._state())
        parts = [list(self._split(buffer)) for buffer in buffers]
        for slot in self._slots:
            found = [*(own[slot.part][slot.place] for own in parts), steps]
            for array, values in zip(_arrays(slot), found, strict=True):
                array[...] = values

    def _state(self) -> list[Tensor]:
        return [self.values, *self._optimizer.state_dict()]

    def _split(self, buffer: Any) -> Iterator[Any]:
        start = 0
        for outputs, inputs in self._shapes:
            yield buffer[:, start : start + outputs * inputs].reshape(-1, outputs, inputs)
            start += -(-outputs * inputs // _RUN) * _RUN


def _arrays(slot: Slot) -> list[NDArray[np.float32]]:
    return slot.owner.arrays(slot.parameter)

"""The dense layer, dropout, rounding and the head."""

from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from fairfront_train.nn.noise import Noise
from fairfront_train.nn.packing import Packed, Slot

ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": torch.relu_,
    "leaky_relu": functional.leaky_relu_,
    "tanh": torch.tanh_,
    "silu": functional.silu,
}
"""Most work in place, which is safe because each is applied to a fresh matrix product."""


def constant(values: object, dtype: torch.dtype = torch.float32) -> Tensor:
    """For a buffer that is not stored. It is on the CPU even while a stored model is built on `meta`."""
    return torch.tensor(values, dtype=dtype, device="cpu")


class Linear(Packed):
    """Its weights are drawn as `nn.Linear` draws them. A model may have several `copies`, side by side."""

    def __init__(self, inputs: int, outputs: int, copies: int = 1) -> None:
        super().__init__()
        self.weight, self.bias = (
            nn.Parameter(torch.empty(copies, outputs, columns).uniform_(-(inputs**-0.5), inputs**-0.5))
            for columns in (inputs, 1)
        )

    def forward(self, values: Tensor) -> Tensor:
        return torch.baddbmm(self.bias, self.weight, values)

    @torch.no_grad()
    def join(self, members: Sequence[Self], unread: Sequence[int] = ()) -> list[Slot]:
        """`unread` holds the number of last inputs that each member lacks."""
        ends, (_, outputs, inputs) = list(accumulate(len(m.weight) for m in members)), self.weight.shape
        self.weight, self.bias = (nn.Parameter(torch.zeros(ends[-1], outputs, n)) for n in (inputs, 1))
        slots = []
        for number, (member, end) in enumerate(zip(members, ends, strict=True)):
            copies, own_outputs, own_inputs = member.weight.shape
            last = inputs - (unread[number] if unread else 0)
            units = slice(end - copies, end), slice(-own_outputs, None)
            slots.append(Slot(number, member.weight, self.weight, (*units, slice(last - own_inputs, last))))
            slots.append(Slot(number, member.bias, self.bias, units))
        for slot in slots:
            slot.packed[slot.place] = slot.own
        return slots


class Dropout(Packed):
    """One random byte decides each value, so the share is rounded to the nearest 1/256.

    It drops nothing except within `modes.training`. Without `units`, the values may have any shape, but a
    pack must not pad them.
    """

    thresholds: Tensor
    scales: Tensor

    def __init__(self, share: float, units: int | None = None, copies: int = 1) -> None:
        super().__init__()
        threshold = round(share * 256)
        for name, value in (("thresholds", threshold), ("scales", 256 / (256 - threshold))):
            self.register_buffer(name, constant([[[value]]] * copies), persistent=False)
        self._drops, self._is_flat, self._members = threshold > 0, units is None, [(units or 1, copies)]
        self._noise: Noise | None = None

    def seed(self, keys: Sequence[Sequence[int]] | None) -> None:
        """Start dropping, with a key for each member's random numbers, or stop."""
        self._noise = None
        if keys and self._drops:
            members = zip(keys, self._members, strict=True)
            each = [((*key, copy), units) for key, (units, copies) in members for copy in range(copies)]
            self._noise = Noise(*zip(*each, strict=True))

    def forward(self, values: Tensor) -> Tensor:
        if self._noise is None or not self.training:
            return values
        units = 1 if self._is_flat else values.shape[1]
        draws = self._noise.draw(units, values.numel() // (len(self.scales) * units), values.device)
        return values * draws.to(values.dtype).ge_(self.thresholds).mul_(self.scales).view(values.shape)

    def join(self, members: Sequence[Self]) -> list[Slot]:
        self.join_buffers(members)
        self._drops = any(member._drops for member in members)
        self._members = [own for member in members for own in member._members]
        return []


class Rounding(Packed):
    """Rounds to multiples of the step, if that is not 0. The gradient passes straight through."""

    steps: Tensor

    def __init__(self, step: float) -> None:
        super().__init__()
        self.register_buffer("steps", constant([[[step]]]), persistent=False)
        self._rounds = step > 0

    def forward(self, h: Tensor) -> Tensor:
        if not self._rounds:
            return h
        plain = h.detach()
        rounded = torch.where(self.steps > 0, (plain / self.steps).round() * self.steps, plain)
        # Adding h - h also turns -0.0 into 0.0, whose sign would tell on which side of zero a value lay.
        return rounded + (h - plain)

    def join(self, members: Sequence[Self]) -> list[Slot]:
        self.join_buffers(members)
        self._rounds = any(member._rounds for member in members)
        return []


class Head(nn.Sequential):
    """Maps h to the target's scores: linearly, or through one tanh layer."""

    def __init__(self, width: int, hidden: int, outputs: int) -> None:
        first = [Linear(width, hidden), nn.Tanh()] if hidden else []
        super().__init__(*first, Linear(hidden or width, outputs))

    @property
    def last(self) -> Linear:
        *_, last = self
        assert isinstance(last, Linear)
        return last

    def of_rows(self, h: Tensor) -> Tensor:
        """For a lone model: from rows × width to rows × outputs."""
        return self(h.T[None])[0].T.contiguous()

"""The optimiser. Its updates are torch's own, in their functional form.

torch's classes have no learning rate for each member of a pack, and their AdamW takes no sparse gradient.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.optim.adamw import adamw
from torch.optim.sgd import sgd

from fairfront_train.nn.packing import Slot

Gradients = Sequence[Tensor | None]

_ADAMW: dict[str, Any] = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "amsgrad": False}
# The defaults of DyNet's momentum trainer, with which Elazar and Goldberg trained.
_MOMENTUM: dict[str, Any] = {"momentum": 0.9, "dampening": 0.0, "nesterov": False}
_LONGEST_GRADIENT = 5.0
# With whole runs of this many values, no member meets the scalar tail of a vectorised loop.
_RUN = 64


class Optimizer:
    """One model's `adamw` or `momentum`. A sparse gradient updates only its own embedding rows."""

    def __init__(
        self,
        parameters: Iterable[Tensor],
        rule: str = "adamw",
        weight_decay: float = 0.0,
        *,
        decays_vectors: bool = True,
    ) -> None:
        """A Hugging Face model's vectors are its biases and norms."""
        self.parameters, self.rule, self.weight_decay = list(parameters), rule, weight_decay
        self._decays_vectors = decays_vectors
        moments = range(2 if rule == "adamw" else 1)
        self.state = {p: [*(torch.zeros_like(p) for _ in moments), p.new_zeros(())] for p in self.parameters}
        """Each parameter's moments, and then its count of steps."""

    def rates(self, values: np.ndarray) -> Sequence[Any]:
        """Each step's `lr`, from steps × the rows of the parameters' first axis."""
        return values[:, 0].tolist()

    @torch.no_grad()
    def update(self, gradients: Gradients, lr: Any) -> None:
        entries, gathered = defaultdict[float, list[tuple[Tensor, ...]]](list), []
        for gradient, (parameter, (*moments, step)) in zip(gradients, self.state.items(), strict=True):
            if gradient is None:
                continue
            whole = [parameter, *moments]
            if gradient.is_sparse:
                gradient = gradient.coalesce()
                rows = gradient.indices()[0]
                parts = [tensor.index_select(0, rows) for tensor in whole]
                gathered += [(tensor, rows, part) for tensor, part in zip(whole, parts, strict=True)]
                gradient, whole = gradient.values(), parts
            # The fused kernel assumes that a gradient has its parameter's memory layout.
            decay = self.weight_decay * (self._decays_vectors or parameter.ndim > 1)
            entries[decay].append((step, gradient.contiguous(), *whole))
        for decay, alike in entries.items():
            steps, given, parameters, *state = map(list, zip(*alike, strict=True))
            shared: dict[str, Any] = {"lr": lr, "weight_decay": decay, "maximize": False}
            if self.rule == "adamw":
                adamw(parameters, given, state[0], state[1], [], steps, fused=True, **shared, **_ADAMW)
            else:
                sgd(parameters, given, state[0], fused=True, **shared, **_MOMENTUM)
        for tensor, rows, part in gathered:
            tensor.index_copy_(0, rows, part)

    def state_dict(self) -> list[Tensor]:
        return [tensor for same in zip(*self.state.values(), strict=True) for tensor in same]

    def load_state_dict(self, state: Sequence[Tensor]) -> None:
        for own, saved in zip(self.state_dict(), state, strict=True):
            own.copy_(saved.view(own.shape))


class PackOptimizer:
    """The members' `Optimizer`s as one, which updates all their parameters in one buffer.

    torch's AdamW has one learning rate. So it only finds the direction, which each member then scales.
    """

    def __init__(
        self, slots: Sequence[Slot], members: Sequence[Optimizer], own_steps: Sequence[int] = ()
    ) -> None:
        """With `own_steps`, which holds each member's number of rows, each counts its steps and may rest."""
        self.resting = [False] * max(len(own_steps), 1)
        self.parameters = list(dict.fromkeys(slot.packed for slot in slots))
        self._slots, self._members = slots, members
        self._sizes = [-(-parameter[0].numel() // _RUN) * _RUN for parameter in self.parameters]
        first = self.parameters[0]
        self._values, self._gradients, self._direction = first.new_zeros(3, len(first), sum(self._sizes))
        self._rows = list(own_steps) or [len(first)]
        self._optimizer = Optimizer(self._direction.split(self._rows))
        self._given = self._gradients.split(self._rows)
        self._gradient_parts = list(self._split(self._gradients).values())
        decays = torch.zeros(len(first), 1)
        for slot in slots:
            decays[slot.place[0]] = members[slot.member].weight_decay
        self._decays = decays.to(first.device)
        for parameter, part in self._split(self._values).items():
            parameter.data = part
        self.load()

    def rates(self, values: np.ndarray) -> Sequence[Tensor]:
        return torch.tensor(values[..., None], dtype=torch.float32, device=self._values.device).unbind()

    def update(self, gradients: Gradients, lr: Any) -> None:
        for part, gradient in zip(self._gradient_parts, gradients, strict=True):
            part.zero_() if gradient is None else part.copy_(gradient)
        self._direction.zero_()
        self._optimizer.update(
            [None if rests else own for own, rests in zip(self._given, self.resting, strict=True)], 1.0
        )
        self._values.addcmul_(self._direction.addcmul_(self._values, self._decays, value=-1), lr)

    @torch.no_grad()
    def load(self) -> None:
        """Takes the members' weights and moments."""
        *moments, steps = zip(*self._optimizer.state.values(), strict=True)
        for number, buffers in enumerate([self._values.split(self._rows), *moments]):
            parts = self._split(host := torch.zeros(self._values.shape))
            for slot in self._slots:
                parts[slot.packed][slot.place] = self._own(slot)[number]
            for buffer, own in zip(buffers, host.to(self._values.device).split(self._rows), strict=True):
                buffer.copy_(own)
        for member, step in enumerate(steps):
            step.copy_(next(iter(self._members[member].state.values()))[-1])

    @torch.no_grad()
    def store(self) -> None:
        """Gives the members their weights and moments back, with one copy from the device for all of them."""
        *moments, counts = zip(*self._optimizer.state.values(), strict=True)
        parts = [self._split(buffer.cpu()) for buffer in (self._values, *map(torch.cat, moments))]
        steps = torch.stack(counts).cpu().expand(len(self._members))
        for slot in self._slots:
            found = [*(own[slot.packed][slot.place] for own in parts), steps[slot.member]]
            for tensor, values in zip(self._own(slot), found, strict=True):
                tensor.copy_(values)

    def _own(self, slot: Slot) -> list[Tensor]:
        return [slot.own, *self._members[slot.member].state[slot.own]]

    def _split(self, buffer: Tensor) -> dict[Tensor, Tensor]:
        runs = zip(self.parameters, buffer.split(self._sizes, 1), strict=True)
        return {p: run[:, : p[0].numel()].unflatten(1, p.shape[1:]) for p, run in runs}


def summed_and_clipped(gradients: Gradients, rows: int, longest: float = _LONGEST_GRADIENT) -> Gradients:
    """Turn the gradients of a mean over rows into those of the sum, and clip their joint norm."""
    gradients = [g.coalesce() if g is not None and g.is_sparse else g for g in gradients]
    values = [g.values() if g.is_sparse else g for g in gradients if g is not None]
    scale = (longest / torch.nn.utils.get_total_norm(values)).clamp_max(rows)
    return [None if gradient is None else gradient * scale for gradient in gradients]

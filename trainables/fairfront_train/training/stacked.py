"""The members' networks as one model. Its values are laid out members × units × rows."""

import copy
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from fairfront_train.models.encoders.mlp import MlpConfig
from fairfront_train.models.layers import ACTIVATIONS
from fairfront_train.models.normalization import normalize_stack, round_to
from fairfront_train.settings.packing import Layout
from fairfront_train.training.member import Member
from fairfront_train.training.noise import Noise, Shares
from fairfront_train.training.stack import Slot, Stack


class StackedNetwork:
    """The encoders and the heads. An encoder that is not dense is run as it is, and has no companions.

    A member's units are the last of each padded layer. Given no `noise`, a method drops nothing.
    """

    _STACK = Stack

    def __init__(self, members: Sequence[Member], layout: Layout) -> None:
        first, device = members[0], members[0].device
        self._members, self._settings, self._layout = members, first.settings, layout
        self.module = None if first.is_dense else first.model.encoder
        self._config: Any = first.model.architecture.encoder
        sizes = [first.model.architecture.width]
        if first.is_dense:
            assert isinstance(self._config, MlpConfig)
            self._dense: Any = copy.deepcopy(first.model.encoder).to(device)
            layers = self._settings.layers
            sizes = [
                max(self._config.sizes[0], 2),
                *[layout.hidden] * (layers - 1),
                *[layout.width] * bool(layers),
            ]
        self.width, self._depth = sizes[-1], len(sizes) - 1
        architecture = first.model.architecture
        sizes += [layout.head_hidden] * bool(architecture.head_hidden) + [architecture.classes]
        self.stack = self._STACK(
            len(members),
            [(outputs, inputs) for inputs, outputs in pairwise(sizes)],
            [slot for row, member in enumerate(members) for slot in _slots(row, member)],
            weight_decays=[member.settings.weight_decay for member in members],
            device=device,
        )
        self._layers = self.stack.layers
        self._shares = {
            name: Shares.of([getattr(member.settings, name) for member in members], device)
            for name in ("input_dropout", "dropout", "representation_dropout")
        }
        self._is_normalized, self._mixing = architecture.normalized, None
        if self._is_normalized and layout.whitens:
            whitens = self._column(lambda member: member.settings.normalization == "whiten")
            self._mixing = whitens.double().maximum(torch.eye(self.width, device=device))
        steps = [member.model.architecture.rounding for member in members]
        self._rounding = torch.tensor(steps, device=device)[:, None, None] if any(steps) else None

    def first_stage(self, features: Tensor) -> Tensor:
        """The dense layers' inputs, which are the same for all members."""
        if self.module is not None:
            return features
        inputs = self._dense.first_stage(features)
        return functional.pad(inputs, (1, 0)) if inputs.shape[1] == 1 else inputs

    def precision(self) -> AbstractContextManager:
        if self._settings.precision == "float32":
            return nullcontext()
        return torch.autocast(self._members[0].device.type, torch.bfloat16)

    def encode(self, table: Tensor, rows: Tensor, noise: Noise | None = None) -> Tensor:
        """h before it is normalised. `rows` has each member's places in the table, or one line for all."""
        inputs = table.index_select(0, rows.flatten()).unflatten(0, rows.shape)
        if self.module is not None:
            return self.module(inputs[0]).T[None]
        activate = ACTIVATIONS[self._config.activation]
        values = self._drop("input_dropout", inputs.expand(len(self._members), -1, -1), noise).mT
        for depth, (weight, bias) in enumerate(self._layers[: self._depth], 1):
            values = torch.baddbmm(bias, weight, values)
            if depth < self._depth:
                values = self._drop("dropout", activate(values).mT, noise).mT
            elif self._config.activate_output:
                values = activate(values)
        return values

    def normalize(self, h: Tensor, sample: Tensor | None = None) -> Tensor:
        """h normalised by the statistics of the sample, or by its own, and rounded."""
        if self._is_normalized:
            h = normalize_stack(h, self._mixing, sample)
        return h if self._rounding is None else round_to(h, self._rounding)

    def read(self, h: Tensor, noise: Noise) -> Tensor:
        """h as the head and the adversaries read it in training."""
        return self._drop("representation_dropout", h.contiguous(), noise)

    def head(self, h: Tensor) -> Tensor:
        *hidden, (weight, bias) = self._layers[self._depth :]
        for hidden_weight, hidden_bias in hidden:
            h = torch.baddbmm(hidden_bias, hidden_weight, h).tanh_()
        return torch.baddbmm(bias, weight, h)

    def _drop(self, name: str, values: Tensor, noise: Noise | None) -> Tensor:
        return values if noise is None else noise.dropout(name, values, self._shares[name])

    def _column(self, read: Callable[[Member], Any]) -> Tensor:
        values = [read(member) for member in self._members]
        return torch.tensor(values, device=self._members[0].device)[:, None, None]


def _slots(row: int, member: Member) -> list[Slot]:
    parts = [member.model.encoder] * member.is_dense + [member.model.head]
    layers = [layer for part in parts for layer in part.modules() if isinstance(layer, nn.Linear)]
    slots, owner = [], member.optimizers["task"]
    for depth, layer in enumerate(layers):
        outputs, inputs = (slice(-size, None) for size in layer.weight.shape)
        slots.append(Slot(layer.weight, owner, 2 * depth, (row, outputs, inputs)))
        slots.append(Slot(layer.bias, owner, 2 * depth + 1, (row, outputs, 0)))
    return slots

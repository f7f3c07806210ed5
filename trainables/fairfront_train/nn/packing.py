"""Joining the layers of several models into one pack."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple, Self

import torch
from torch import Tensor, nn


class Slot(NamedTuple):
    """Where a member's parameter lies in the pack's."""

    member: int
    own: Tensor
    packed: Tensor
    place: tuple[slice, ...]


class Packed(nn.Module, ABC):
    """A layer whose tensors have a first axis of members."""

    @abstractmethod
    def join(self, members: Sequence[Self]) -> list[Slot]:
        """Become the pack of these layers, none of which is larger than this one.

        A smaller member has the last units, and zeros before them. It needs no mask, since a unit with no
        weights gets no gradient.
        """

    def join_buffers(self, members: Sequence[Self]) -> None:
        for name, _ in list(self.named_buffers(recurse=False)):
            setattr(self, name, torch.cat([member.get_buffer(name) for member in members]))


def join(pack: nn.Module, members: Sequence[nn.Module]) -> list[Slot]:
    """Make `pack` hold all the members. Buffers outside `Packed` layers must be the same in all of them."""
    if isinstance(pack, Packed):
        return pack.join(members)  # type: ignore[arg-type]
    for name, buffer in members[0].named_buffers(recurse=False):
        setattr(pack, name, buffer)
    return [
        slot
        for name, child in pack.named_children()
        for slot in join(child, [member.get_submodule(name) for member in members])
    ]


def can_join(module: nn.Module) -> bool:
    """Whether all its parameters have an axis of members."""
    if isinstance(module, Packed):
        return True
    return not list(module.parameters(recurse=False)) and all(map(can_join, module.children()))

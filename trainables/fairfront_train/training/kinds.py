"""Chooses between torch and the compiled kernels for each part of a stack."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from torch import Tensor

from fairfront_train.settings.stacking import SMALL, Layout, has_compiled_adversaries
from fairfront_train.training.adversaries import StackedAdversaries
from fairfront_train.training.member import Member
from fairfront_train.training.stacked import StackedNetwork


class Kinds(NamedTuple):
    """By default everything runs in torch, on any device."""

    network: type[StackedNetwork] = StackedNetwork
    adversaries: type[StackedAdversaries] = StackedAdversaries
    losses: Mapping[str, Callable[..., Tensor]] = {}
    """Those that replace a penalty's own, by its name."""


def kinds_for(first: Member, layout: Layout) -> Kinds:
    """Kernels run small layers on a CPU. The choice rests only on what trials of one `stack_key` share."""
    is_small = first.stacks and first.model.architecture.width <= SMALL
    if not (is_small and first.device.type == "cpu" and first.settings.precision == "float32"):
        return Kinds()
    from fairfront_train.training.compiled.adversaries import CompiledAdversaries
    from fairfront_train.training.compiled.network import CompiledNetwork
    from fairfront_train.training.compiled.penalties import LOSSES

    return Kinds(
        CompiledNetwork if CompiledNetwork.suits(first, layout) else StackedNetwork,
        CompiledAdversaries if has_compiled_adversaries(first.settings) else StackedAdversaries,
        LOSSES,
    )

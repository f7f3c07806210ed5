"""The one network, and the optimisers, with which a pack's members train."""

from collections.abc import Mapping, Sequence

from torch import Tensor

from fairfront_train.models.architecture import Architecture
from fairfront_train.models.network import Network
from fairfront_train.nn.packing import join
from fairfront_train.settings.packing import padded
from fairfront_train.training.member import ADVERSARIES, Member
from fairfront_train.training.optimizers import Optimizer, PackOptimizer


def joined(members: Sequence[Member]) -> tuple[Network, Mapping[str, Optimizer | PackOptimizer]]:
    """A member that cannot have companions trains its own network in place.

    Any other is padded even when it is alone, so that its numbers are the same in every pack.
    """
    first, schema = members[0], members[0].dataset.schema
    if not first.packs:
        (member,) = members
        return member.model, member.optimizers
    settings = padded([member.settings for member in members], len(schema.classes) * len(schema.groups))
    network = Network(Architecture.of(settings, first.dataset))
    slots = join(network, [member.model for member in members])
    names: dict[Tensor, str] = {parameter: name for name, parameter in network.named_parameters()}
    # On some devices this makes new parameters.
    network.to(first.device)
    slots = [slot._replace(packed=network.get_parameter(names[slot.packed])) for slot in slots]
    optimizers = {}
    for name in first.optimizers:
        own = [member.optimizers[name] for member in members]
        own_slots = [slot for slot in slots if slot.own in own[slot.member].state]
        stop_apart = name == ADVERSARIES and settings.schedule == "nested"
        optimizers[name] = PackOptimizer(
            own_slots, own, [member.settings.k for member in members] * stop_apart
        )
    return network, optimizers

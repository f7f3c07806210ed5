"""A network as a safetensors file, whose metadata describes it."""

import json
from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import Any

import safetensors.torch
import torch

from fairfront_train.errors import InputError
from fairfront_train.methods.base import ERASERS, NORMALIZATIONS
from fairfront_train.models import migration
from fairfront_train.models.architecture import Architecture
from fairfront_train.models.network import Network
from fairfront_train.nn.fitted import Affine
from fairfront_train.user_code.source import UntrustedCode, explained

FORMAT = 3
_METADATA_KEY = "fairfront"
_STATISTICS = "normalizer."


def network_bytes(network: Network) -> bytes:
    description = {
        "format": FORMAT,
        "architecture": network.architecture.to_json(),
        "eraser": network.eraser and {"name": _eraser_name(network.eraser), "config": network.eraser.config},
        "output": network.output and network.output.config,
    }
    # Copies, since safetensors refuses weights that a Hugging Face model ties together.
    tensors = {name: tensor.cpu().contiguous().clone() for name, tensor in network.state_dict().items()}
    return safetensors.torch.save(tensors, {_METADATA_KEY: json.dumps(description)})


def load_network(data: bytes, device: str = "cpu", *, trust_code: bool = False) -> Network:
    """Raises `UntrustedCode` for a network that holds a user's module, unless `trust_code`."""
    try:
        tensors = safetensors.torch.load(data)
        # safetensors gives metadata only for a path. Its header is a length, then JSON.
        header = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])
        description = json.loads(header["__metadata__"][_METADATA_KEY])
        if (found := description["format"]) > FORMAT:
            raise InputError(
                f"This model has format {found}, and this fairfront reads up to format {FORMAT}. "
                "Upgrade fairfront."
            )
        network = _blank(migration.description(description) if found < 3 else description, trust_code)
        tensors = migration.weights(tensors, network) if found < 3 else tensors
        if network.normalizer is not None:
            own = (name for name in tensors if name.startswith(_STATISTICS))
            network.normalizer.store({name.removeprefix(_STATISTICS): tensors[name] for name in own})
            # This raises if a statistic is missing, or has the wrong size.
            network.normalizer(torch.zeros(1, network.architecture.width, 1))
        network.load_state_dict(tensors, assign=network.architecture.encoder.source is None)
    except InputError:
        raise
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"The model's weights are damaged, or not fairfront's: {error}") from error
    return network.to(device)


def _blank(description: dict[str, Any], trust_code: bool) -> Network:
    architecture, eraser = Architecture.from_json(description["architecture"]), description["eraser"]
    if (source := architecture.encoder.source) and not trust_code:
        raise UntrustedCode(source)
    if architecture.normalization:
        _registered(NORMALIZATIONS, architecture.normalization["name"], "normalisation")
    # Building on `meta` takes no memory, so a false size in a damaged file is harmless. But a user's module
    # may compute as it is built.
    building: AbstractContextManager[object] = (
        explained(f"{source} failed as it was built") if source else torch.device("meta")
    )
    with building:
        network = Network(architecture)
        if output := description["output"]:
            network.output = network.target.output_module()(**output)
        if eraser:
            kind = _registered(ERASERS, eraser["name"], "eraser").module() if eraser["name"] else Affine
            network.eraser = kind(**eraser["config"])
    return network.eval()


def _eraser_name(module: torch.nn.Module) -> str | None:
    """An affine map needs no name, so it loads without the code of the eraser that fitted it."""
    if type(module) is Affine:
        return None
    return next(name for name, eraser in ERASERS.items() if eraser.module() is type(module))


def _registered(registry: Mapping[str, Any], name: str, kind: str) -> Any:
    if name not in registry:
        raise InputError(f"This model has the {kind} {name!r}, which this version lacks. Upgrade fairfront.")
    return registry[name]

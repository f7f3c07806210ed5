"""Reads the networks and checkpoints of formats 1 and 2, whose layers had no axis of members."""

import re
from typing import Any

from torch import Tensor

from fairfront_train.models.network import Network
from fairfront_train.nn.layers import Linear

_RENAMED = {
    r"^head\.(weight|bias)$": r"head.0.\1",
    r"^adversaries\.weights\.(\d+)$": r"adversaries.layers.\1.weight",
    r"^adversaries\.biases\.(\d+)$": r"adversaries.layers.\1.bias",
    r"^(quantizer|calibrator)\.": r"output.\1.",
}


def description(stored: dict[str, Any]) -> dict[str, Any]:
    old = dict(stored["architecture"])
    width, classes = old.pop("width"), old.pop("classes")
    output = {"levels": old.pop("cells", 0), "calibrated": old.pop("calibrated", False)}
    eraser = {"name": None, "config": {"width": width}} if old.pop("erased") else None
    # Both normalisations were stored as an affine map, as whitening still is.
    normalization = {"name": "whiten", "settings": {}} if old.pop("normalized") else None
    return {
        "architecture": old | {"target": "classes", "outputs": classes, "normalization": normalization},
        "eraser": eraser,
        "output": output | {"width": width, "classes": classes},
    }


def weights(tensors: dict[str, Tensor], network: Network) -> dict[str, Tensor]:
    dense = {name for name, module in network.named_modules() if isinstance(module, Linear)}
    found = {}
    for name, tensor in tensors.items():
        for pattern, replacement in _RENAMED.items():
            name = re.sub(pattern, replacement, name)
        if name == "normalizer.matrix":
            tensor = tensor.T.contiguous()
        is_packed = name.startswith("normalizer.") or name.rpartition(".")[0] in dense
        found[name] = _with_members(tensor) if is_packed else tensor
    return found


def checkpoint(state: dict[str, Any], network: Network) -> dict[str, Any]:
    """It also held blanks for what is fitted later, and all the adversaries' weights before their biases."""

    def trained(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
        blanks = ("normalizer.", "eraser.")
        return weights({name: t for name, t in tensors.items() if not name.startswith(blanks)}, network)

    optimizers = dict(state["optimizers"])
    if network.adversaries is not None:
        old, layers = optimizers["adversaries"], len(network.adversaries.layers)
        order = [depth + half for depth in range(layers) for half in (0, layers)]
        optimizers["adversaries"] = [old[at + one] for at in range(0, len(old), 2 * layers) for one in order]
    best = state["best"] and trained(state["best"])
    return state | {"network": trained(state["network"]), "best": best, "optimizers": optimizers}


def _with_members(tensor: Tensor) -> Tensor:
    return tensor if tensor.ndim == 3 else tensor.reshape(1, len(tensor), -1)

"""Small tensor helpers that the encoders and the adversaries share."""

import warnings
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from fairfront_train.settings import Activation

ACTIVATIONS: dict[Activation, Callable[[Tensor], Tensor]] = {
    "relu": torch.relu_,
    "leaky_relu": functional.leaky_relu_,
    "tanh": torch.tanh_,
}
"""These work in place, which is safe because each is applied to a fresh matrix product."""
_RESIDENT: dict[tuple[int, torch.device], Tensor] = {}


def shared_tensor(array: np.ndarray, device: torch.device) -> Tensor:
    """The array on the device, with no copy on CPU. It may be read-only memory: never write to it."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The given NumPy array is not writable")
        return torch.from_numpy(np.ascontiguousarray(array)).to(device)


def resident(array: np.ndarray, device: torch.device) -> Tensor:
    """As `shared_tensor`, but an array goes to a card only once, and stays there while the array lives."""
    if device.type == "cpu":
        return shared_tensor(array, device)
    if (key := (id(array), device)) not in _RESIDENT:
        _RESIDENT[key] = shared_tensor(array, device)
        weakref.finalize(array, _RESIDENT.pop, key)
    return _RESIDENT[key]


def with_gradient(inputs: Tensor, losses: Tensor, gradients: Tensor) -> Tensor:
    """Each model's loss as a function of its inputs, whose gradient was worked out with it."""
    return _KnownGradient.apply(inputs, losses, gradients)


class _KnownGradient(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, _: Tensor, losses: Tensor, gradients: Tensor) -> Tensor:
        ctx.save_for_backward(gradients)
        return losses.clone()

    @staticmethod
    def backward(ctx: Any, weights: Tensor) -> tuple[Tensor, None, None]:
        return ctx.saved_tensors[0] * weights[:, None, None], None, None


def keep_freed_memory() -> None:
    """Stop glibc from handing each step's activations back to the system, to be faulted in again.

    It keeps free memory up to twice the largest block that it has seen freed, for blocks under 32 MiB.
    """
    torch.empty(31 * 2**20, dtype=torch.uint8)


def dropout(values: Tensor, share: float, training: bool) -> Tensor:
    """Dropout with the share rounded to the nearest 1/256, so that one random number decides eight values."""
    if not (training and share):
        return values
    count, threshold = values.numel(), round(share * 256)
    words = torch.empty(-(-count // 8), dtype=torch.int64, device=values.device)
    draws = words.random_(-(2**63), None).view(torch.uint8)[:count].view(values.shape)
    return values * draws.to(values.dtype).ge_(threshold).mul_(256 / (256 - threshold))

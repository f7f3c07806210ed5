"""Small tensor helpers that take their randomness from a given generator, never from torch's global one."""

import warnings
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from fairfront_train.settings import Activation

ACTIVATIONS: dict[Activation, Callable[[Tensor], Tensor]] = {
    "relu": torch.relu_,
    "leaky_relu": functional.leaky_relu_,
    "tanh": torch.tanh_,
}
"""In place: each is applied to a fresh matrix product."""


def shared_tensor(array: np.ndarray, device: torch.device) -> Tensor:
    """The array on the device, with no copy on CPU. It may be read-only memory: never write to it."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The given NumPy array is not writable")
        return torch.from_numpy(np.ascontiguousarray(array)).to(device)


def keep_freed_memory() -> None:
    """Stop glibc from handing each step's activations back to the system, to be faulted in again.

    It keeps free memory up to twice the largest block that it has seen freed, for blocks under 32 MiB.
    """
    torch.empty(31 * 2**20, dtype=torch.uint8)


def initial_weights(*shape: int, inputs: int, generator: torch.Generator) -> nn.Parameter:
    """Drawn as `torch.nn.Linear` draws them."""
    bound = inputs**-0.5
    return nn.Parameter(torch.empty(shape).uniform_(-bound, bound, generator=generator))


def drop(values: Tensor, share: float, generator: torch.Generator | None) -> Tensor:
    """Dropout, with the share taken to the nearest 1/256: one random number then decides eight values.

    No generator means no dropout.
    """
    if generator is None or not share:
        return values
    count, threshold = values.numel(), round(share * 256)
    words = torch.empty(-(-count // 8), dtype=torch.int64, device=values.device)
    draws = words.random_(-(2**63), None, generator=generator).view(torch.uint8)[:count].view(values.shape)
    return values * draws.to(values.dtype).ge_(threshold).mul_(256 / (256 - threshold))


class Linear(nn.Module):
    def __init__(self, inputs: int, outputs: int, generator: torch.Generator) -> None:
        super().__init__()
        self.weight = initial_weights(outputs, inputs, inputs=inputs, generator=generator)
        self.bias = initial_weights(outputs, inputs=inputs, generator=generator)

    def forward(self, values: Tensor) -> Tensor:
        return functional.linear(values, self.weight, self.bias)

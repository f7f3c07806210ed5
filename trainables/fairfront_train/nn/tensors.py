"""Moving arrays to a device, and keeping the memory that steps reuse."""

import warnings
import weakref
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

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


def uploaded(indexes: Sequence[np.ndarray], device: torch.device) -> list[Tensor]:
    """Several arrays as int64, in one copy."""
    joined = torch.from_numpy(np.concatenate([own.ravel() for own in indexes], dtype=np.int64)).to(device)
    return [
        part.view(own.shape)
        for part, own in zip(joined.split([own.size for own in indexes]), indexes, strict=True)
    ]


def keep_freed_memory() -> None:
    """Stop glibc from handing each step's activations back to the system, to be faulted in again.

    It keeps free memory up to twice the largest block that it has seen freed, for blocks under 32 MiB.
    """
    torch.empty(31 * 2**20, dtype=torch.uint8)

"""What differs on a card."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

import torch


def default_device() -> str:
    return "cuda" if torch.cuda.is_available() else "cpu"


def avoid_compilers() -> None:
    """torch sends some products on a card, such as those of an h of width 1, to Triton. That needs `cc`."""
    # Before torch 2.13 there is no such switch, and no such product.
    if native := getattr(torch.backends, "python_native", None):
        native.triton.enabled = False


def in_bf16(device: torch.device) -> AbstractContextManager[object]:
    """Products in bf16, on a card that has it."""
    has_it = torch.cuda.is_bf16_supported(False) if device.type == "cuda" else device.type != "cpu"
    return torch.autocast(
        device.type, torch.bfloat16, enabled=has_it or torch.is_autocast_enabled(device.type)
    )


@contextmanager
def tf32() -> Iterator[None]:
    """For training steps. An h that is audited or shipped keeps all of float32's digits."""
    products = torch.backends.cuda.matmul
    before, products.fp32_precision = products.fp32_precision, "tf32"
    try:
        yield
    finally:
        products.fp32_precision = before

"""Setting a module's mode, and the source of its random numbers, for the length of a block."""

import threading
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import nn

from fairfront_train.nn.layers import Dropout
from fairfront_train.user_code.source import seeded_python

_GLOBAL_GENERATOR = threading.RLock()


@contextmanager
def mode(module: nn.Module, *, training: bool) -> Iterator[None]:
    """Put the module in `train()` or `eval()` mode, and afterwards back in the mode that it had."""
    if (before := module.training) == training:
        yield
        return
    module.train(training)
    try:
        yield
    finally:
        module.train(before)


@contextmanager
def training(module: nn.Module, seeds: Sequence[int]) -> Iterator[None]:
    """Put the module in `train()` mode, and give each `Dropout` its own stream from each member's seed."""
    dropouts = {name: layer for name, layer in module.named_modules() if isinstance(layer, Dropout)}
    for name, layer in dropouts.items():
        layer.seed([(seed, zlib.crc32(name.encode())) for seed in seeds])
    try:
        with mode(module, training=True):
            yield
    finally:
        for layer in dropouts.values():
            layer.seed(None)


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seed torch's global generators for the CPU and the device, and afterwards restore their states.

    Ordinary modules, such as `nn.Dropout`, draw from these. A user's code may draw from those of NumPy and
    `random`, which are seeded too. All threads share them, so threads take turns.
    """
    cards = [device] if device.type == "cuda" else []
    with _GLOBAL_GENERATOR, torch.random.fork_rng(cards, device_type="cuda"), seeded_python(seed):
        # `torch.manual_seed` would seed every other card too.
        torch.default_generator.manual_seed(seed)
        for card in cards:
            with torch.cuda.device(card):
                torch.cuda.manual_seed(seed)
        yield

"""Random numbers for a pack. A member's numbers depend on neither its companions nor its padding."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor

from fairfront_train.nn.graphs import fed

_STEPS_AHEAD = 8
"""Each member costs a call, so several steps' numbers are drawn at once."""


class Noise:
    """Draws members × units × count of random bytes or of standard normal numbers. Padding gets zeros."""

    def __init__(self, keys: Sequence[Sequence[int]], units: Sequence[int], *, normal: bool = False) -> None:
        """Each member has a key, from which its seed follows, and its own number of units."""
        self._seeds = [int(np.random.SeedSequence(key).generate_state(1)[0]) for key in keys]
        self._units, self._normal = units, normal
        self._generators: list[torch.Generator] = []
        self._left = torch.empty(0, 0, 0)

    def draw(self, units: int, count: int, device: torch.device) -> Tensor:
        return fed(partial(self._next, units, count, device))

    def _next(self, units: int, count: int, device: torch.device) -> Tensor:
        if self._left.shape[2] < count or not self._generators:
            self._left = self._drawn(units, count * _STEPS_AHEAD, device)
        taken, self._left = self._left.tensor_split([count], 2)
        return taken

    def _drawn(self, units: int, count: int, device: torch.device) -> Tensor:
        self._generators = self._generators or [torch.Generator(device).manual_seed(s) for s in self._seeds]
        dtype = torch.float32 if self._normal else torch.uint8
        drawn = torch.zeros(len(self._seeds), units, count, dtype=dtype, device=device)
        for member, own, generator in zip(drawn, self._units, self._generators, strict=True):
            if self._normal:
                member[-own:].normal_(generator=generator)
            else:
                # One random number gives eight bytes.
                member[-own:].flatten().view(torch.int64).random_(-(2**63), None, generator=generator)
        return drawn

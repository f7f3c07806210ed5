"""Random numbers for a stack, in which each row has a generator of its own."""

import zlib
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

_BYTES_AHEAD = 2**19
_MOST_STEPS_AHEAD = 32
_LEAST_NORMALS = 16


class Noise:
    """Each named use has its own stream, so a row's numbers do not depend on what other rows need."""

    def __init__(self, seeds: Sequence[int], device: torch.device) -> None:
        self._seeds, self._device = seeds, device
        self._streams: dict[tuple[str, int], Iterator[Tensor]] = {}

    def normal(self, use: str, count: int) -> Tensor:
        """Rows × count of standard normal numbers."""
        # torch draws fewer than 16 numbers in another way.
        drawn = self._next(
            use, max(count, _LEAST_NORMALS), torch.float32, lambda into, g: into.normal_(generator=g)
        )
        return drawn[:, :count]

    def dropout(self, use: str, values: Tensor, shares: "Shares | None") -> Tensor:
        """One random byte decides each value, so a share is rounded to the nearest 1/256."""
        if shares is None:
            return values
        draws = self.bytes(use, values.numel() // len(values)).to(values.dtype).view(values.shape)
        return values * draws.ge_(shares.thresholds).mul_(shares.scales)

    def bytes(self, use: str, count: int) -> Tensor:
        """Rows × count. The next draw for this use may overwrite them."""
        words = self._next(
            use, -(-count // 8), torch.int64, lambda into, g: into.random_(-(2**63), None, generator=g)
        )
        return words.view(torch.uint8)[:, :count]

    def _next(
        self, use: str, count: int, dtype: torch.dtype, fill: Callable[[Tensor, torch.Generator], object]
    ) -> Tensor:
        if (use, count) not in self._streams:
            self._streams[use, count] = self._stream(use, count, dtype, fill)
        return next(self._streams[use, count])

    def _stream(
        self, use: str, count: int, dtype: torch.dtype, fill: Callable[[Tensor, torch.Generator], object]
    ) -> Iterator[Tensor]:
        """Draws many steps ahead, since each row costs a call."""
        generators = []
        for seed in self._seeds:
            sequence = np.random.SeedSequence([seed, zlib.crc32(use.encode()), count])
            generators.append(torch.Generator(self._device).manual_seed(int(sequence.generate_state(1)[0])))
        ahead = int(np.clip(_BYTES_AHEAD // (count * dtype.itemsize), 1, _MOST_STEPS_AHEAD))
        buffer = torch.empty(len(generators), ahead, count, dtype=dtype, device=self._device)
        rows, steps = buffer.unbind(0), buffer.unbind(1)
        while True:
            for row, generator in zip(rows, generators, strict=True):
                fill(row, generator)
            yield from steps


class Shares:
    """The share of each row's values that dropout drops."""

    def __init__(self, shares: Sequence[float], device: torch.device) -> None:
        self.thresholds = torch.tensor([[[float(round(share * 256))]] for share in shares], device=device)
        self.scales = 256 / (256 - self.thresholds)

    @classmethod
    def of(cls, shares: Sequence[float], device: torch.device) -> "Shares | None":
        return cls(shares, device) if any(shares) else None

"""The inputs of the encoder for the rows of one split."""

from collections.abc import Callable

import torch
from torch import Tensor

from fairfront_train.datasets.dataset import Split
from fairfront_train.nn.tensors import resident

_MOST_STAGED_VALUES = 2**25


class Inputs:
    """The encoder's first stage is done once for all rows, if that takes little room."""

    def __init__(self, split: Split, stage: Callable[[Tensor], Tensor], device: torch.device) -> None:
        self._features, self._stage = resident(split.features, device), stage
        values = len(split) * stage(self._features[:1]).shape[1]
        fits = values <= max(_MOST_STAGED_VALUES, 2 * self._features.numel())
        self._staged = stage(self._features) if fits else None

    def of(self, rows: Tensor) -> Tensor:
        """Members × rows × columns, from each member's positions in the split."""
        if self._staged is not None:
            return self._staged.index_select(0, rows.flatten()).unflatten(0, rows.shape)
        return self._stage(self._features.index_select(0, rows.flatten())).unflatten(0, rows.shape)

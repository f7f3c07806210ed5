"""The penalties that have a kernel."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from fairfront_train.kernels.lanes import LANES
from fairfront_train.kernels.mmd import mmd
from fairfront_train.kernels.products import workspace
from fairfront_train.models.layers import with_gradient
from fairfront_train.settings.methods.mmd import LEAST_MASS, Mmd


def mmd_loss(h: Tensor, cell_weights: Tensor, frequencies: Tensor, strata: int) -> Tensor:
    assert h.shape[2] % LANES == 0
    arrays = [tensor.detach().contiguous().numpy() for tensor in (h, cell_weights, frequencies)]
    waves, gradients = _waves(2 * frequencies.shape[1], h.shape[2]), torch.empty(h.shape)
    losses = [
        mmd(own_h, weights, drawn, strata, LEAST_MASS, waves, gradient)
        for own_h, weights, drawn, gradient in zip(*arrays, gradients.numpy(), strict=True)
    ]
    return with_gradient(h, torch.from_numpy(np.array(losses, np.float32)), gradients)


_waves = lru_cache(1)(workspace)
LOSSES: dict[str, Callable[..., Tensor]] = {Mmd.name: mmd_loss}

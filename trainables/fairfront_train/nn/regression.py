"""Small fits that erasers and the audit share: principal components, a linear map, and a short descent."""

from collections.abc import Callable, Iterable

import torch
from torch import Tensor

_RIDGES = torch.logspace(-7, 1, 17, dtype=torch.float64)
"""As shares of the inputs' mean variance."""
RELATIVE_FLOOR = 1e-13
"""A variance this far below the largest is only float32 rounding error."""


def principal_components(h: Tensor, rank: int) -> tuple[Tensor, Tensor, Tensor]:
    """The mean, and the leading variances with their directions, in float64. A rank of 0 keeps all."""
    centred = h - (mean := h.mean(0, dtype=torch.float64))
    variances, directions = torch.linalg.eigh(centred.T @ centred / len(h))
    real = int((variances > RELATIVE_FLOOR * variances[-1]).sum().clamp(1, rank or None))
    return mean, variances.flip(0)[:real].clamp_min(1e-60), directions.flip(1)[:, :real]


def least_squares(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    """The matrix and offset, in float64, of a ridge regression tuned by generalised cross-validation."""
    x_mean, y_mean = x.mean(0, dtype=torch.float64), y.mean(0, dtype=torch.float64)
    x, y = x - x_mean, y - y_mean
    variances, directions = torch.linalg.eigh(x.T @ x)
    variances, products = variances.clamp_min(0), directions.T @ (x.T @ y)
    ridges = _RIDGES.to(x.device)[:, None] * variances.mean().clamp_min(1e-300)
    inverses = 1 / (variances + ridges)
    errors = y.square().sum() - (inverses * (2 - variances * inverses)) @ products.square().sum(1)
    freedom = (len(x) - 1 - inverses @ variances).clamp_min(1e-9)
    matrix = directions @ (inverses[(errors.clamp_min(0) / freedom**2).argmin(), :, None] * products)
    return matrix, y_mean - x_mean @ matrix


def noisy_batches(x: Tensor, batches: Tensor, spread: Tensor | float, pool: int) -> Callable[[int], Tensor]:
    """Each step's rows of `x` under noise. That is cut from a `pool` of rows, drawn once on the host."""
    (steps, size), noise = batches.shape, torch.randn(pool, x.shape[1]).to(x.device) * spread
    starts = torch.randint(pool - size, (steps,)).tolist()
    return lambda step: x.index_select(0, batches[step]).add_(noise[starts[step] :][:size])


@torch.enable_grad()
def descend(
    parameters: Iterable[Tensor], loss: Callable[[int], Tensor], *, steps: int, lr: float, decay: float
) -> None:
    """AdamW on each step's loss. The rate falls to 0 over the second half."""
    optimizer = torch.optim.AdamW(parameters, weight_decay=decay, fused=True)
    for step in range(steps):
        optimizer.param_groups[0]["lr"] = lr * min(1, 2 * (1 - step / steps))
        optimizer.zero_grad()
        loss(step).backward()
        optimizer.step()

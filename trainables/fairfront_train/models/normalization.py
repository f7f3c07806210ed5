"""Normalising h, so that the attribute cannot hide from the adversaries in directions of tiny variance."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from fairfront_train.settings import Normalization

RIDGE = 1e-7
RELATIVE_RIDGE = 1e-12
"""Beside a huge variance `RIDGE` is lost to rounding, and duplicate units would then break Cholesky."""


@dataclass(frozen=True)
class Affine:
    """The map h ↦ h @ matrix + offset, in float64."""

    matrix: Tensor
    offset: Tensor

    def __call__(self, h: Tensor) -> Tensor:
        return torch.addmm(self.offset, h.double(), self.matrix).float()


class FixedAffine(nn.Module):
    """An `Affine` that is fitted, not trained, and stored with the weights. It starts as the identity."""

    matrix: Tensor
    offset: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        # Models are loaded on `meta`, where `torch.eye` would import torch's compiler, for over a second.
        self.register_buffer("matrix", torch.zeros(width, width, dtype=torch.float64).fill_diagonal_(1))
        self.register_buffer("offset", torch.zeros(width, dtype=torch.float64))

    def assign(self, affine: Affine) -> None:
        self.matrix.copy_(affine.matrix)
        self.offset.copy_(affine.offset)

    def forward(self, h: Tensor) -> Tensor:
        return Affine(self.matrix, self.offset)(h)


def round_to(h: Tensor, step: float | Tensor) -> Tensor:
    """h in multiples of the step, where there is one. The gradient passes straight through."""
    if not isinstance(step, Tensor) and not step:
        return h
    plain = h.detach()
    rounded = (plain / step).round_().mul_(step)
    if isinstance(step, Tensor):
        rounded = torch.where(step > 0, rounded, plain)
    # Adding h - h also turns -0.0 into 0.0, whose sign would tell on which side of zero a value lay.
    return rounded + (h - plain)


def normalize_stack(h: Tensor, mixing: Tensor | None, sample: Tensor | None = None) -> Tensor:
    """Models × units × rows, normalised by a sample's statistics or by its own, through which gradients flow.

    `mixing` is 1 for the pairs of units that a model decorrelates. Without it, units are only scaled.
    """
    if mixing is None and sample is None:
        channels = h.reshape(1, -1, h.shape[2])
        return functional.batch_norm(channels, None, None, training=True, eps=RIDGE).view(h.shape)
    if sample is None:
        return _Whitened.apply(h, mixing)
    fitted = sample.double()
    mean = fitted.mean(2, keepdim=True)
    if mixing is None:
        return ((h - mean) / ((fitted - mean).square().mean(2, keepdim=True) + RIDGE).sqrt()).float()
    return torch.bmm(_whitening(fitted - mean, mixing), h - mean).float()


def _whitening(centred: Tensor, mixing: Tensor) -> Tensor:
    """The inverse of the covariance's Cholesky factor, in float64."""
    identity = torch.eye(centred.shape[1], dtype=torch.float64, device=centred.device)
    scales = (mixing + RELATIVE_RIDGE * identity) / centred.shape[2]
    factor = torch.linalg.cholesky_ex(torch.bmm(centred, centred.mT) * scales + RIDGE * identity).L
    return torch.linalg.solve_triangular(factor, identity, upper=False)


class _Whitened(torch.autograd.Function):
    """Whitening by a batch's own statistics. Its gradient has a closed form that needs no float64.

    benchmarks/handwritten.py measures this beside plain autograd.
    """

    @staticmethod
    def forward(ctx: Any, h: Tensor, mixing: Tensor) -> Tensor:
        centred = h.double()
        centred = centred - centred.mean(2, keepdim=True)
        whitening = _whitening(centred, mixing)
        white = torch.bmm(whitening, centred).float()
        ctx.save_for_backward(white, whitening.float(), mixing.float())
        return white

    @staticmethod
    def backward(ctx: Any, errors: Tensor) -> tuple[Tensor, None]:
        white, whitening, mixing = ctx.saved_tensors
        errors = errors - errors.mean(2, keepdim=True)
        lower = torch.bmm(errors, white.mT).mul_(mixing).tril_()
        errors.baddbmm_(lower + lower.tril(-1).mT, white, alpha=-1 / white.shape[2])
        return torch.bmm(whitening.mT, errors), None


def fit_normalization(h: Tensor, kind: Normalization) -> Affine:
    """The map that normalises these rows, to be applied to any row on its own."""
    identity = torch.eye(h.shape[1], dtype=torch.float64, device=h.device)
    h = h.double()
    mean = h.mean(0)
    centred = h - mean
    if kind == "batch":
        matrix = identity * (centred.square().mean(0) + RIDGE).rsqrt()
    else:
        covariance = centred.T @ centred / len(h) * (1 + RELATIVE_RIDGE * identity) + RIDGE * identity
        # Unlike `cholesky`, this does not wait for the device to report success.
        factor = torch.linalg.cholesky_ex(covariance, upper=True).L
        matrix = torch.linalg.solve_triangular(factor, identity, upper=True)
    return Affine(matrix, -mean @ matrix)

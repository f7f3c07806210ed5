"""The whitening of a stack's narrow h, run by kernels. It skips each member's padding."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fairfront_train.kernels import whitening
from fairfront_train.kernels.lanes import LANES
from fairfront_train.kernels.products import NOTHING
from fairfront_train.models.normalization import RELATIVE_RIDGE, RIDGE
from fairfront_train.training.member import Member

MOST_UNITS = 32
"""A wider h is mostly large products and factors, at which LAPACK is better."""

_Own = tuple[tuple[int, slice], Any, float]
"""A member's place in the stack, the scales of its covariance, and its step of rounding."""


class Normalizer:
    def __init__(self, members: Sequence[Member]) -> None:
        self._members: list[_Own] = []
        for row, member in enumerate(members):
            architecture = member.model.architecture
            identity = np.eye(architecture.width)
            scales = (
                np.maximum(identity, member.settings.normalization == "whiten") + RELATIVE_RIDGE * identity
            )
            self._members.append(((row, slice(-architecture.width, None)), scales, architecture.rounding))

    def __call__(self, h: Tensor, sample: Tensor | None) -> Tensor:
        """No gradient passes if there is a sample."""
        assert h.shape[2] % LANES == 0 and not (sample is not None and h.requires_grad)
        return _Normalized.apply(h, sample, self._members)


class _Normalized(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, h: Tensor, sample: Tensor | None, members: list[_Own]) -> Tensor:
        values, samples = (
            h.detach().contiguous().numpy(),
            None if sample is None else sample.contiguous().numpy(),
        )
        result = torch.zeros(h.shape)
        out, white = result.numpy(), np.empty(h.shape, np.float32)
        ctx.members, ctx.white, ctx.matrices = (
            members,
            white,
            np.empty((*h.shape[:2], h.shape[1]), np.float32),
        )
        for own, scales, step in members:
            fitted = NOTHING if samples is None else samples[own]
            whitening.normalize(
                values[own], fitted, scales, RIDGE, white[own], ctx.matrices[own][:, : len(scales)]
            )
            whitening.round_to(white[own], step, out[own])
        return result

    @staticmethod
    def backward(ctx: Any, errors: Tensor) -> tuple[Tensor, None, None]:
        values, out = errors.contiguous().numpy(), np.zeros(errors.shape, np.float32)
        for own, scales, _ in ctx.members:
            whitening.differentiate(
                values[own], ctx.white[own], ctx.matrices[own][:, : len(scales)], scales, out[own]
            )
        return torch.from_numpy(out), None, None

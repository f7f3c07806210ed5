"""The penalty that a study names with its key `penalty`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from fairfront_train.errors import InputError
from fairfront_train.methods.base import Context, Penalty, register
from fairfront_train.methods.fields import number

if TYPE_CHECKING:
    from torch import Tensor


@register
class UserPenalty(Penalty):
    """Calls the user's function on the rows whose group is known."""

    name, title = "penalty", "own penalty"

    lambda_penalty: float = number(0.0, 0, 1e6)
    """The weight of the study's own `penalty`."""

    def loss(self, h: Tensor, logits: Tensor, labels: Tensor, groups: Tensor, context: Context) -> Tensor:
        import torch

        if context.user_penalty is None:
            raise InputError("`lambda_penalty` needs a study with a `penalty`.")
        if not (known := groups >= 0).any():
            return h.new_zeros(())
        value = context.user_penalty.load()(h[known], logits[known], labels[known], groups[known])
        # A function may well answer a batch that lacks a group with a plain 0.
        if isinstance(value, int | float) and value == 0:
            return h.new_zeros(())
        if not isinstance(value, torch.Tensor) or value.numel() != 1:
            found = f"shape {tuple(value.shape)}" if isinstance(value, torch.Tensor) else type(value).__name__
            raise InputError(f"{context.user_penalty} must return a tensor of one number, not {found}.")
        return value.reshape(()).float()

"""Fused AdamW."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor
from torch.optim.adamw import adamw


class AdamW:
    """torch's kernel without `torch.optim.Optimizer`, whose hooks cost more than a small model's update."""

    def __init__(self, parameters: Iterable[Tensor], *, weight_decay: float) -> None:
        self.parameters = list(parameters)
        self._weight_decay = weight_decay
        self._means = [torch.zeros_like(parameter) for parameter in self.parameters]
        self._squares = [torch.zeros_like(parameter) for parameter in self.parameters]
        self._steps = [parameter.new_zeros(()) for parameter in self.parameters]

    def descend(self, loss: Tensor, lr: float) -> None:
        """One step down the loss. Gradients are computed for this optimiser's parameters alone."""
        # The fused kernel takes a gradient to be laid out as its parameter is.
        gradients = [gradient.contiguous() for gradient in torch.autograd.grad(loss, self.parameters)]
        with torch.no_grad():
            adamw(
                self.parameters,
                gradients,
                self._means,
                self._squares,
                [],
                self._steps,
                fused=True,
                amsgrad=False,
                beta1=0.9,
                beta2=0.999,
                lr=lr,
                weight_decay=self._weight_decay,
                eps=1e-8,
                maximize=False,
            )

    def state_dict(self) -> list[Tensor]:
        return [*self._means, *self._squares, *self._steps]

    def load_state_dict(self, state: Sequence[Tensor]) -> None:
        for own, saved in zip(self.state_dict(), state, strict=True):
            own.copy_(saved)

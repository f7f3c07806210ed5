"""A stack whose update is one pass of a kernel, where torch makes four."""

from torch import Tensor

from fairfront_train.kernels.optimizers import adamw
from fairfront_train.training.stack import Stack


class CompiledStack(Stack):
    """Its optimiser is AdamW, as that of every trial that stacks is."""

    def update(self, gradients: Tensor, lr: Tensor) -> None:
        values, means, squares, steps = (tensor.numpy() for tensor in self._state())
        steps += 1
        adamw(
            values,
            gradients.numpy(),
            means,
            squares,
            int(steps),
            lr.numpy().ravel(),
            self._decays.numpy().ravel(),
        )

"""The layer that applies a trial's normalisation."""

from collections.abc import Mapping

from torch import Tensor, nn

from fairfront_train.methods.base import Normalization


class Normalizer(nn.Module):
    """In training it uses the batch's own statistics, through which gradients flow, and else stored ones."""

    def __init__(self, method: Normalization) -> None:
        super().__init__()
        self.method = method

    def store(self, statistics: Mapping[str, Tensor]) -> None:
        for name, value in statistics.items():
            self.register_buffer(name, value)

    def forward(self, h: Tensor, sample: Tensor | None = None) -> Tensor:
        """With a `sample` of rows, it uses that sample's statistics."""
        if sample is None and not self.training:
            return self.method.apply(h, dict(self.named_buffers()))
        return self.method.apply(h, self.method.statistics(h if sample is None else sample))

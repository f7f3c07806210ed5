"""The last stage of a model that gives out only h."""

import torch
from torch import Tensor

from fairfront_train.nn.fitted import Fitted
from fairfront_train.nn.layers import Head


class VectorOutput(Fitted):
    def forward(self, h: Tensor, head: Head) -> tuple[Tensor, Tensor, Tensor]:
        return h, torch.zeros_like(h[:, :1]), torch.zeros_like(h[:, 0], dtype=torch.int64)

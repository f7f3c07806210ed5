"""An eraser that is not linear, as one file of `methods/` would hold it."""

import torch

from fairfront_train.methods.base import Eraser
from fairfront_train.nn.fitted import Fitted


class Recentred(Fitted):
    def __init__(self, groups, width):
        super().__init__(groups=groups, width=width)
        self.register_buffer("means", torch.zeros(groups, width))

    def forward(self, h):
        nearness = (-(h[:, None] - self.means).square().sum(2)).softmax(1)
        return h - nearness @ self.means


class Recentre(Eraser):
    """Takes from each row the means of the groups that it lies near."""

    name, title = "recentre", "recentring"

    @classmethod
    def module(cls):
        return Recentred

    def fit(self, h, labels, groups, context):
        module = Recentred(context.group_count, h.shape[1])
        module.means = torch.stack([h[groups == group].mean(0) for group in range(context.group_count)])
        return module

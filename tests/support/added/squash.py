"""A normalisation that is not affine, as one file of `methods/` would hold it."""

from fairfront_train.methods.base import RIDGE, Normalization
from fairfront_train.methods.fields import number


class Squash(Normalization):
    """Standardises each unit by its mean absolute deviation, and bounds it."""

    name, title = "squash", "squashing"

    squash_bound: float = number(2.0, 0.1, 10)

    def statistics(self, h):
        centre = h.mean(2, keepdim=True)
        return {"centre": centre, "spread": (h - centre).abs().mean(2, keepdim=True) + RIDGE}

    def apply(self, h, statistics):
        return self.squash_bound * ((h - statistics["centre"]) / statistics["spread"]).tanh()

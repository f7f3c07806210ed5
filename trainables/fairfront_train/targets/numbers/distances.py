"""The largest distances between two groups' distributions of a prediction."""

from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import pdist

from fairfront_train.datasets.dataset import UNKNOWN
from fairfront_train.metrics import Codes, Floats

_CHUNK = 16_384


class Distances(NamedTuple):
    ks: float
    where: float
    """The prediction at which the Kolmogorov–Smirnov distance is reached."""
    wasserstein: float


def exact_distances(values: Floats, groups: Codes, weights: Floats) -> Distances | None:
    """None with fewer than two groups."""
    order = np.lexsort((values, groups))
    order = order[groups[order] != UNKNOWN]
    members = np.split(order, np.flatnonzero(np.diff(groups[order])) + 1)
    if len(members) < 2:
        return None
    steps = [(values[own], np.r_[0, weights[own].cumsum(dtype=np.float64)]) for own in members]
    levels = np.unique(values[order])
    widths, spreads, areas = np.diff(levels, append=levels[-1]), [], 0.0
    for first in range(0, len(levels), _CHUNK):
        part = slice(first, first + _CHUNK)
        shares = np.array(
            [below[own.searchsorted(levels[part], "right")] / below[-1] for own, below in steps]
        )
        spreads.append(np.ptp(shares, axis=0))
        areas = areas + pdist(shares * widths[part], "cityblock")
    spread = np.concatenate(spreads)
    return Distances(float(spread.max()), float(levels[spread.argmax()]), float(np.max(areas)))


def largest_areas(shares: Floats, levels: Floats) -> Floats:
    """For each draw of groups × levels × draws: the largest area between two groups' curves."""
    scaled = shares * np.diff(levels, append=levels[-1])[:, None]
    return np.array([np.nanmax(pdist(own, "cityblock")) for own in scaled.transpose(2, 0, 1)])

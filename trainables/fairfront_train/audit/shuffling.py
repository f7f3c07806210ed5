"""Groups dealt out afresh, which shows what sampling noise alone gives."""

from collections.abc import Iterator

import numpy as np

from fairfront_train.audit.problem import Codes
from fairfront_train.datasets.dataset import UNKNOWN


def shuffles(
    groups: Codes, strata: Codes, persons: Codes, count: int, rng: np.random.Generator
) -> Iterator[Codes]:
    """The known groups, permuted within strata. A person's rows of one group move together.

    A person in several strata counts in the rarest, since the smallest cells make most of the noise.
    """
    known = np.flatnonzero(groups != UNKNOWN)
    person = np.unique(persons[known], return_inverse=True)[1]
    keys = person * (groups.max() + 1) + groups[known]
    _, first, unit = np.unique(keys, return_index=True, return_inverse=True)
    rarity = np.bincount(strata[known]).argsort(kind="stable").argsort()
    stratum = np.full(len(first), len(rarity))
    np.minimum.at(stratum, unit, rarity[strata[known]])
    members = [np.flatnonzero(stratum == code) for code in np.unique(stratum)]
    dealt = groups[known[first]]
    for _ in range(count):
        for own in members:
            dealt[own] = rng.permutation(dealt[own])
        shuffled = groups.copy()
        shuffled[known] = dealt[unit]
        yield shuffled

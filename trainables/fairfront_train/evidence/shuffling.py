"""Groups dealt out afresh, which shows what sampling noise alone gives."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from fairfront_train.datasets.dataset import UNKNOWN
from fairfront_train.metrics import Codes


def shuffles(groups: Codes, strata: Codes, persons: Codes, count: int, seed: int) -> NDArray[np.integer]:
    """Count × rows of the known groups, permuted within strata. A person's rows of one group move together.

    A person in several strata counts in the rarest, since the smallest cells make most of the noise.
    """
    return _shuffles(np.stack([groups, strata, persons], dtype=np.int64).tobytes(), count, seed)


# All models of a study meet the same shuffles: two kinds, of the dev and the test rows.
@lru_cache(4)
def _shuffles(codes: bytes, count: int, seed: int) -> NDArray[np.integer]:
    (groups, strata, persons), rng = (
        np.frombuffer(codes, np.int64).reshape(3, -1),
        np.random.default_rng(seed),
    )
    known = np.flatnonzero(groups != UNKNOWN)
    person = np.unique(persons[known], return_inverse=True)[1]
    keys = person * (groups.max() + 1) + groups[known]
    _, first, unit = np.unique(keys, return_index=True, return_inverse=True)
    rarity = np.bincount(strata[known]).argsort(kind="stable").argsort()
    stratum = np.full(len(first), len(rarity))
    np.minimum.at(stratum, unit, rarity[strata[known]])
    members = [np.flatnonzero(stratum == code) for code in np.unique(stratum)]
    dealt = groups[known[first]]
    found = np.tile(groups.astype(np.min_scalar_type(UNKNOWN - groups.max())), (count, 1))
    for shuffled in found:
        for own in members:
            dealt[own] = rng.permutation(dealt[own])
        shuffled[known] = dealt[unit]
    found.flags.writeable = False
    return found

"""Length buckets: texts of about one length, computed together with little padding.

They are formed inside a batch. Batches themselves stay random samples, since length goes with dialect and
label: statistics of a batch of short texts would mislead normalisation, the penalties and the adversaries.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

_SHORTEST_SHARE = 0.75
_SMALL_BUCKET_TOKENS = 256


def length_buckets(lengths: NDArray[np.int64], token_limit: int) -> Iterator[NDArray[np.int64]]:
    """The rows of each bucket, longest first. With its padding, a bucket holds up to `token_limit`."""
    order = np.argsort(-lengths, kind="stable")
    negated, first = -lengths[order], 0
    while first < len(order):
        longest = max(int(-negated[first]), 1)
        alike = int(np.searchsorted(negated, -_SHORTEST_SHARE * longest, side="right")) - first
        count = max(min(max(alike, _SMALL_BUCKET_TOKENS // longest), token_limit // longest), 1)
        yield order[first : first + count]
        first += count

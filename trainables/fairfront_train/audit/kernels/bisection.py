"""`np.searchsorted` of each column among its own edges, with no branches to guess wrong."""

import numpy as np

from fairfront_train.audit.kernels.compiling import Bytes, Doubles, kernel


@kernel
def count_below(x: Doubles, edges: Doubles, out: Bytes) -> None:
    """Each column has 256 sorted edges, of which the last is never read."""
    for row in range(len(x)):
        for column in range(x.shape[1]):
            count = np.uint64(0)
            for halving in range(8):
                step = np.uint64(128 >> halving)
                count += step * np.uint64(x[row, column] > edges[column, count + step - np.uint64(1)])
            out[row, column] = count

"""The trees as a teacher: their estimates stand in for the train rows' labels and groups."""

import numpy as np
from numpy.typing import NDArray

from fairfront_train.datasets.estimates import split_estimates


def draw_targets(
    estimates: NDArray[np.float32], classes: int, rng: np.random.Generator
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """A label and a group for each row.

    They are drawn afresh for each epoch. On average every loss then equals its form with soft targets, and no
    adversary or penalty has to know of the teacher.
    """
    label, group = split_estimates(estimates, classes)
    labels = _draw(label, rng)
    return labels, _draw(group[np.arange(len(labels)), labels], rng)


def _draw(probabilities: NDArray[np.float32], rng: np.random.Generator) -> NDArray[np.int64]:
    return (probabilities[:, :-1].cumsum(1) <= rng.random((len(probabilities), 1))).sum(1)

"""Quantile repair (Chzhen et al. 2020), a reference that reads each row's real group."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairfront_train.audit.columns import score_column
from fairfront_train.audit.sampling import stream
from fairfront_train.datasets.dataset import UNKNOWN, Dataset, Split
from fairfront_train.metrics import Codes, Floats
from fairfront_train.scores import Scores

_SHARES = (np.arange(1000) + 0.5) / 1000
_Predict = Callable[[Split], Floats]


def quantile_repair(
    fitted: tuple[Floats, Codes, Floats], rates: Floats, groups: Codes, rng: np.random.Generator
) -> Floats:
    """Moves each rate from its quantile in its group to the mean of all groups' rates at that quantile.

    `fitted` holds the rates, groups and weights that give the quantiles. A row with no group stays as it is.
    """
    known, known_groups, weights = fitted
    members = {group: known_groups == group for group in np.setdiff1d(known_groups, [UNKNOWN])}
    quantiles = {
        group: np.quantile(known[own], _SHARES, weights=weights[own], method="inverted_cdf")
        for group, own in members.items()
    }
    common = np.average(
        list(quantiles.values()), axis=0, weights=[weights[own].sum() for own in members.values()]
    )
    repaired = rates.astype(np.float64)
    for group, own in quantiles.items():
        # Equal rates share their run of quantiles at random, or a group's ties would survive.
        low, high = (own.searchsorted(rates[groups == group], side) for side in ("left", "right"))
        repaired[groups == group] = np.interp(rng.uniform(low, high) / len(own), _SHARES, common)
    return repaired


def score_repair(dataset: Dataset, plain: Sequence[_Predict], *, seed: int, device: str) -> dict[str, Scores]:
    """The full audit. `plain` gives a split's rates: for the dataset, and then for each of its folds."""

    def parts(own: Dataset, predict: _Predict) -> dict[str, tuple[Split, NDArray[Any]]]:
        columns = [
            (predict(s), s.groups, np.ones(len(s)) if s.weights is None else s.weights)
            for s in (own.train, own.dev)
        ]
        rates, groups, weights = map(np.concatenate, zip(*columns, strict=True))
        found = {}
        for name, split in {"train": own.attack or own.train, "dev": own.dev, "test": own.test}.items():
            if split is not None:
                repaired = quantile_repair(
                    (rates, groups, weights), predict(split), split.groups, stream(seed, name)
                )
                found[name] = split, repaired if split.exposure is None else repaired * split.exposure
        return found

    whole, *folds = (parts(*own) for own in zip((dataset, *dataset.folds), plain, strict=True))
    return score_column(dataset.schema, whole, None, seed=seed, device=device, folds=folds)

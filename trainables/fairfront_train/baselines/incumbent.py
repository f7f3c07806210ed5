"""Scores the model that is in use, as a study's own models are scored."""

from typing import Any

from numpy.typing import NDArray

from fairfront_train.audit.columns import score_column
from fairfront_train.datasets.dataset import Dataset, Split
from fairfront_train.scores import Scores


def score_incumbent(dataset: Dataset, *, seed: int, device: str) -> dict[str, Scores]:
    """The full audit under the study's decision. A selection rate is turned into a cut on dev."""
    scores = dataset.incumbent
    assert scores is not None

    def parts(own: Dataset) -> dict[str, tuple[Split, NDArray[Any]]]:
        splits = {"train": own.attack or own.train, "dev": own.dev, "test": own.test}
        return {name: (split, scores[split.rows]) for name, split in splits.items() if split is not None}

    folds = [parts(fold) for fold in dataset.folds]
    return score_column(
        dataset.schema, parts(dataset), dataset.decision, seed=seed, device=device, folds=folds
    )

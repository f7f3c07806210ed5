"""Scores boosted trees as a model of their own, plain or under the fair rule, against the same attackers."""

import numpy as np
import torch
from numpy.typing import NDArray

from fairfront_train.audit.sampling import stream
from fairfront_train.audit.scoring import Encoded, encode_for_fitting, score_model
from fairfront_train.datasets.dataset import Dataset, Split
from fairfront_train.models.calibration import Calibrator
from fairfront_train.models.network import Outputs
from fairfront_train.scores import Scores
from fairfront_train.trees.fair_rule import Rule

_LEAST_PROBABILITY = 1e-12


def score_trees(
    dataset: Dataset, *, balanced: bool, tolerances: dict[str, float] | None, seed: int, device: str
) -> dict[str, Scores]:
    """The full audit on dev and test. The dataset's features are the trees' estimates.

    With `tolerances` for `gap` and `dp_gap`, the rule is the most accurate that meets them on dev. The
    model's h is its score, and its probabilities are calibrated as a trial's are.
    """
    schema, dev = dataset.schema, dataset.dev
    rule = Rule.plain(dataset.train, (len(schema.classes), len(schema.groups)), balanced=balanced)
    if tolerances is not None:
        rule = rule.made_fair(dev, **tolerances, rng=stream(seed, "rule"))

    def scores(estimates: NDArray[np.float32]) -> torch.Tensor:
        values = torch.from_numpy(rule.scores(estimates))
        return values.clamp_min(_LEAST_PROBABILITY).log() if tolerances is None else values

    calibrator = Calibrator.fit(scores(dev.features), torch.tensor(dev.labels))

    def outputs(estimates: NDArray[np.float32]) -> Outputs:
        values = scores(estimates)
        # Only differences between the classes' scores decide, so only they are given out.
        h = (values[:, 1:] - values[:, :1]).float()
        return Outputs(h.numpy(), calibrator(values).numpy(), values.argmax(1).numpy())

    def encoded(split: Split) -> Encoded:
        h, logits, decisions = outputs(split.features)
        return Encoded(split, h, logits, decisions=decisions)

    train = encode_for_fitting(dataset.attack or dataset.train, outputs, seed)
    test = None if dataset.test is None else encoded(dataset.test)
    return score_model(schema, train, encoded(dev), test, suite="full", seed=seed, device=device)

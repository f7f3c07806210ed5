"""Scores boosted trees as a model of their own, plain or under the fair rule, against the same attackers."""

import numpy as np
import torch
from numpy.typing import NDArray

from fairfront_train.audit.audit import Encoded, Encodings, encode_for_fitting
from fairfront_train.audit.pooling import score_with_folds
from fairfront_train.audit.sampling import stream
from fairfront_train.baselines.fair_rule import Rule
from fairfront_train.datasets.dataset import Dataset, Split
from fairfront_train.datasets.decision import Decision
from fairfront_train.models.network import Outputs
from fairfront_train.scores import Scores
from fairfront_train.targets.classes.calibration import Calibrator
from fairfront_train.targets.classes.cut import find_cut, margins

_LEAST_PROBABILITY = 1e-12


def score_trees(
    dataset: Dataset,
    *,
    balanced: bool,
    tolerances: dict[str, float] | None,
    seed: int,
    device: str,
    selection_rate: float | None = None,
) -> dict[str, Scores]:
    """The full audit on dev and test. The dataset's features are the trees' estimates.

    With `tolerances` for `gap` and `dp_gap`, the rule is the most accurate that meets them on dev. Where the
    dataset has a decision, that rule selects `selection_rate` of dev, as the trial that it is matched to
    does. The model's h is its score, and its probabilities are calibrated as a trial's are.
    """
    model, *folds = (
        _encodings(own, balanced, tolerances, selection_rate, seed) for own in (dataset, *dataset.folds)
    )
    return score_with_folds(dataset.schema, model, folds, suite="full", seed=seed, device=device)


def _encodings(
    dataset: Dataset,
    balanced: bool,
    tolerances: dict[str, float] | None,
    selection_rate: float | None,
    seed: int,
) -> Encodings:
    schema, dev, decision = dataset.schema, dataset.dev, dataset.decision
    positive = schema.positive or 0
    rule = Rule.plain(dataset.train, (len(schema.classes), len(schema.groups)), balanced=balanced)
    if tolerances is not None:
        rate = None
        if decision is not None:
            assert selection_rate is not None
            decision = Decision(select_rate=selection_rate)
            rate = selection_rate if positive else 1 - selection_rate
        rule = rule.made_fair(dev, **tolerances, rng=stream(seed, "rule"), rate=rate)

    def scores(estimates: NDArray[np.float32]) -> torch.Tensor:
        values = torch.from_numpy(rule.scores(estimates))
        return values.clamp_min(_LEAST_PROBABILITY).log() if tolerances is None else values

    on_dev = scores(dev.features)
    weights = None if dev.weights is None else torch.tensor(dev.weights)
    calibrator = Calibrator.fit(on_dev, torch.tensor(dev.labels), weights)
    cut = None if decision is None else find_cut(decision, positive, on_dev, dev.weights, calibrator)

    def outputs(estimates: NDArray[np.float32]) -> Outputs:
        values = scores(estimates)
        decisions = values.argmax(1)
        if cut is not None:
            decisions = torch.where(margins(values, positive) >= cut, positive, 1 - positive)
        # Only differences between the classes' scores decide, so only they are given out.
        h = (values[:, 1:] - values[:, :1]).float()
        return Outputs(h.numpy(), calibrator(values).numpy(), decisions.numpy())

    def encoded(split: Split) -> Encoded:
        h, logits, decisions = outputs(split.features)
        return Encoded(split, h, logits, decisions=decisions)

    train = encode_for_fitting(dataset.attack or dataset.train, outputs, seed)
    test = None if dataset.test is None else encoded(dataset.test)
    return Encodings(train, encoded(dev), test)

"""Every metric of a column of scores, from a model that fairfront did not train."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairfront_train.audit.audit import Encoded, Encodings
from fairfront_train.audit.pooling import score_with_folds
from fairfront_train.audit.problem import scaled_into_range
from fairfront_train.datasets.dataset import Dataset, Schema, Split
from fairfront_train.datasets.decision import Decision, are_probabilities, cut_for_share
from fairfront_train.errors import InputError
from fairfront_train.scores import Scores
from fairfront_train.targets.classes.metrics import METRICS

_LEAST_PROBABILITY = 1e-300
_LARGEST_SCORE = 1e30


_Parts = Mapping[str, tuple[Split, NDArray[Any]]]


def column_cut(decision: Decision | None, dev: Split, scores: NDArray[Any]) -> float:
    """The least score that is selected. `scores` are the dev rows', and a threshold is in their units."""
    if decision is None:
        if not are_probabilities(scores):
            raise InputError(
                f"The scores run from {scores.min():g} to {scores.max():g}, so they are no probabilities, "
                "and have no natural cut. Give `select_rate` or `threshold`."
            )
        return 0.5
    if decision.select_rate is not None:
        return cut_for_share(scores, decision.select_rate, dev.weights)
    assert decision.threshold is not None
    return decision.threshold


def switched(dataset: Dataset, model: Encoded) -> dict[str, dict[str, int]]:
    """`Scores.switched`. To gain is to get the positive class, or a higher number, from this model alone."""
    schema, split, scores = dataset.schema, model.split, dataset.incumbent
    assert scores is not None
    if schema.response:
        change = model.logits[:, 0] * (1 if split.exposure is None else split.exposure) - scores[split.rows]
    else:
        cut = column_cut(dataset.decision, dataset.dev, scores[dataset.dev.rows])
        change = (model.decided == schema.positive).astype(int) - (scores[split.rows] >= cut)
    changes = {name: change[split.groups == code] for code, name in enumerate(schema.groups)}
    return {
        name: {"rows": len(own), "gain": int((own > 0).sum()), "lose": int((own < 0).sum())}
        for name, own in changes.items()
        if len(own)
    }


def score_column(
    schema: Schema,
    parts: _Parts,
    decision: Decision | None,
    *,
    seed: int,
    device: str = "cpu",
    folds: Sequence[_Parts] = (),
) -> dict[str, Scores]:
    """The full audit of predicted numbers, or of scores that rise with the positive class, on
    `dev` and, if it is given, `test`.

    `parts` holds the rows and their finite scores. Attackers read the score, and are fitted on `train`, or
    without it by cross-fitting. Scores outside 0 to 1 get none of the metrics of probabilities.
    """
    if (positive := schema.positive) is None and not schema.response:
        raise InputError(
            f"One column of scores needs a label with two classes, and {schema.label!r} has "
            f"{len(schema.classes)}. Join classes with `merge`."
        )
    probabilities = positive is None or all(are_probabilities(scores) for _, scores in parts.values())

    def encoded(split: Split, scores: NDArray[Any], cut: float) -> Encoded:
        values, logits = scores.astype(np.float64), np.zeros((len(scores), 2))
        values = values if split.exposure is None else values / split.exposure
        h = scaled_into_range(values[:, None], parts["dev"][1][:, None]).clip(-_LARGEST_SCORE, _LARGEST_SCORE)
        if positive is None:
            return Encoded(split, h, values[:, None], decisions=np.zeros(len(values), np.int64))
        if probabilities:
            logits[:, positive] = np.log(values.clip(_LEAST_PROBABILITY))
            logits[:, 1 - positive] = np.log((1 - values).clip(_LEAST_PROBABILITY))
        else:
            logits[:, positive] = h[:, 0]
        return Encoded(split, h, logits, decisions=np.where(values >= cut, positive, 1 - positive))

    def encodings(own: _Parts) -> Encodings:
        cut = 0.0 if positive is None else column_cut(decision, *own["dev"])
        given = {name: encoded(*part, cut) for name, part in own.items()}
        return Encodings(given.get("train"), given["dev"], given.get("test"))

    found = score_with_folds(
        schema, encodings(parts), list(map(encodings, folds)), suite="full", seed=seed, device=device
    )
    return found if probabilities else {name: _without_probabilities(own) for name, own in found.items()}


def _without_probabilities(scores: Scores) -> Scores:
    def kept(figures: dict[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in figures.items() if not METRICS[name].of_probabilities}

    return replace(
        scores, metrics=kept(scores.metrics), intervals=kept(scores.intervals), draws=kept(scores.draws)
    )

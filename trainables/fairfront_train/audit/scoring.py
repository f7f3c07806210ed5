"""Every metric of one trained model."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np

from fairfront_train.audit import suites
from fairfront_train.audit.attack import Attack, Attempt, Guesses, LabelUse
from fairfront_train.audit.attackers.mlp import NetworkPredictor, train_together
from fairfront_train.audit.bootstrap import resampling, row_weights, stored_draws
from fairfront_train.audit.bound import Cells
from fairfront_train.audit.by_group import by_group, with_ends
from fairfront_train.audit.evidence import Predictions
from fairfront_train.audit.exposure import Exposure, exposure
from fairfront_train.audit.leakage import (
    AttackResults,
    Leakage,
    balanced_accuracy,
    leakage,
    leakage_within_label,
)
from fairfront_train.audit.problem import Codes, Floats, distinct_rows
from fairfront_train.audit.sampling import AttackRows, attacked_rows, stream
from fairfront_train.datasets.dataset import UNKNOWN, Schema, Split
from fairfront_train.errors import Diverged
from fairfront_train.metrics import METRICS
from fairfront_train.scores import Scores, Suite

_ENCODED_VALUES = 2**22
_SHARED_SEED = 0
"""Resamples and shuffles ignore a trial's seed, so that all models of a study can be compared in pairs."""

_Aim = tuple[Sequence[suites.Attacker], LabelUse]
_Inference = Callable[[Floats], tuple[Floats, Floats] | tuple[Floats, Floats, Codes]]
"""From features to h, the logits and, if they need not be the highest logit's, the decisions."""


@dataclass(frozen=True)
class Encoded:
    """What a model makes of one split."""

    split: Split
    h: Floats
    logits: Floats
    """Rows × classes, calibrated as they are shipped."""
    adversary_predictions: Codes | None = None
    """Adversaries × rows of guessed groups."""
    decisions: Codes | None = None
    """The class that is shipped for each row. By default it is the one with the highest logit."""
    discrete: bool = False
    """Whether the model gives out one of a few cells."""
    adversaries_see_label: bool = False
    """Whether the adversaries read the label beside h."""

    @property
    def decided(self) -> Codes:
        return self.logits.argmax(1) if self.decisions is None else self.decisions


class Encodings(NamedTuple):
    """What one model makes of each split. Attackers are fitted on `train`."""

    train: Encoded | None
    dev: Encoded
    test: Encoded | None


@dataclass(frozen=True)
class Guessed:
    """Every attacker's guesses for the rows of a split whose group is known."""

    rows: AttackRows
    guesses: list[Guesses]

    def leakage(self, weights: Floats) -> Leakage:
        """`weights` are those of all the split's rows."""
        return leakage(self.guesses, self.rows.groups, weights[self.rows.positions])

    def exposure(self, weights: Floats) -> Exposure:
        return exposure(self.guesses, self.rows, weights[self.rows.positions])


@dataclass(frozen=True)
class Attacked:
    """One split, once the attackers have run. Its figures need no more fitting."""

    encoded: Encoded
    attacks: dict[str, Guessed]
    """On `h`, on the `output`, on h `within_label` and, if the adversaries read it, `with_label`."""
    by_column: dict[str, Guessed]
    """With several protected columns: on h, for each alone."""


def encode_for_fitting(split: Split, infer: _Inference, seed: int) -> Encoded:
    """The `train` of `score_model`, with only the rows that attackers will be fitted on.

    On large data the h of all rows would be a second matrix, in every worker.
    """
    kept = attacked_rows(split.groups, 1, seed)
    # Each of several protected columns chooses rows of its own.
    if len(kept) in (0, len(split)) or split.attributes.shape[1] > 1:
        return _encoded(split, *infer(split.features))
    chunks = np.array_split(kept, -(-len(kept) * split.features.shape[1] // _ENCODED_VALUES))
    h, *output = map(np.concatenate, zip(*(infer(split.features[chunk]) for chunk in chunks), strict=True))
    persons = None if split.persons is None else split.persons[kept]
    weights = None if split.weights is None else split.weights[kept]
    labels, groups, attributes = split.labels[kept], split.groups[kept], split.attributes[kept]
    labelled = Split(h[:, :0], labels, groups, attributes, persons, split.rows[kept], weights)
    return _encoded(labelled, h, *output)


def _encoded(split: Split, h: Floats, logits: Floats, decisions: Codes | None = None) -> Encoded:
    return Encoded(split, h, logits, decisions=decisions)


def score_model(
    schema: Schema,
    train: Encoded | None,
    dev: Encoded,
    test: Encoded | None,
    *,
    suite: Suite,
    seed: int,
    device: str,
) -> dict[str, Scores]:
    """Scores for `dev` and, if given, `test`. Those for `dev` do not depend on `test` in any way.

    Without `train`, every attacker is cross-fitted.
    """
    audit = Audit(schema, Encodings(train, dev, test), suite=suite, seed=seed, device=device)
    train_together(audit.networks)
    return {name: scores_of(schema, attacked, name, suite) for name, attacked in audit.finish().items()}


class Audit:
    """All attacks on one model. Before `finish`, its `networks` can be trained with other models'."""

    def __init__(
        self,
        schema: Schema,
        model: Encodings,
        *,
        suite: Suite,
        seed: int,
        device: str,
        test_only: bool = False,
    ) -> None:
        models = {name: encoded for name, encoded in model._asdict().items() if encoded is not None}
        for name, encoded in models.items():
            if not (_is_finite(encoded.h) and _is_finite(encoded.logits)):
                raise Diverged(f"The model gives values that are not finite on the {name} rows.")
        unscored = ("train", "dev") if test_only else ("train",)
        self._scored = {name: encoded for name, encoded in models.items() if name not in unscored}
        self.networks: list[NetworkPredictor] = []
        self._on_all: list[_Started] = []
        self._on_columns: list[_Started] = []
        if suite == "none":
            return

        def start(
            vectors: Callable[[Encoded], Floats], aims: dict[str, _Aim], column: int | None = None
        ) -> _Started:
            splits = {}
            for name, encoded in models.items():
                split = encoded.split
                groups = split.groups if column is None else split.attributes[:, column]
                splits[name] = AttackRows.known(
                    vectors(encoded), groups, split.labels, split.persons, seed, split.weights
                )
            names = schema.groups if column is None else list(schema.attributes.values())[column]
            attack = Attack(splits, group_count=len(names), seed=seed, device=device, unscored=unscored)
            runs = {}
            for aim, (attackers, label) in aims.items():
                runs[aim] = label, (attempts := list(attack.start(attackers, suite, label)))
                self.networks += [attempt.network for attempt in attempts if attempt.network]
            attack.forget_fitted_rows()
            return _Started(attack, runs)

        on_h: dict[str, _Aim] = {"h": (suites.REPRESENTATION, "hidden")}
        on_h["within_label"] = suites.WITHIN_LABEL, "within"
        if model.dev.adversaries_see_label and model.dev.adversary_predictions is not None:
            on_h["with_label"] = suites.WITHIN_LABEL, "read"
        decides = any(encoded and encoded.decisions is not None for encoded in (model.train, model.dev))
        self._on_all = [
            start(lambda e: e.h, on_h),
            start(_output if decides else lambda e: e.logits, {"output": (suites.OUTPUT, "hidden")}),
        ]
        self._on_columns = [
            start(lambda e: e.h, {attribute: on_h["h"]}, column)
            for column, attribute in enumerate(schema.attributes if len(schema.attributes) > 1 else ())
        ]

    @property
    def nbytes(self) -> int:
        """About the memory that it holds while its networks wait."""
        fittings = {network.fitting for network in self.networks if network.fitting}
        scored = sum(encoded.h.nbytes for encoded in self._scored.values())
        return scored + sum(fitting.task.x.nbytes + fitting.rows.nbytes for fitting in fittings)

    def finish(self) -> dict[str, Attacked]:
        """What the attackers guess on `dev` and, if it is given, `test`."""
        found = {name: Attacked(encoded, {}, {}) for name, encoded in self._scored.items()}
        for name, aim, guessed in chain(*(started.finish() for started in self._on_all)):
            found[name].attacks[aim] = guessed
        for name, attribute, guessed in chain(*(started.finish() for started in self._on_columns)):
            found[name].by_column[attribute] = guessed
        return found


class _Started(NamedTuple):
    attack: Attack
    runs: dict[str, tuple[LabelUse, list[Attempt]]]

    def finish(self) -> Iterator[tuple[str, str, Guessed]]:
        """Each split, aim and its guesses. An aim's stacked attacker draws on the aims before it."""
        advice: dict[str, list[Guesses]] = {name: [] for name in self.attack.scored}
        for aim, (label, attempts) in self.runs.items():
            for name, guesses in self.attack.finish(attempts, label, advice).items():
                advice[name] += guesses
                yield name, aim, Guessed(self.attack.scored[name], guesses)


def scores_of(schema: Schema, attacked: Attacked, name: str, suite: Suite, intervals: bool = True) -> Scores:
    """Every figure of the split of that name. Only the full suite's can have intervals."""
    encoded, split, full = attacked.encoded, attacked.encoded.split, intervals and suite == "full"
    persons = np.arange(len(split)) if split.persons is None else split.persons
    weights = row_weights(
        split, resampling(persons, stream(_SHARED_SEED, "bootstrap", name)) if full else None
    )
    # The bound's proof needs rows that count equally.
    has_bound = encoded.discrete and name == "test" and split.weights is None
    attacks = _attack_results(attacked, weights) if attacked.attacks else None
    predictions = Predictions(
        split.labels,
        encoded.logits,
        split.groups,
        len(schema.groups),
        weights,
        positive=schema.positive,
        decisions=encoded.decisions,
        attacks=attacks,
        cells=_cells(encoded, persons) if has_bound else None,
    )
    estimates = predictions.estimates(test=name == "test", own=schema.own_metrics)
    resampled = {m: e for m, e in estimates.items() if full and METRICS[m].needs != "cells"}
    draws = {m: stored_draws(e, METRICS[m].unit) for m, e in resampled.items() if name == "test"}
    scores = Scores(
        suite=suite,
        metrics={metric: estimate.value for metric, estimate in estimates.items()},
        intervals={metric: estimate.interval for metric, estimate in resampled.items()},
        attackers=attacks.representation.by_attacker() if attacks else {},
        by_group=by_group(predictions, schema.groups, schema.classes),
        one_class=len(np.unique(predictions.decisions)) == 1,
        draws={metric: values for metric, values in draws.items() if values},
        shuffled=predictions.shuffled_gaps(persons, stream(_SHARED_SEED, "gaps", name)) if full else {},
        selection_rate=predictions.selection_rate,
    )

    for column, (attribute, groups) in enumerate(
        schema.attributes.items() if len(schema.attributes) > 1 else ()
    ):
        predictions = Predictions(
            split.labels,
            encoded.logits,
            split.attributes[:, column],
            len(groups),
            weights,
            positive=schema.positive,
            decisions=encoded.decisions,
        )
        estimates, chance = predictions.for_attribute(), {}
        if own := attacked.by_column.get(attribute):
            found = own.leakage(weights)
            estimates |= {"leakage": found.estimate(), "exposed": own.exposure(weights).estimate()}
            chance = {"leakage_chance": found.chance}
        figures = with_ends(estimates) if full else {metric: e.value for metric, e in estimates.items()}
        scores.by_attribute[attribute] = figures | chance
        if full:
            scores.by_attribute_group[attribute] = by_group(predictions, groups, schema.classes)
    return scores


def _attack_results(attacked: Attacked, weights: Floats) -> AttackResults:
    on_h, on_output, in_label = (attacked.attacks[aim] for aim in ("h", "output", "within_label"))
    at_output, readers, rows = on_output.leakage(weights), attacked.attacks.get("with_label"), in_label.rows
    return AttackResults(
        on_h.leakage(weights).with_output(at_output),
        at_output,
        leakage_within_label(in_label.guesses, rows.groups, rows.labels, weights[rows.positions]),
        on_h.exposure(weights).joined(on_output.exposure(weights)),
        _adversary_draws(attacked.encoded, weights),
        None if readers is None else readers.leakage(weights),
    )


def _output(encoded: Encoded) -> Floats:
    """The logits and the decision, one-hot."""
    return np.hstack([encoded.logits, encoded.decided[:, None] == np.arange(1, encoded.logits.shape[1])])


def _cells(encoded: Encoded, persons: Codes) -> Cells:
    return Cells(distinct_rows(np.hstack([encoded.h, _output(encoded)]))[1], persons)


def _is_finite(values: Floats) -> bool:
    """Checks the extremes, which any NaN reaches, so that no mask of the matrix's size is made."""
    return bool(np.isfinite([values.min(initial=0), values.max(initial=0)]).all())


def _adversary_draws(encoded: Encoded, weights: Floats) -> Floats:
    if encoded.adversary_predictions is None or not len(encoded.adversary_predictions):
        return np.empty((0, weights.shape[1]))
    known = encoded.split.groups != UNKNOWN
    return balanced_accuracy(
        encoded.adversary_predictions[:, known], encoded.split.groups[known], weights[known]
    )

"""Every metric of one trained model."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fairfront_train.audit.attackers.mlp import train_together
from fairfront_train.audit.audit import Attacked, Audit, Encoded, Encodings, output_of
from fairfront_train.audit.exposure import Exposure
from fairfront_train.audit.leakage import (
    LEAST_CELL,
    AttackResults,
    balanced_accuracy,
    leakage_within_label,
)
from fairfront_train.audit.problem import distinct_rows
from fairfront_train.audit.sampling import stream
from fairfront_train.datasets.dataset import UNKNOWN, Schema, Split
from fairfront_train.evidence.bootstrap import resampling, row_weights, stored_draws, with_ends
from fairfront_train.evidence.bound import Levels
from fairfront_train.metrics import Codes, Floats, Metric
from fairfront_train.scores import Scores, Suite
from fairfront_train.targets import target_of

_MADE_FROM_H = ("output", "reconstruction")
_SHARED_SEED = 0
"""Resamples and shuffles ignore a trial's seed, so that all models of a study can be compared in pairs."""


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
    target = target_of(schema)
    evidence_of = partial(
        target.evidence, schema, split, encoded.logits, encoded.decided, weights, kept=encoded.kept
    )
    evidence = evidence_of(attacks=attacks, levels=_levels(encoded, persons) if has_bound else None)
    estimates = evidence.estimates(test=name == "test")
    table = {**target.metrics, **{metric.name: metric for metric in schema.added_metrics}}
    resampled = {m: e for m, e in estimates.items() if full and table[m].needs != "levels"}
    draws = {m: stored_draws(e, table[m].unit) for m, e in resampled.items()}
    scores = Scores(
        suite=suite,
        metrics={metric: estimate.value for metric, estimate in estimates.items()},
        intervals={metric: estimate.interval for metric, estimate in resampled.items()},
        attackers=attacks.representation.by_attacker() if attacks else {},
        by_group=evidence.by_group(),
        one_class=evidence.is_constant,
        draws={metric: values for metric, values in draws.items() if values},
        shuffled=evidence.shuffled_gaps(persons, stream(_SHARED_SEED, "gaps", name)) if full else {},
        selection_rate=evidence.selection_rate,
        switched=encoded.switched or {},
        small_cells=_small_cells(schema, split),
    )
    if scores.small_cells and name == "dev":
        for unit in ("groups", "cells"):
            compared = [table[metric] for metric in estimates if table[metric].compares == unit]
            for part, changed in _judged(schema, attacked, attacks, compared, weights, persons).items():
                scores.judged.setdefault(part, {}).update(changed)

    for column, attribute in enumerate(schema.attributes if len(schema.attributes) > 1 else ()):
        evidence = evidence_of(column=column)
        estimates, chance = evidence.for_attribute(), {}
        if own := attacked.by_column.get(attribute):
            found = _attack_results(replace(attacked, attacks=own), weights)
            estimates |= {"leakage": found.on_representation(), "exposed": found.exposed()}
            chance = {"leakage_chance": found.representation.chance}
        figures = with_ends(estimates) if full else {metric: e.value for metric, e in estimates.items()}
        scores.by_attribute[attribute] = figures | chance
        if full:
            scores.by_attribute_group[attribute] = evidence.by_group()
    return scores


def _small_cells(schema: Schema, split: Split) -> list[list[str]]:
    """Without classes, whole groups are compared."""
    has_classes = schema.has_label and not schema.response
    labels = split.labels * has_classes
    is_small = (
        (_cell_sizes(labels, split.groups) < LEAST_CELL) & (split.groups != UNKNOWN) & (labels != UNKNOWN)
    )
    return [
        [*[schema.classes[label]] * has_classes, schema.groups[group]]
        for label, group in np.unique(np.c_[labels, split.groups][is_small], axis=0)
    ]


def _cell_sizes(strata: Codes, groups: Codes) -> Codes:
    """For each row, how many have its stratum and its group."""
    cells = (strata + 1) * (groups.max() + 2) + groups + 1
    return np.bincount(cells)[cells]


def _judged(
    schema: Schema,
    attacked: Attacked,
    attacks: AttackResults | None,
    metrics: list[Metric],
    weights: Floats,
    persons: Codes,
) -> dict[str, dict[str, Any]]:
    """These metrics, which all compare groups or all cells, among those that have enough rows."""
    encoded, split = attacked.encoded, attacked.encoded.split
    strata = split.labels * any(metric.compares == "cells" for metric in metrics)
    kept = (_cell_sizes(strata, split.groups) >= LEAST_CELL) & (split.groups != UNKNOWN)
    if not any(np.ptp(split.groups[kept & (strata == stratum)]) for stratum in np.unique(strata[kept])):
        return _tied(metrics)
    if np.array_equal(kept, split.groups != UNKNOWN):
        return {}
    if attacks is not None:
        left = {aim: own.among(kept) for aim, own in attacked.attacks.items()}
        attacks = _attack_results(replace(attacked, attacks=left), weights, attacks.exposure)
    split = replace(split, groups=np.where(kept, split.groups, UNKNOWN))
    evidence = target_of(schema).evidence(
        schema, split, encoded.logits, encoded.decided, weights, attacks=attacks, is_partial=True
    )
    estimates = evidence.measure(metrics)
    found: dict[str, dict[str, Any]] = {"metrics": {name: own.value for name, own in estimates.items()}}
    if weights.shape[1] > 1:
        shuffled = evidence.shuffled_gaps(persons, stream(_SHARED_SEED, "gaps", "dev"))
        found["draws"] = {
            m.name: stored_draws(estimates[m.name], m.unit) for m in metrics if m.name in estimates
        }
        found["shuffled"] = {name: shuffled[name] for name in estimates if name in shuffled}
    tied = _tied([m for m in metrics if m.name not in estimates and m.compares == "cells"])
    return {part: found.get(part, {}) | tied.get(part, {}) for part in found | tied}


def _tied(metrics: list[Metric]) -> dict[str, dict[str, Any]]:
    """With no two left to compare, every model steers by the same number, which is never shown."""
    best = {m.name: m.unit.high if m.higher_is_better else m.unit.low for m in metrics}
    return {"metrics": best, "draws": {name: [] for name in best}}


def _attack_results(attacked: Attacked, weights: Floats, exposure: Exposure | None = None) -> AttackResults:
    on_h, readers = attacked.attacks["h"], attacked.attacks.get("with_label")
    made_from_h = {aim: attacked.attacks[aim] for aim in _MADE_FROM_H if aim in attacked.attacks}
    found = {aim: own.leakage(weights) for aim, own in made_from_h.items()}
    on_all = on_h.leakage(weights)
    for aim, own in found.items():
        on_all = on_all.with_output(own, aim)
    if exposure is None:
        exposure = on_h.exposure(weights)
        for guessed in made_from_h.values():
            exposure = exposure.joined(guessed.exposure(weights))
    label_known = leakage_within_label(
        (
            own.guesses,
            own.rows.groups,
            attacked.encoded.split.labels[own.rows.positions],
            weights[own.rows.positions],
        )
        for aim, own in attacked.attacks.items()
        if aim.endswith("within_label")
    )
    return AttackResults(
        on_all,
        found.get("output", found.get("reconstruction")),
        label_known,
        exposure,
        _adversary_draws(attacked.encoded, weights),
        None if readers is None else readers.leakage(weights),
    )


def _levels(encoded: Encoded, persons: Codes) -> Levels:
    return Levels(distinct_rows(np.hstack([encoded.h, output_of(encoded)]))[1], persons)


def _adversary_draws(encoded: Encoded, weights: Floats) -> Floats:
    if encoded.adversary_predictions is None or not len(encoded.adversary_predictions):
        return np.empty((0, weights.shape[1]))
    known = encoded.split.groups != UNKNOWN
    return balanced_accuracy(
        encoded.adversary_predictions[:, known], encoded.split.groups[known], weights[known]
    )

"""Scores several models as one, each on the rows that it held out.

Each model's h is a space of its own, so attackers work within a fold, and only their guesses are pooled. The
mean of the folds' own figures would not do: a gap, or the best of many attackers, is too high on few rows.
"""

from collections.abc import Sequence
from dataclasses import fields, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from fairfront_train.audit.attack import Guesses
from fairfront_train.audit.attackers.mlp import train_together
from fairfront_train.audit.audit import Attacked, Audit, Encoded, Encodings, Guessed
from fairfront_train.audit.sampling import AttackRows
from fairfront_train.audit.scoring import scores_of
from fairfront_train.datasets.dataset import Schema
from fairfront_train.scores import Scores, Suite

_Rows = TypeVar("_Rows", bound=Any)


def score_with_folds(
    schema: Schema, model: Encodings, folds: Sequence[Encodings], *, suite: Suite, seed: int, device: str
) -> dict[str, Scores]:
    """The model's scores. If there are folds, their out-of-fold scores take the place of those on dev."""
    scoring = Scoring(schema, model, folds, suite=suite, seed=seed, device=device)
    train_together(scoring.networks)
    return scoring.finish()


class Scoring:
    """`score_with_folds` in two halves, between which its `networks` can be trained with other models'."""

    def __init__(
        self,
        schema: Schema,
        model: Encodings,
        folds: Sequence[Encodings],
        *,
        suite: Suite,
        seed: int,
        device: str,
        test_only: bool = False,
    ) -> None:
        self._schema, self._suite, self._intervals = schema, suite, not test_only
        start = partial(Audit, schema, suite=suite, seed=seed, device=device, test_only=test_only)
        self._own = start(model) if not folds or model.test is not None else None
        self._folds = [start(fold) for fold in folds]
        audits = [audit for audit in (self._own, *self._folds) if audit]
        self.networks = [network for audit in audits for network in audit.networks]
        self.nbytes = sum(audit.nbytes for audit in audits)

    def finish(self) -> dict[str, Scores]:
        found = self._own.finish() if self._own else {}
        parts = [audit.finish()["test"] for audit in self._folds]
        if parts:
            found["dev"] = _pooled(parts)
        scores = {
            name: scores_of(self._schema, own, name, self._suite, self._intervals)
            for name, own in found.items()
        }
        if parts and self._schema.has_label:
            # Models that each predict one class need not agree on which.
            scores["dev"] = replace(scores["dev"], one_class=all(part.encoded.is_constant for part in parts))
        return scores


def pooled_guesses(folds: Sequence[Sequence[Guesses]]) -> list[Guesses]:
    """Each attacker's guesses for the rows of all folds.

    Which attackers run depends on how a fold's rows repeat. Where one did not, the fold's last quick
    attacker stands in for it. That is the stack, or on few levels the lookup.
    """
    by_name = [{found.attacker: found for found in fold} for fold in folds]
    stand_ins = [([found for found in fold if found.quick] or fold)[-1] for fold in folds]
    pooled = []
    for name, first in {name: found for fold in by_name for name, found in fold.items()}.items():
        parts = [fold.get(name, stand_in).scores for fold, stand_in in zip(by_name, stand_ins, strict=True)]
        # Fewer rows can leave an attacker fewer settings.
        settings = np.arange(max(map(len, parts)))
        scores = np.concatenate([part[settings.clip(max=len(part) - 1)] for part in parts], axis=1)
        pooled.append(replace(first, scores=scores))
    return pooled


def _pooled(parts: Sequence[Attacked]) -> Attacked:
    encoded = _pooled_outputs([part.encoded for part in parts])
    starts = np.cumsum([0, *(len(part.encoded.split) for part in parts[:-1])])

    def pooled(found: list[Guessed]) -> Guessed:
        rows = [
            replace(own.rows, x=own.rows.x[:, :0], positions=own.rows.positions + start)
            for own, start in zip(found, starts, strict=True)
        ]
        joined: AttackRows = _joined(rows)
        if encoded.split.persons is None:
            joined = replace(joined, persons=joined.positions)
        return Guessed(joined, pooled_guesses([own.guesses for own in found]))

    def by_aim(found: list[dict[str, Guessed]]) -> dict[str, Guessed]:
        return {aim: pooled([own[aim] for own in found]) for aim in found[0]}

    columns = [name for name in parts[0].by_column if all(name in part.by_column for part in parts)]
    return Attacked(
        encoded,
        by_aim([part.attacks for part in parts]),
        {name: by_aim([part.by_column[name] for part in parts]) for name in columns},
    )


def _pooled_outputs(parts: Sequence[Encoded]) -> Encoded:
    """It has no h, so that nothing can read the folds' representations as one."""
    split = _joined([replace(part.split, features=part.split.features[:, :0]) for part in parts])
    guesses = [part.adversary_predictions for part in parts if part.adversary_predictions is not None]
    return replace(
        parts[0],
        split=split,
        h=split.features,
        logits=np.concatenate([part.logits for part in parts]),
        adversary_predictions=np.hstack(guesses) if guesses else None,
        decisions=np.concatenate([part.decided for part in parts]),
        kept=np.concatenate(kept)
        if (kept := [part.kept for part in parts if part.kept is not None])
        else None,
    )


def _joined(parts: Sequence[_Rows]) -> _Rows:
    """Dataclasses whose fields are arrays of rows, or None, end to end."""
    names = [field.name for field in fields(parts[0]) if getattr(parts[0], field.name) is not None]
    return replace(parts[0], **{name: np.concatenate([getattr(p, name) for p in parts]) for name in names})

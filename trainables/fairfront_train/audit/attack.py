"""Runs attackers so that no row is guessed by one that was fitted on it, or on its person."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Literal

import numpy as np

from fairfront_train.audit.attackers.linear import logistic
from fairfront_train.audit.attackers.lookup import rows_repeat
from fairfront_train.audit.attackers.mlp import NetworkPredictor
from fairfront_train.audit.problem import AttackProblem, Fitter, Predictor
from fairfront_train.audit.sampling import (
    AttackRows,
    balance,
    cell_counts,
    mixes_differ,
    stratified_group_folds,
    stream,
)
from fairfront_train.audit.suites import Attacker
from fairfront_train.audit.views import View, Views
from fairfront_train.errors import InputError
from fairfront_train.metrics import Codes, Floats
from fairfront_train.scores import Suite

LabelUse = Literal["hidden", "within", "read"]
"""Attackers that see the label aim at balanced accuracy `within` each label, or `read` it for all rows'."""

Progress = Callable[[str], None]
"""It is told of each attacker that starts."""

_THINNED_VALUES = 2**19
_LEAST_THINNED_ROWS = 4096
_MOST_WAITING_VALUES = 2**23
_FOLDS = 3
_FOLDS_WITHOUT_TRAIN = 5
_combine = partial(logistic, correlated=True)


@dataclass(frozen=True)
class Guesses:
    """One attacker's view of the rows of one split."""

    attacker: str
    scores: Floats
    """Settings × rows × groups."""
    cross_fitted: bool
    quick: bool


class Attempt:
    """One attacker's try at one split. It guesses at once, unless it is a network that can be batched."""

    def __init__(
        self, attacker: Attacker, split: str, predict: Predictor, scores: Callable[[], Floats]
    ) -> None:
        self._attacker, self.split = attacker, split
        self.network = predict if isinstance(predict, NetworkPredictor) else None
        fitting = self.network.fitting if self.network else None
        self._scores = scores if fitting and fitting.task.x.size <= _MOST_WAITING_VALUES else scores()

    def guesses(self) -> Guesses:
        scores = self._scores() if callable(self._scores) else self._scores
        return Guesses(self._attacker.name, scores, self._attacker.source == "unseen", self._attacker.quick)


class _Seen:
    """Rows to fit on, with each view of them and of the scored splits computed once."""

    def __init__(self, rows: AttackRows, scored: dict[str, AttackRows]) -> None:
        self.rows = rows
        self._scored = scored
        self._cache: dict[tuple[View, int], Floats] = {}

    @cached_property
    def _views(self) -> Views:
        return Views(self.rows.x)

    def view(self, view: View | None, split: str | None = None) -> Floats:
        x = self.rows.x if split is None else self._scored[split].x
        if view is None:
            return x
        if (view, id(x)) not in self._cache:
            self._cache[view, id(x)] = self._views(view, x)
        return self._cache[view, id(x)]


class Attack:
    """An attack on one representation and one protected attribute.

    What it finds for a split depends on `train` and the splits before that one, never on those after.
    """

    def __init__(
        self,
        splits: dict[str, AttackRows],
        *,
        group_count: int,
        seed: int,
        device: str,
        unscored: Collection[str] = (),
    ) -> None:
        """Every split but `train`, which may be absent, is scored. The `unscored` serve only later ones."""
        train, scored = splits.get("train"), {name: rows for name, rows in splits.items() if name != "train"}
        for name, rows in splits.items():
            if not (len(rows) and np.ptp(rows.groups) and np.ptp(rows.persons)):
                raise InputError(
                    f"Leakage and gaps cannot be measured: the {name} rows hold fewer than two protected "
                    "groups, or only one person. Give that split rows of at least two groups and persons."
                )
        self._splits, self.group_count = scored, group_count
        self.scored = {name: rows for name, rows in scored.items() if name not in unscored}
        self._seed, self._device, self._has_train = seed, device, train is not None
        self._train = None if train is None else _Seen(train, scored)
        self._thinned = self._train
        first = next(iter(scored.values())) if train is None else train
        most = max(_LEAST_THINNED_ROWS, _THINNED_VALUES // first.x.shape[1])
        if train is not None and len(train) > most:
            self._thinned = _Seen(train.thinned(most, seed), scored)
        self._repeats = rows_repeat(first.x)
        self._fold_count = _FOLDS_WITHOUT_TRAIN if train is None else _FOLDS
        self._folds: dict[str, Codes] = {}
        self._unseen: dict[str, _Seen] = {}
        for split, rows in scored.items():
            strata = rows.groups * (rows.labels.max() + 1) + rows.labels
            self._folds[split] = stratified_group_folds(
                strata, rows.persons, self._fold_count, stream(seed, split)
            )
            earlier = [scored[name] for name in self._unseen]
            self._unseen[split] = _Seen(_joined([*earlier, rows]), {split: rows})

    def run(
        self,
        attackers: Sequence[Attacker],
        suite: Suite,
        *,
        label: LabelUse = "hidden",
        advice: dict[str, list[Guesses]] | None = None,
        progress: Progress | None = None,
    ) -> dict[str, list[Guesses]]:
        """Each split's guesses. `advice` is an earlier run's, for the stack to draw on."""
        return self.finish(self.start(attackers, suite, label, progress), label, advice)

    def start(
        self,
        attackers: Sequence[Attacker],
        suite: Suite,
        label: LabelUse = "hidden",
        progress: Progress | None = None,
    ) -> Iterator[Attempt]:
        """The first half of `run`. Networks are left untrained, so that they can be batched with others."""
        chosen = [attacker for attacker in attackers if attacker.quick or suite == "full"]
        chosen = [attacker for attacker in chosen if self._repeats or not attacker.needs_repeats]
        if not self._has_train:
            # Cross-fitting is then the only way, and each kind runs once, at its larger size.
            distinct = {(a.kind, a.view): a for a in sorted(chosen, key=lambda a: a.source == "train")}
            chosen = [replace(attacker, source="unseen") for attacker in distinct.values()]
        for number, attacker in enumerate(chosen, 1):
            if progress:
                progress(f"attacker {number} of {len(chosen)}, {attacker.name}")
            start = self._from_train if attacker.source == "train" else self._from_unseen
            yield from start(attacker, label)

    def forget_fitted_rows(self) -> None:
        """Frees all that only `start` needs."""
        del self._train, self._thinned, self._unseen

    def finish(
        self,
        attempts: Iterable[Attempt],
        label: LabelUse = "hidden",
        advice: dict[str, list[Guesses]] | None = None,
    ) -> dict[str, list[Guesses]]:
        found: dict[str, list[Guesses]] = {split: [] for split in self.scored}
        for attempt in attempts:
            found[attempt.split].append(attempt.guesses())
        for split, guesses in found.items():
            guesses += self._stacks(split, guesses + (advice[split] if advice else []), label)
        return found

    def _from_train(self, attacker: Attacker, label: LabelUse) -> Iterator[Attempt]:
        seen = self._thinned if attacker.thinned else self._train
        assert seen is not None
        train = seen.rows
        mix: Floats | None = None
        for split, rows in self._splits.items():
            classes = max(train.labels.max(), rows.labels.max()) + 1
            # One fit serves the next split too, unless labels and groups go together differently there.
            wanted = self._mix(train, rows, mix)
            if wanted is not mix:
                mix, label_count = wanted, classes
                x = self._input(seen.view(attacker.view), train.labels, label_count, label)
                weights = balance(train.groups, train.labels, mix, label == "within", train.weights)[None]
                predict = self._fit(attacker.fit, attacker.name, x, train, weights)
            if split in self.scored:
                new = self._input(seen.view(attacker.view, split), rows.labels, label_count, label)
                yield Attempt(attacker, split, predict, partial(predict, 0, new))

    def _from_unseen(self, attacker: Attacker, label: LabelUse) -> Iterator[Attempt]:
        for split in self.scored:
            seen = self._unseen[split]
            x = seen.view(attacker.view)
            yield Attempt(
                attacker, split, *self._cross_fit(attacker.fit, attacker.name, split, x, seen.rows, label)
            )

    def _stacks(self, split: str, guesses: list[Guesses], label: LabelUse) -> list[Guesses]:
        """Attackers that combine the others' scores. Cross-fitted scores carry the answers, so stay out."""
        if not self._has_train:
            # A tree or a lookup is loud where it overfits, so there is also a vote without them and ranks.
            smooth = [g for g in guesses if not ("/ranks/" in g.attacker or g.attacker.startswith("lookup/"))]
            votes = [np.sum([g.scores[-1] for g in voters], axis=0) for voters in (smooth, guesses) if voters]
            return [Guesses("vote/scores/unseen", np.stack(votes), True, False)]
        stacks = []
        for name, quick in (("stack", True), ("large_stack", False)):
            voters = [g for g in guesses if not g.cross_fitted and (g.quick or not quick)]
            if any(voter.quick == quick for voter in voters):
                by_group = np.ascontiguousarray(np.concatenate([g.scores for g in voters]).transpose(2, 0, 1))
                # The second of two groups mirrors the first, and adds nothing to the fit.
                centred = (by_group - by_group.mean(0))[: 1 if self.group_count == 2 else None]
                opinions = np.ascontiguousarray(centred.T).reshape(centred.shape[2], -1)
                x = Views(opinions)("raw", opinions)
                _, scores = self._cross_fit(_combine, name, split, x, self.scored[split], label)
                stacks.append(Guesses(f"{name}/scores/unseen", scores(), True, quick))
        return stacks

    def _cross_fit(
        self, fitter: Fitter, name: str, split: str, x: Floats, pool: AttackRows, label: LabelUse
    ) -> tuple[Predictor, Callable[[], Floats]]:
        """The split's rows stand last in the pool. Those before them join every fit."""
        rows, folds = self.scored[split], self._folds[split]
        mix = self._mix(pool, rows, None)
        x = self._input(x, pool.labels, mix.shape[1], label)
        weights = np.zeros((folds.max() + 1, len(pool)))
        for fold, fold_weights in enumerate(weights):
            seen = np.concatenate([np.ones(len(pool) - len(rows), bool), folds != fold])
            groups, labels = pool.groups[seen], pool.labels[seen]
            own = mix if len(pool) > len(rows) else cell_counts(groups, labels, mix.shape)
            fold_weights[seen] = balance(groups, labels, own, label == "within", pool.weights[seen])
        predict = self._fit(fitter, name, x, pool, weights)

        def scores() -> Floats:
            held_out = [np.flatnonzero(folds == fold) for fold in range(len(weights))]
            parts = [predict(fold, x[-len(rows) :].take(own, axis=0)) for fold, own in enumerate(held_out)]
            places = np.empty_like(folds)
            places[np.concatenate(held_out)] = np.arange(len(folds))
            return np.concatenate(parts, axis=1).take(places, axis=1)

        return predict, scores

    def _fit(self, fitter: Fitter, name: str, x: Floats, rows: AttackRows, weights: Floats) -> Predictor:
        rng = stream(self._seed, name)
        return fitter(
            AttackProblem(x, rows.groups, weights, rows.persons, self.group_count, rng, self._device)
        )

    def _mix(self, fitted: AttackRows, scored: AttackRows, current: Floats | None) -> Floats:
        """The cell counts to weight by. The scored rows' own are used only where nothing else fits them."""
        shape = (self.group_count, int(max(fitted.labels.max(), scored.labels.max())) + 1)
        wanted = cell_counts(scored.groups, scored.labels, shape)
        for mix in (current, cell_counts(fitted.groups, fitted.labels, shape)):
            if mix is not None and mix.shape == shape and not mixes_differ(mix, wanted):
                return mix
        return wanted

    @staticmethod
    def _input(x: Floats, labels: Codes, label_count: int, label: LabelUse) -> Floats:
        if label == "hidden":
            return x
        # Scaled so that the label is heard among many columns.
        return np.hstack([x, (labels[:, None] == np.arange(label_count)) * np.float32(3)])


def _joined(parts: list[AttackRows]) -> AttackRows:
    if len(parts) == 1:
        return parts[0]
    fields = ("x", "groups", "labels", "persons", "positions", "weights")
    return AttackRows(*(np.concatenate([getattr(part, field) for part in parts]) for field in fields))

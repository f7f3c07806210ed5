"""Runs attackers so that no row is guessed by one that was fitted on it, or on its person."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Literal

import numpy as np

from fairfront_train.audit import suites
from fairfront_train.audit.attackers.linear import logistic, weighted_vote
from fairfront_train.audit.attackers.mlp import NetworkPredictor
from fairfront_train.audit.levels import has_few_levels, rows_repeat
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
_MOST_GROUPS_IN_PAIRS = 12
_COUNTERS = ("lookup/", "histogram/")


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

    def __init__(self, rows: AttackRows, scored: dict[str, AttackRows], group_count: int) -> None:
        self.rows = rows
        self._scored, self._group_count = scored, group_count
        self._cache: dict[tuple[View, int], Floats] = {}

    @cached_property
    def _views(self) -> Views:
        return Views(self.rows.x)

    @cached_property
    def mixes(self) -> list[tuple[Floats, list[str]]]:
        """The cell counts to weight by, each with the scored splits that one fit then serves.

        A scored split's own counts are used only where labels and groups go together in no earlier way.
        """
        found: list[tuple[Floats, list[str]]] = []
        for split, rows in self._scored.items():
            shape = self._group_count, int(max(self.rows.labels.max(), rows.labels.max())) + 1
            wanted = cell_counts(rows.groups, rows.labels, shape)
            if found and found[-1][0].shape == shape and not mixes_differ(found[-1][0], wanted):
                found[-1][1].append(split)
            else:
                fitted = cell_counts(self.rows.groups, self.rows.labels, shape)
                found.append((wanted if mixes_differ(fitted, wanted) else fitted, [split]))
        return found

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
            if not rows.can_be_attacked:
                raise InputError(
                    f"Leakage and gaps cannot be measured: the {name} rows hold fewer than two protected "
                    "groups, or only one person. Give that split rows of at least two groups and persons."
                )
        self.group_count = group_count
        self.scored = {name: rows for name, rows in scored.items() if name not in unscored}
        self._seed, self._device, self._has_train = seed, device, train is not None
        self._train = None if train is None else _Seen(train, scored, group_count)
        self._thinned = self._train
        first = next(iter(scored.values())) if train is None else train
        most = max(_LEAST_THINNED_ROWS, _THINNED_VALUES // first.x.shape[1])
        if train is not None and len(train) > most:
            self._thinned = _Seen(train.thinned(most, seed), scored, group_count)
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
            self._unseen[split] = _Seen(_joined([*earlier, rows]), {split: rows}, group_count)
        self._counted: dict[LabelUse, list[str]] = {}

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
        train = None if self._train is None else self._train.rows
        counted = self._counted[label] = [
            split
            for split in self.scored
            if has_few_levels(train, self._unseen[split].rows, by_label=label != "hidden")
        ]
        rest = [split for split in self.scored if split not in counted]
        plan = [
            (attacker, splits)
            for chosen, splits in (
                (suites.for_few_levels(attackers), counted),
                (suites.of_suite(attackers, suite, repeats=self._repeats), rest),
            )
            for attacker in (chosen if self._has_train else suites.cross_fitted(chosen))
            if splits
        ]
        for number, (attacker, splits) in enumerate(plan, 1):
            if progress:
                progress(f"attacker {number} of {len(plan)}, {attacker.name}")
            start = self._from_train if attacker.source == "train" else self._from_unseen
            yield from start(attacker, splits, label)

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
            if split not in self._counted[label]:
                guesses += self._stacks(split, guesses + (advice[split] if advice else []), label)
        return found

    def _from_train(self, attacker: Attacker, splits: list[str], label: LabelUse) -> Iterator[Attempt]:
        seen = self._thinned if attacker.thinned else self._train
        assert seen is not None
        train = seen.rows
        for mix, sharing in seen.mixes:
            if not (own := [split for split in sharing if split in splits]):
                continue
            x = self._input(seen.view(attacker.view), train.labels, mix.shape[1], label)
            weights = balance(train.groups, train.labels, mix, label == "within", train.weights)[None]
            predict = self._fit(attacker.fit, attacker.name, x, train, weights)
            for split in own:
                new = self._input(
                    seen.view(attacker.view, split), self.scored[split].labels, mix.shape[1], label
                )
                yield Attempt(attacker, split, predict, partial(predict, 0, new))

    def _from_unseen(self, attacker: Attacker, splits: list[str], label: LabelUse) -> Iterator[Attempt]:
        for split in splits:
            seen = self._unseen[split]
            x = seen.view(attacker.view)
            yield Attempt(
                attacker, split, *self._cross_fit(attacker.fit, attacker.name, split, x, seen, label)
            )

    def _stacks(self, split: str, guesses: list[Guesses], label: LabelUse) -> list[Guesses]:
        """Attackers that combine the others' scores. Cross-fitted scores carry the answers, so stay out."""
        if not self._has_train:
            # A tree or a lookup is loud where it overfits, so there is also a vote without them and ranks.
            smooth = [g for g in guesses if not ("/ranks/" in g.attacker or g.attacker.startswith(_COUNTERS))]
            votes = [np.sum([g.scores[-1] for g in voters], axis=0) for voters in (smooth, guesses) if voters]
            return [Guesses("vote/scores/unseen", np.stack(votes), True, False)]
        stacks, alone = [], _Seen(self.scored[split], {split: self.scored[split]}, self.group_count)
        for name, quick in (("stack", True), ("large_stack", False)):
            voters = [g for g in guesses if not g.cross_fitted and (g.quick or not quick)]
            if any(voter.quick == quick for voter in voters):
                combine, x = _combination(np.concatenate([g.scores for g in voters]))
                _, scores = self._cross_fit(combine, name, split, x, alone, label)
                stacks.append(Guesses(f"{name}/scores/unseen", scores(), True, quick))
        return stacks

    def _cross_fit(
        self, fitter: Fitter, name: str, split: str, x: Floats, among: _Seen, label: LabelUse
    ) -> tuple[Predictor, Callable[[], Floats]]:
        """The split's rows stand last `among` those seen. Those before them join every fit."""
        rows, folds, pool = self.scored[split], self._folds[split], among.rows
        ((mix, _),) = among.mixes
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

    @staticmethod
    def _input(x: Floats, labels: Codes, label_count: int, label: LabelUse) -> Floats:
        if label == "hidden":
            return x
        # Scaled so that the label is heard among many columns.
        return np.hstack([x, (labels[:, None] == np.arange(label_count)) * np.float32(3)])


def _combination(scores: Floats) -> tuple[Fitter, Floats]:
    """How a stack combines voters × rows × groups of scores, and the columns that it reads."""
    voters, rows, groups = scores.shape
    by_group = np.ascontiguousarray(scores.transpose(2, 0, 1))
    # The second of two groups mirrors the first, and adds nothing to the fit.
    centred = (by_group - by_group.mean(0))[: 1 if groups == 2 else None]
    if groups > _MOST_GROUPS_IN_PAIRS:
        centred /= centred.std((0, 2), keepdims=True).clip(1e-12)
        return partial(weighted_vote, voters=voters), centred.T.reshape(rows, -1).astype(np.float32)
    opinions = np.ascontiguousarray(centred.T).reshape(rows, -1)
    return partial(logistic, correlated=True), Views(opinions)("raw", opinions)


def _joined(parts: list[AttackRows]) -> AttackRows:
    if len(parts) == 1:
        return parts[0]
    fields = ("x", "groups", "labels", "persons", "positions", "weights")
    return AttackRows(*(np.concatenate([getattr(part, field) for part in parts]) for field in fields))

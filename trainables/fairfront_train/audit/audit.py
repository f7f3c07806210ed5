"""All the attacks on one trained model."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fairfront_train.audit import suites
from fairfront_train.audit.attack import Attack, Attempt, Guesses, LabelUse
from fairfront_train.audit.attackers.mlp import NetworkPredictor
from fairfront_train.audit.exposure import Exposure, exposure
from fairfront_train.audit.leakage import (
    Leakage,
    leakage,
)
from fairfront_train.audit.sampling import AttackRows, attacked_rows
from fairfront_train.datasets.dataset import Schema, Split
from fairfront_train.errors import Diverged
from fairfront_train.metrics import Codes, Floats
from fairfront_train.scores import Suite

_Aim = tuple[Sequence[suites.Attacker], LabelUse]
_Inference = Callable[..., tuple[Floats, Floats] | tuple[Floats, Floats, Codes]]
"""From features, and perhaps the rows to take of them, to h, the logits and any decisions."""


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
    """Whether the model gives out one of a few levels."""
    adversaries_see_label: bool = False
    """Whether the adversaries read the label beside h."""
    kept: Floats | None = None
    """What `Evidence.kept` reads."""
    switched: dict[str, dict[str, int]] | None = None
    """`Scores.switched`."""
    reconstruction: Floats | None = None
    """The input, as networks rebuild it from h."""

    @property
    def decided(self) -> Codes:
        return self.logits.argmax(1) if self.decisions is None else self.decisions

    @property
    def is_constant(self) -> bool:
        """A regressor has one score, and no decisions."""
        return not np.ptp(self.decided if self.logits.shape[1] > 1 else self.logits)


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

    def among(self, kept: NDArray[np.bool_]) -> "Guessed":
        """Only those rows of the split."""
        own = np.flatnonzero(kept[self.rows.positions])
        return Guessed(
            self.rows.at(own), [replace(each, scores=each.scores[:, own]) for each in self.guesses]
        )

    def exposure(self, weights: Floats) -> Exposure:
        return exposure(self.guesses, self.rows, weights[self.rows.positions])


@dataclass(frozen=True)
class Attacked:
    """One split, once the attackers have run. Its figures need no more fitting."""

    encoded: Encoded
    attacks: dict[str, Guessed]
    """By aim, such as `h`, `output`, `reconstruction` and `within_label`."""
    by_column: dict[str, dict[str, Guessed]]
    """With several protected columns: on `h` and the `reconstruction`, for each alone."""


def encode_for_fitting(split: Split, infer: _Inference, seed: int) -> Encoded:
    """The `train` of `score_model`, with only the rows that attackers will be fitted on.

    On large data the h of all rows would be a second matrix, in every worker.
    """
    kept = attacked_rows(split.groups, 1, seed)
    # Each of several protected columns chooses rows of its own.
    if len(kept) in (0, len(split)) or split.attributes.shape[1] > 1:
        return _encoded(split, *infer(split.features))
    h, *output = infer(split.features, kept)
    persons = None if split.persons is None else split.persons[kept]
    weights = None if split.weights is None else split.weights[kept]
    labels, groups, attributes = split.labels[kept], split.groups[kept], split.attributes[kept]
    labelled = Split(h[:, :0], labels, groups, attributes, persons, split.rows[kept], weights)
    return _encoded(labelled, h, *output)


def _encoded(split: Split, h: Floats, logits: Floats, decisions: Codes | None = None) -> Encoded:
    return Encoded(split, h, logits, decisions=decisions)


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
        self._on_columns: dict[str, list[_Started]] = {}
        if suite == "none":
            return
        # An eraser is made to fool quick attackers, and a search that met only those would learn to.
        suite = suite if schema.has_label else "full"

        def start(
            vectors: Callable[[Encoded], Floats], aims: dict[str, _Aim], column: int | None = None
        ) -> list[_Started]:
            splits = {}
            for name, encoded in models.items():
                split = encoded.split
                groups = split.groups if column is None else split.attributes[:, column]
                # To attackers, a missing label is one more label.
                labels = split.labels % (len(schema.classes) + 1)
                rows = AttackRows.known(vectors(encoded), groups, labels, split.persons, seed, split.weights)
                # A column with one group in some split has no leakage there, nor in those that follow.
                if column is not None and not rows.can_be_attacked:
                    break
                splits[name] = rows
            if "dev" not in splits:
                return []
            names = schema.groups if column is None else list(schema.attributes.values())[column]
            attack = Attack(splits, group_count=len(names), seed=seed, device=device, unscored=unscored)
            runs = {}
            for aim, (attackers, label) in aims.items():
                runs[aim] = label, (attempts := list(attack.start(attackers, suite, label)))
                self.networks += [attempt.network for attempt in attempts if attempt.network]
            attack.forget_fitted_rows()
            return [_Started(attack, runs)]

        on_h: dict[str, _Aim] = {"h": (suites.REPRESENTATION, "hidden")}
        if schema.has_label:
            on_h["within_label"] = suites.WITHIN_LABEL, "within"
        if model.dev.adversaries_see_label and model.dev.adversary_predictions is not None:
            on_h["with_label"] = suites.WITHIN_LABEL, "read"
        self._on_all = start(lambda e: e.h, on_h)
        if schema.has_label:
            decides = any(encoded and encoded.decisions is not None for encoded in (model.train, model.dev))
            self._on_all += start(
                output_of if decides else lambda e: e.logits, {"output": (suites.OUTPUT, "hidden")}
            )

        def on_reconstruction(column: int | None = None) -> list[_Started]:
            if model.dev.reconstruction is None:
                return []
            aims: dict[str, _Aim] = {"reconstruction": (suites.RECONSTRUCTION, "hidden")}
            if schema.has_label and column is None:
                aims["reconstruction_within_label"] = suites.RECONSTRUCTION, "within"
            return start(lambda e: np.asarray(e.reconstruction), aims, column)

        self._on_all += on_reconstruction()
        for column, attribute in enumerate(schema.attributes if len(schema.attributes) > 1 else ()):
            self._on_columns[attribute] = start(lambda e: e.h, {"h": on_h["h"]}, column)
            self._on_columns[attribute] += on_reconstruction(column)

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
        for attribute, attacks in self._on_columns.items():
            for name, aim, guessed in chain(*(started.finish() for started in attacks)):
                found[name].by_column.setdefault(attribute, {})[aim] = guessed
        return found


class _Started(NamedTuple):
    attack: Attack
    runs: dict[str, tuple[LabelUse, list[Attempt]]]

    def finish(self) -> Iterator[tuple[str, str, Guessed]]:
        """Each split, aim and its guesses. An aim's stack draws on the aims before it."""
        advice: dict[str, list[Guesses]] = {name: [] for name in self.attack.scored}
        for aim, (label, attempts) in self.runs.items():
            for name, guesses in self.attack.finish(attempts, label, advice).items():
                advice[name] += guesses
                yield name, aim, Guessed(self.attack.scored[name], guesses)


def output_of(encoded: Encoded) -> Floats:
    """The logits and the decision, one-hot."""
    return np.hstack([encoded.logits, encoded.decided[:, None] == np.arange(1, encoded.logits.shape[1])])


def _is_finite(values: Floats) -> bool:
    """Checks the extremes, which any NaN reaches, so that no mask of the matrix's size is made."""
    return bool(np.isfinite([values.min(initial=0), values.max(initial=0)]).all())

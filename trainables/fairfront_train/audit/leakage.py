"""Turns attackers' guesses into leakage figures."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import starmap

import numpy as np

from fairfront_train.audit.attack import Attack, Guesses, Progress
from fairfront_train.audit.exposure import Exposure
from fairfront_train.audit.suites import LINEAR_SVC, Attacker
from fairfront_train.datasets.dataset import UNKNOWN
from fairfront_train.evidence.bootstrap import UNMEASURED, strongest
from fairfront_train.metrics import Codes, Estimate, Floats
from fairfront_train.scores import Suite

LEAST_CELL = 30
# Two folds each train on the other, which can double the variance that resampling fixed guesses shows.
_CROSS_FIT_SPREAD = np.sqrt(2)


@dataclass(frozen=True)
class Leakage:
    names: list[str]
    draws: Floats
    """Candidates × draws of balanced accuracy. An attacker with several settings is several candidates."""
    chance: float

    def estimate(self) -> Estimate:
        return strongest(self.draws, self.chance)

    def by_attacker(self) -> dict[str, float]:
        names = np.array(self.names)
        return {name: float(self.draws[names == name, 0].max()) for name in self.names}

    def with_output(self, output: "Leakage", kind: str) -> "Leakage":
        """Whoever reads the attribute from a function of h, such as the logits, has read it from h."""
        names = [name.replace("/", f"/{kind}_", 1) for name in output.names]
        return Leakage(self.names + names, np.vstack([self.draws, output.draws]), self.chance)

    def linear(self) -> Estimate:
        return strongest(self.draws[np.char.startswith(self.names, f"{LINEAR_SVC.kind}/")], self.chance)


@dataclass(frozen=True)
class AttackResults:
    """The `metrics.Attacks` of one model on one split."""

    representation: Leakage
    output: Leakage | None
    """With no label, the reconstruction stands in for the logits."""
    label_known: Estimate
    exposure: Exposure
    adversaries: Floats
    """Adversaries × draws of balanced accuracy. It is empty for a model trained with none."""
    label_readers: Leakage | None = None
    """Attackers that read the label too, if the adversaries do."""

    @property
    def has_adversaries(self) -> bool:
        return len(self.adversaries) > 0

    def on_representation(self) -> Estimate:
        return self.representation.estimate()

    def on_output(self) -> Estimate:
        return self.output.estimate() if self.output else UNMEASURED

    def within_label(self) -> Estimate:
        return self.label_known

    def linear(self) -> Estimate:
        return self.representation.linear()

    def exposed(self) -> Estimate:
        return self.exposure.estimate()

    def by_adversaries(self) -> Estimate:
        return strongest(self.adversaries)

    def beyond_adversaries(self) -> Estimate:
        best = self.adversaries[self.adversaries[:, 0].argmax()]
        rivals = self.representation.draws
        if self.label_readers is not None:
            # Whoever may read the label may also ignore it.
            rivals = np.vstack([rivals, self.label_readers.draws])
        return strongest(rivals - best, self.representation.chance - best[0])


def balanced_accuracy(guessed: Codes, groups: Codes, weights: Floats) -> Floats:
    """Turns candidates × rows of guesses into candidates × draws, over the groups present."""
    recalls = []
    for group in np.unique(groups):
        own = weights[groups == group]
        hits = np.vstack([guessed[:, groups == group] == group, np.ones(len(own))]).astype(np.float32) @ own
        recalls.append(hits[:-1].astype(np.float64) / hits[-1])
    return np.mean(recalls, axis=0)


def leakage(guesses: Sequence[Guesses], groups: Codes, weights: Floats, mirror: bool = True) -> Leakage:
    """Attackers choose among the groups present. With two, a score below chance counts as its mirror."""
    present = np.unique(groups)
    guessed = np.vstack([present[g.scores[..., present].argmax(2)] for g in guesses])
    draws = balanced_accuracy(guessed, groups, weights)
    if mirror and len(present) == 2:
        draws = np.where(draws[:, :1] < 0.5, 1 - draws, draws)
    owners = [g for g in guesses for _ in g.scores]
    spread = np.array([[_CROSS_FIT_SPREAD if g.cross_fitted else 1.0] for g in owners])
    draws = draws[:, :1] + (draws - draws[:, :1]) * spread
    return Leakage([g.attacker for g in owners], draws, 1 / len(present))


def leakage_alone(
    attack: Attack, attackers: Sequence[Attacker], suite: Suite, progress: Progress | None = None
) -> dict[str, Leakage]:
    """Each scored split's leakage, with no resampling."""
    return {
        name: leakage(guesses, attack.scored[name].groups, attack.scored[name].weights[:, None])
        for name, guesses in attack.run(attackers, suite, progress=progress).items()
    }


def leakage_within_label(attacks: Iterable[tuple[Sequence[Guesses], Codes, Codes, Floats]]) -> Estimate:
    """The leakage of the worst label. An attack is its guesses, and its rows' groups, labels and weights."""
    found = [own for own in starmap(_by_label, attacks) if own]
    return strongest(np.vstack([draws for draws, _ in found]), found[0][1]) if found else UNMEASURED


def _by_label(
    guesses: Sequence[Guesses], groups: Codes, labels: Codes, weights: Floats
) -> tuple[Floats, float] | None:
    """Candidates × draws, and chance. A label with a small cell counts only in the mean over labels."""
    parts, sizes, candidates = [], [], []
    for label in np.unique(labels[labels != UNKNOWN]):
        in_label = labels == label
        cells = np.unique(groups[in_label], return_counts=True)[1]
        if len(cells) < 2:
            continue
        # Mirroring small cells would turn their noise into leakage.
        large = bool(cells.min() >= LEAST_CELL)
        own = [replace(g, scores=g.scores[:, in_label]) for g in guesses]
        parts.append(leakage(own, groups[in_label], weights[in_label], mirror=large))
        sizes.append(cells.sum())
        if large:
            candidates.append(parts[-1].draws)
    if not parts:
        return None
    candidates.append(np.average([part.draws for part in parts], axis=0, weights=sizes))
    return np.vstack(candidates), float(np.average([part.chance for part in parts], weights=sizes))

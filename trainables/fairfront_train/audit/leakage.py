"""From attackers' guesses to leakage figures."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fairfront_train.audit.attack import Guesses
from fairfront_train.audit.bootstrap import Estimate, strongest
from fairfront_train.audit.sampling import Rows
from fairfront_train.audit.task import Codes, Floats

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

    def of(self, attacker: str) -> Estimate:
        return strongest(self.draws[np.array(self.names) == attacker], self.chance)


def balanced_accuracy(guessed: Codes, groups: Codes, weights: Floats) -> Floats:
    """From candidates × rows of guesses to candidates × draws, over the groups present."""
    recalls = []
    for group in np.unique(groups):
        own = weights[groups == group]
        hits = np.vstack([guessed[:, groups == group] == group, np.ones(len(own))]).astype(np.float32) @ own
        recalls.append(hits[:-1].astype(np.float64) / hits[-1])
    return np.mean(recalls, axis=0)


def leakage(guesses: Sequence[Guesses], rows: Rows, weights: Floats) -> Leakage:
    """`weights` is for the whole split, of which `rows` may be a part."""
    return _among(guesses, rows, weights, np.arange(len(rows)))


def leakage_within_label(guesses: Sequence[Guesses], rows: Rows, weights: Floats) -> Estimate:
    """That of the worst label. Labels with a small cell count only in the mean over all labels' rows."""
    parts, sizes, candidates = [], [], []
    for label in np.unique(rows.labels):
        members = np.flatnonzero(rows.labels == label)
        cells = np.unique(rows.groups[members], return_counts=True)[1]
        if len(cells) > 1:
            parts.append(_among(guesses, rows, weights, members, mirror=cells.min() >= LEAST_CELL))
            sizes.append(len(members))
            candidates += [parts[-1].draws] * int(cells.min() >= LEAST_CELL)
    if not parts:
        return Estimate(1.0, [0.0, 1.0])
    candidates.append(np.average([part.draws for part in parts], axis=0, weights=sizes))
    return strongest(np.vstack(candidates), np.average([part.chance for part in parts], weights=sizes))


def _among(
    guesses: Sequence[Guesses], rows: Rows, weights: Floats, members: Codes, mirror: bool = True
) -> Leakage:
    groups = rows.groups[members]
    present = np.unique(groups)
    guessed = np.vstack([present[g.scores[:, members][..., present].argmax(2)] for g in guesses])
    draws = balanced_accuracy(guessed, groups, weights[rows.positions[members]])
    if mirror and len(present) == 2:
        draws = np.where(draws[:, :1] < 0.5, 1 - draws, draws)
    owners = [g for g in guesses for _ in g.scores]
    spread = np.array([[_CROSS_FIT_SPREAD if g.cross_fitted else 1.0] for g in owners])
    draws = draws[:, :1] + (draws - draws[:, :1]) * spread
    return Leakage([g.attacker for g in owners], draws, 1 / len(present))

"""How far a model's decisions follow the group that its inputs suggest, beyond what a plain model's do.

A model can meet a gap by favouring whoever looks like a member of a group, with no estimator that one could
point to. Rows are compared within bands of the plain model's score. The group, the class and the band that
are reported are chosen on dev rows, and measured on test rows.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import log_softmax
from scipy.stats import rankdata

from fairfront_train.audit import suites
from fairfront_train.audit.attack import Attack
from fairfront_train.audit.leakage import LEAST_CELL, balanced_accuracy
from fairfront_train.audit.references import input_rows
from fairfront_train.audit.sampling import AttackRows, stream
from fairfront_train.datasets.dataset import Dataset, Schema
from fairfront_train.evidence.bootstrap import percentile, ratio, resampling, totals
from fairfront_train.metrics import Codes, Floats
from fairfront_train.targets import target_of

_ROWS_IN_BAND, _MOST_BANDS = 200, 20
_LEAST_IN_BAND = 10
_Outputs = Mapping[str, tuple[Floats, Codes]]
"""A model's scores and decisions for all the rows of each split."""


@dataclass(frozen=True)
class Suggested:
    """The rows of one split, and the group that each one's inputs suggest."""

    rows: AttackRows
    groups: Codes


def suggested_groups(dataset: Dataset, *, seed: int, device: str) -> dict[str, Suggested]:
    """For `dev` and `test`: the guesses of the attacker that reads the inputs best on dev."""
    rows = input_rows(dataset, seed)
    attack = Attack(rows, group_count=len(dataset.schema.groups), seed=seed, device=device)
    found = {
        name: {(g.attacker, n): own.argmax(1) for g in guesses for n, own in enumerate(g.scores)}
        for name, guesses in attack.run(suites.PROXY, "full").items()
    }
    shared, dev = [key for key in found["dev"] if key in found["test"]], rows["dev"]
    guessed = np.array([found["dev"][key] for key in shared])
    best = shared[balanced_accuracy(guessed, dev.groups, dev.weights[:, None]).argmax()]
    return {name: Suggested(rows[name], own[best]) for name, own in found.items()}


class ProxyTest:
    def __init__(self, schema: Schema, suggested: dict[str, Suggested], plain: _Outputs) -> None:
        self._groups, self._suggested, self._target = schema.groups, suggested, target_of(schema)
        self._classes, self._positive = self._target.class_names(schema)
        plain = self._target.as_classes(plain)
        self._scores = {
            name: log_softmax(plain[name][0][own.rows.positions].astype(np.float64), axis=1)
            for name, own in suggested.items()
        }
        self._bands = {name: np.zeros(len(own), np.int64) for name, own in self._scores.items()}
        self._count, dev = 0, self._scores["dev"]
        for label in range(dev.shape[1]):
            sure = dev[dev.argmax(1) == label, label]
            cuts = np.linspace(0, 1, int(np.clip(len(sure) // _ROWS_IN_BAND, 1, _MOST_BANDS)) + 1)[1:-1]
            edges = np.quantile(sure, cuts) if len(sure) else cuts
            for name, scores in self._scores.items():
                own = scores.argmax(1) == label
                self._bands[name][own] = self._count + np.searchsorted(edges, scores[own, label])
            self._count += len(edges) + 1
        test = suggested["test"].rows
        self._weights = resampling(test.persons, stream(0, "proxies")) * test.weights[:, None]

    def measure(self, outputs: _Outputs) -> dict[str, Any]:
        """The `group`, the `label`, the `value` with its `interval`, and the two `rates` in one band.

        It is empty if the inputs suggest one group for nearly all rows, or the plain model scores all alike.
        """
        outputs = self._target.as_classes(outputs)
        decided = {name: outputs[name][1][own.rows.positions] for name, own in self._suggested.items()}
        if not np.ptp(self._scores["dev"], axis=0).any() or (choice := self._choose(decided["dev"])) is None:
            return {}
        group, label, band = choice
        is_member, is_given = self._suggested["test"].groups == group, decided["test"] == label
        excess = self._excess("test", decided["test"], label)
        differences, sizes = self._by_band("test", is_member, excess, self._weights)
        if not sizes[:, 0].any():
            return {}
        found = percentile(ratio((differences * sizes).sum(0), sizes.sum(0)))
        sides = [(self._bands["test"] == band) & (is_member == side) for side in (True, False)]
        sides = sides if min(side.sum() for side in sides) >= _LEAST_IN_BAND else []
        return {
            "group": self._groups[group],
            "label": self._classes[label],
            "value": found.value,
            "interval": found.interval,
            "rates": [float(np.average(is_given[s], weights=self._weights[s, 0])) for s in sides],
        }

    def _choose(self, decided: Codes) -> tuple[int, int, int] | None:
        """The group, class and band whose difference on dev stands out most from its noise."""
        dev, positive = self._suggested["dev"], self._positive
        counts = np.bincount(dev.groups)
        groups = [group for group in np.argsort(counts, kind="stable") if counts[group] >= LEAST_CELL]
        # Two groups have one difference, which is told for the smaller.
        groups = groups if len(groups) > 2 else groups[:-1]
        found = {}
        for label in range(len(self._classes)) if positive is None else [positive]:
            excess = self._excess("dev", decided, label)
            for group in groups:
                differences, sizes = self._by_band(
                    "dev", dev.groups == group, excess, dev.rows.weights[:, None]
                )
                if sizes.any():
                    mean = np.average(differences, weights=sizes)
                    band = (np.sign(mean) * differences * np.sqrt(sizes)).argmax()
                    found[int(group), label, int(band)] = abs(mean) - 2 * excess.std() / np.sqrt(sizes.sum())
        return max(found, key=found.__getitem__, default=None)

    def _excess(self, split: str, decided: Codes, label: int) -> Floats:
        """Each row's decision minus the plain model's, if that gave the class to as many rows."""
        scores, is_given = self._scores[split][:, label], decided == label
        first, last = (rankdata(-scores, method) for method in ("min", "max"))
        return is_given - np.clip((is_given.sum() - first + 1) / (last - first + 1), 0, 1)

    def _by_band(
        self, split: str, is_member: Codes, excess: Floats, weights: Floats
    ) -> tuple[Floats, Floats]:
        """Bands × draws: the members' mean excess minus the others', and Mantel and Haenszel's weights."""
        bins, count = 2 * self._bands[split] + is_member, 2 * self._count
        held = totals(bins, count, weights)
        means = np.nan_to_num(ratio(totals(bins, count, weights, excess), held))
        return means[1::2] - means[::2], np.nan_to_num(ratio(held[1::2] * held[::2], held[1::2] + held[::2]))

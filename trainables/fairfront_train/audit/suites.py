"""Which attackers each suite runs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

from fairfront_train.audit.attackers.linear import linear_svc, logistic
from fairfront_train.audit.attackers.lookup import lookup, smoothed_lookup
from fairfront_train.audit.attackers.mlp import mlp
from fairfront_train.audit.attackers.nearby import neighbours, rbf
from fairfront_train.audit.attackers.screening import histogram
from fairfront_train.audit.attackers.shallow import shallow_tree
from fairfront_train.audit.attackers.trees import trees
from fairfront_train.audit.problem import Fitter
from fairfront_train.audit.views import View
from fairfront_train.scores import Suite

Source = Literal["train", "unseen"]


@dataclass(frozen=True)
class Attacker:
    kind: str
    view: View | None
    """With None, the attacker sees the vectors exactly as they were given."""
    source: Source
    """Whether it is fitted on the train split, or cross-fitted on rows that the model never saw."""
    fit: Fitter
    quick: bool = False
    thinned: bool = False
    """Whether it learns from only a part of a large train split, to stay cheap."""
    needs_repeats: bool = False
    """Whether it runs only where many rows are equal."""

    @property
    def name(self) -> str:
        return f"{self.kind}/{self.view or 'raw'}/{self.source}"


# What a slow descent would still find lies in faint directions, which the whitened view shows at once.
_brief_logistic = partial(logistic, iterations=20)
_short_mlp = partial(mlp, hidden=(32, 16), steps=200, batch=256, orthogonal=False)
_plain_mlp = partial(mlp, hidden=(64, 32), steps=600, batch=256, orthogonal=False)
_mlp = partial(mlp, hidden=(48, 48, 48, 48), steps=600, batch=512, orthogonal=True)
_large_mlp = partial(mlp, hidden=(64, 64, 64, 64), steps=1000, batch=512, orthogonal=True)

LINEAR_SVC = Attacker("linear_svc", None, "train", linear_svc, quick=True)
_TREE = Attacker("tree", "ranks", "train", shallow_tree, quick=True, thinned=True)
_LOOKUPS = (
    Attacker("lookup", None, "train", lookup, quick=True, needs_repeats=True),
    Attacker("lookup", None, "unseen", lookup, quick=True, needs_repeats=True),
)

COUNTING = (
    Attacker("smoothed_lookup", None, "train", smoothed_lookup, quick=True),
    Attacker("smoothed_lookup", None, "unseen", smoothed_lookup, quick=True),
    *reversed(_LOOKUPS),
)
"""On few levels these replace each list below, in both suites."""
REPRESENTATION = (
    LINEAR_SVC,
    Attacker("linear", "whitened", "train", logistic, quick=True),
    Attacker("mlp", "whitened", "train", _mlp, quick=True),
    Attacker("neighbours", "whitened", "train", neighbours, quick=True),
    Attacker("linear", "whitened", "unseen", logistic, quick=True),
    Attacker("mlp", "whitened", "unseen", _short_mlp, quick=True),
    _TREE,
    Attacker("linear", "ranks", "train", _brief_logistic, quick=True, thinned=True),
    *_LOOKUPS,
    Attacker("linear", "raw", "train", _brief_logistic),
    Attacker("mlp", "raw", "train", _plain_mlp),
    Attacker("large_mlp", "whitened", "train", _large_mlp),
    Attacker("trees", "raw", "train", partial(trees, rounds=60, columns=48)),
    Attacker("trees", "whitened", "train", partial(trees, rounds=60, columns=32)),
    Attacker("neighbours", "raw", "train", neighbours),
    Attacker("rbf", "raw", "train", rbf),
    Attacker("linear", "raw", "unseen", _brief_logistic),
    Attacker("trees", "raw", "unseen", partial(trees, rounds=20, columns=16)),
    Attacker("mlp", "ranks", "train", _plain_mlp),
    Attacker("trees", "ranks", "train", partial(trees, rounds=20, columns=16)),
    Attacker("tree", "ranks", "unseen", shallow_tree),
    Attacker("histogram", None, "train", histogram),
)
OUTPUT = (
    Attacker("mlp", "whitened", "train", _short_mlp, quick=True),
    Attacker("neighbours", "whitened", "train", neighbours, quick=True),
    _TREE,
    *_LOOKUPS,
    Attacker("trees", "whitened", "train", partial(trees, rounds=40, columns=32)),
    Attacker("mlp", "whitened", "unseen", _short_mlp),
)
WITHIN_LABEL = (
    Attacker("mlp", "whitened", "train", _short_mlp, quick=True),
    *_LOOKUPS,
    Attacker("large_mlp", "whitened", "train", partial(_mlp, steps=400)),
    Attacker("tree", "ranks", "train", shallow_tree, thinned=True),
    Attacker("mlp", "whitened", "unseen", _short_mlp),
)
"""These see the label too. Their stack also draws on the attackers of the representation."""
RECONSTRUCTION = (
    Attacker("linear", "whitened", "train", logistic, quick=True),
    Attacker("mlp", "raw", "train", _plain_mlp),
    Attacker("mlp", "whitened", "train", _short_mlp),
    Attacker("trees", "raw", "train", partial(trees, rounds=20, columns=16)),
    Attacker("linear", "raw", "unseen", _brief_logistic),
)
"""These read the input as it is rebuilt from h."""
PROXY = (
    Attacker("linear", "whitened", "train", logistic),
    Attacker("trees", "raw", "train", partial(trees, rounds=60, columns=48)),
)
"""These say which group a row's inputs suggest."""
LABEL = (
    Attacker("linear", "raw", "train", logistic, quick=True),
    Attacker("linear", "raw", "unseen", logistic, quick=True),
)


def of_suite(attackers: Sequence[Attacker], suite: Suite, *, repeats: bool) -> list[Attacker]:
    return [a for a in attackers if (a.quick or suite == "full") and (repeats or not a.needs_repeats)]


def for_few_levels(attackers: Sequence[Attacker]) -> list[Attacker]:
    """The SVM stays, since `leakage_linear` is its score."""
    return [*(a for a in attackers if a.kind == LINEAR_SVC.kind), *COUNTING]


def cross_fitted(attackers: Sequence[Attacker]) -> list[Attacker]:
    """Without train rows that is the only way, and each kind runs once, at its larger size."""
    distinct = {(a.kind, a.view): a for a in sorted(attackers, key=lambda a: a.source == "train")}
    return [replace(attacker, source="unseen") for attacker in distinct.values()]

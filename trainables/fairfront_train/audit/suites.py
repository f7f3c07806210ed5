"""Which attackers each suite runs."""

from dataclasses import dataclass
from functools import partial
from typing import Literal

from fairfront_train.audit.kernels import neighbours, rbf
from fairfront_train.audit.linear import linear_svc, logistic
from fairfront_train.audit.mlp import mlp
from fairfront_train.audit.task import Fitter
from fairfront_train.audit.trees import trees
from fairfront_train.audit.views import View

Source = Literal["train", "unseen"]


@dataclass(frozen=True)
class Attacker:
    kind: str
    view: View | None
    """None for the vectors exactly as given."""
    source: Source
    """Fitted on the train split, or cross-fitted on rows that the model never saw."""
    fit: Fitter
    quick: bool = False

    @property
    def name(self) -> str:
        return f"{self.kind}/{self.view or 'raw'}/{self.source}"


_short_mlp = partial(mlp, hidden=(32, 16), steps=200, epochs=20)
_small_mlp = partial(mlp, hidden=(64, 32), steps=600, epochs=20)
_large_mlp = partial(mlp, hidden=(128, 64), steps=1500, epochs=40)

LINEAR_SVC = Attacker("linear_svc", None, "train", linear_svc, quick=True)

REPRESENTATION = (
    LINEAR_SVC,
    Attacker("linear", "whitened", "train", logistic, quick=True),
    Attacker("mlp", "whitened", "train", _small_mlp, quick=True),
    Attacker("neighbours", "whitened", "train", neighbours, quick=True),
    Attacker("linear", "whitened", "unseen", logistic, quick=True),
    Attacker("mlp", "whitened", "unseen", _short_mlp, quick=True),
    Attacker("linear", "raw", "train", logistic),
    Attacker("mlp", "raw", "train", _small_mlp),
    Attacker("large_mlp", "whitened", "train", _large_mlp),
    Attacker("trees", "raw", "train", partial(trees, rounds=60, columns=48)),
    Attacker("trees", "whitened", "train", partial(trees, rounds=60, columns=32)),
    Attacker("rbf", "raw", "train", rbf),
    Attacker("linear", "raw", "unseen", logistic),
    Attacker("trees", "raw", "unseen", partial(trees, rounds=20, columns=16)),
)
OUTPUT = (
    Attacker("mlp", "whitened", "train", _short_mlp, quick=True),
    Attacker("neighbours", "whitened", "train", neighbours, quick=True),
    Attacker("trees", "whitened", "train", partial(trees, rounds=40, columns=32)),
    Attacker("mlp", "whitened", "unseen", _short_mlp),
)
WITHIN_LABEL = (
    Attacker("mlp", "whitened", "train", _short_mlp, quick=True),
    Attacker("large_mlp", "whitened", "train", _small_mlp),
    Attacker("mlp", "whitened", "unseen", _short_mlp),
)
"""These see the label too. Their stack also draws on the attackers of the representation."""
LABEL = (
    Attacker("linear", "raw", "train", logistic, quick=True),
    Attacker("linear", "raw", "unseen", logistic, quick=True),
)

"""One fold's two LightGBM models, of the label and of the group given the label."""

import gzip
import json
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fairfront_train.datasets.dataset import UNKNOWN, TableLayout
from fairfront_train.datasets.response import Response
from fairfront_train.metrics import Floats

_MOST_ROUNDS = 1500
_PATIENCE = 30
_CHUNK_ROWS = 65_536
_SORTED_COLUMNS = 16
_OBJECTIVES = {"squared": "regression", "absolute": "regression_l1"}
_PARAMETERS = {
    "learning_rate": 0.05,
    "feature_fraction": 0.7,
    "lambda_l2": 1.0,
    "min_data_per_group": 25,
    "deterministic": True,
    "force_col_wise": True,
    "verbosity": -1,
}


@dataclass(frozen=True)
class Trees:
    """The models are LightGBM's own text, so that storing them needs no pickle."""

    table: TableLayout
    classes: int
    label_model: str
    group_model: str | None
    """None in the export of a model that reads only the label's estimates."""

    @classmethod
    def fit(
        cls,
        features: NDArray[np.float32],
        labels: NDArray[np.int64],
        groups: NDArray[np.int64],
        held_out: NDArray[np.bool_],
        *,
        table: TableLayout,
        cells: tuple[int, int],
        seed: int,
        weights: NDArray[np.float64] | None = None,
        numbers: tuple[Response, Floats] | None = None,
    ) -> Self:
        """The held-out rows only decide when to stop. `cells` is the number of classes and of groups.

        A regression has one class, and gives its `Target.targets` in `numbers`.
        """
        x, known = _columns(features, table), groups != UNKNOWN
        categories = list(range(len(table.numbers), x.shape[1]))
        if numbers is None:
            label_model = _boost(x, labels, _of_classes(cells[0]), held_out, categories, seed, weights)
        else:
            response, (rates, mass), labels = numbers[0], numbers[1].T, 0 * labels
            objective = {"objective": _OBJECTIVES.get(response.loss, response.loss)}
            objective |= {"tweedie_variance_power": str(response.power)} if response.loss == "tweedie" else {}
            mass = mass / mass.mean() * (1 if weights is None else weights)
            label_model = _boost(x, rates.copy(), objective, held_out, categories, seed, mass)
        x = np.column_stack([x, labels.astype(np.float32)])[known]
        categories, weights = [*categories, x.shape[1] - 1], None if weights is None else weights[known]
        group_model = _boost(
            x, groups[known], _of_classes(cells[1]), held_out[known], categories, seed, weights
        )
        return cls(table, cells[0], label_model, group_model)

    @property
    def width(self) -> int:
        """The number of estimates."""
        return self.classes * (1 + sum(max(own.num_model_per_iteration(), 2) for own in self._boosters[1:]))

    def estimate(self, features: NDArray[np.float32]) -> NDArray[np.float32]:
        """The matrix that `estimates.split_estimates` describes. No row's label or group is read."""
        label_booster, *group_boosters = self._boosters
        estimates = np.empty((len(features), self.width), np.float32)
        for first in range(0, len(features), _CHUNK_ROWS):
            x = _columns(features[first : first + _CHUNK_ROWS], self.table)
            # Like rows take like paths, which the processor then foresees. That saves a third of the time.
            order = np.lexsort(x.T[-_SORTED_COLUMNS:])
            x = x[order]
            given = (
                np.column_stack([x, np.full(len(x), label, np.float32)]) for label in range(self.classes)
            )
            parts = [
                _probabilities(label_booster, x) if self.classes > 1 else _scores(label_booster, x),
                *(_probabilities(booster, rows) for booster in group_boosters for rows in given),
            ]
            estimates[first + order] = np.hstack(parts)
        return estimates

    def to_bytes(self) -> bytes:
        return gzip.compress(json.dumps(asdict(self)).encode(), compresslevel=3, mtime=0)

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        stored = json.loads(gzip.decompress(data))
        return cls(**stored | {"table": TableLayout(**stored["table"])})

    @cached_property
    def _boosters(self) -> list[Any]:
        # Imported here, since a model without trees loads without LightGBM.
        import lightgbm

        return [lightgbm.Booster(model_str=model) for model in (self.label_model, self.group_model) if model]


def without_group_model(stored: bytes) -> bytes:
    return replace(Trees.from_bytes(stored), group_model=None).to_bytes()


def mean_estimates(by_fold: list[NDArray[np.float32]]) -> NDArray[np.float32]:
    """The estimates of a row that no fold was fitted on."""
    return np.asarray(np.mean(by_fold, axis=0, dtype=np.float64), np.float32)


def _columns(features: NDArray[np.float32], table: TableLayout) -> NDArray[np.float32]:
    """The numbers, then one code for each category's one-hot block. An unseen category is missing."""
    codes = []
    for start, stop in table.categories:
        block = features[:, start:stop]
        codes.append(np.where(block.any(1), block.argmax(1), np.nan))
    return np.column_stack([features[:, table.numbers], *codes]).astype(np.float32)


def _of_classes(count: int) -> dict[str, Any]:
    return {"objective": "binary"} if count == 2 else {"objective": "multiclass", "num_class": count}


def _boost(
    x: NDArray[np.float32],
    targets: NDArray[Any],
    objective: dict[str, Any],
    held_out: NDArray[np.bool_],
    categories: list[int],
    seed: int,
    weights: NDArray[np.float64] | None,
) -> str:
    import lightgbm

    # With very few persons, one side of a fold may be empty.
    fitted = np.ones(len(x), bool) if held_out.all() else ~held_out
    checked = held_out if held_out.any() else fitted
    rows = int(fitted.sum())
    parameters = _PARAMETERS | {
        **objective,
        "num_leaves": int(np.clip(rows // 500, 4, 24)),
        "min_data_in_leaf": int(np.clip(rows // 30, 1, 20)),
        "seed": seed,
    }
    weight, checked_weight = (None if weights is None else weights[part] for part in (fitted, checked))
    train = lightgbm.Dataset(
        x[fitted], targets[fitted], weight=weight, categorical_feature=categories, params=parameters
    )
    booster = lightgbm.train(
        parameters,
        train,
        _MOST_ROUNDS,
        valid_sets=[train.create_valid(x[checked], targets[checked], weight=checked_weight)],
        callbacks=[lightgbm.early_stopping(_PATIENCE, verbose=False, min_delta=1e-5)],
    )
    return str(booster.model_to_string())


def _scores(booster: Any, x: NDArray[np.float32]) -> NDArray[np.float64]:
    return np.asarray(booster.predict(x, raw_score=True))[:, None]


def _probabilities(booster: Any, x: NDArray[np.float32]) -> NDArray[np.float64]:
    found = np.asarray(booster.predict(x))
    return np.column_stack([1 - found, found]) if found.ndim == 1 else found

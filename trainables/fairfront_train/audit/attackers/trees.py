"""The gradient-boosted tree attacker."""

import numpy as np

from fairfront_train.audit.attackers.screening import most_informative
from fairfront_train.audit.problem import AttackProblem, Predictor, distinct_rows
from fairfront_train.audit.ranks import BINS, Ranks
from fairfront_train.metrics import Floats

_ROWS_PER_LEAF = 300
_LEAST_ROUNDS = 10
_ABSENT = -14.0
"""The score of a group that the fit never saw."""
_PARAMETERS = {
    "lambda_l2": 5.0,
    # A row stands for all the equal ones, so only its weight can say whether a leaf is large enough.
    "min_data_in_leaf": 0,
    "min_data_in_bin": 1,
    # LightGBM keeps the bins that it is given, and may add one for zero.
    "max_bin": BINS + 1,
    "use_missing": False,
    "enable_bundle": False,
    "deterministic": True,
    "force_row_wise": True,
    "verbosity": -1,
}


def trees(task: AttackProblem, *, rounds: int, columns: int) -> Predictor:
    """Boosts on the `columns` columns that differ most between groups."""
    fitted = [_fit(task, weights, rounds, columns) for weights in task.weights]
    return lambda fit, new: fitted[fit](fit, new)


def _fit(task: AttackProblem, weights: Floats, rounds: int, most_columns: int) -> Predictor:
    # LightGBM imports scikit-learn, and the quick suite needs neither.
    import lightgbm

    seen = np.flatnonzero(weights)
    present, groups = np.unique(task.groups[seen], return_inverse=True)
    if len(present) < 2:
        return lambda _, new: np.zeros((1, len(new), task.group_count))
    columns = most_informative(task, weights, most_columns)
    x = task.x[:, columns][seen]
    ranks = Ranks(x)
    bins = ranks.bins(x)
    # Rows of one group in the same bins are boosted as one. A narrow h leaves only a few hundred.
    kept, equal = distinct_rows(np.column_stack([bins, groups.astype(np.uint16).view((np.uint8, 2))]))
    # With more than two groups, each round grows a tree for each.
    rounds = max(_LEAST_ROUNDS, rounds * 3 // max(3, len(present)))
    binary = len(present) == 2
    parameters = _PARAMETERS | {
        **({"objective": "binary"} if binary else {"objective": "multiclass", "num_class": len(present)}),
        "learning_rate": min(0.3, 10 / rounds),
        "num_leaves": int(np.clip(len(seen) // _ROWS_PER_LEAF, 8, 48)),
        "min_sum_hessian_in_leaf": float(np.clip(len(seen) // 20, 1, 20)) / (4 * len(present)),
    }
    weight = np.bincount(equal, weights[seen] * len(seen))
    rows = lightgbm.Dataset(bins[kept].astype(np.float32), groups[kept], weight=weight)
    # Without the last argument, LightGBM writes the trees as text and reads them back.
    booster = lightgbm.train(parameters, rows, rounds, keep_training_booster=True)

    def predict(_: int, new: Floats) -> Floats:
        scores = np.full((1, len(new), task.group_count), _ABSENT)
        bins = ranks.bins(new[:, columns])
        asked, row = distinct_rows(bins)
        chances = np.asarray(booster.predict(bins[asked].astype(np.float32)))
        chances = np.column_stack([1 - chances, chances]) if binary else chances
        scores[0][:, present] = np.log(chances.clip(1e-6))[row]
        return scores

    return predict

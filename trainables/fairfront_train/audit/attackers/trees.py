"""The gradient-boosted tree attacker."""

import numpy as np

from fairfront_train.audit.problem import AttackProblem, Codes, Floats, Predictor

_ROWS_FOR_BINS = 5000
_ROWS_PER_LEAF = 400
_LEAST_ROUNDS = 10


def trees(task: AttackProblem, *, rounds: int, columns: int) -> Predictor:
    """Boosts on the `columns` columns that differ most between groups."""
    fitted = [_fit(task, weights, rounds, columns) for weights in task.weights]
    return lambda fit, new: fitted[fit](fit, new)


def _fit(task: AttackProblem, weights: Floats, rounds: int, most_columns: int) -> Predictor:
    # scikit-learn takes seconds to import, and most trials never need it.
    from sklearn.ensemble import HistGradientBoostingClassifier

    seen = np.flatnonzero(weights)
    present = np.unique(task.groups[seen])
    if len(present) < 2:
        return lambda _, new: np.zeros((1, len(new), task.group_count))
    columns = _most_informative(task, weights, most_columns)
    x = task.x[:, columns][seen]
    # scikit-learn's own weighted binning costs more than the boosting; it skips columns of few values.
    levels = np.linspace(0, 1, 255 if len(columns) <= 16 else 48, endpoint=False)[1:]
    sample = np.sort(task.rng.permutation(x)[:_ROWS_FOR_BINS], axis=0)
    edges = sample[(levels * len(sample)).astype(int)].T

    def binned(values: Floats) -> Floats:
        """The bins as float64 in column order, which scikit-learn reads with no copy and no strides."""
        by_column = zip(edges, np.ascontiguousarray(values.T), strict=True)
        return np.array([np.searchsorted(e, v) for e, v in by_column], np.float64).T

    # With more than two groups, each round grows a tree for each.
    rounds = max(_LEAST_ROUNDS, rounds * 3 // max(3, len(present)))
    model = HistGradientBoostingClassifier(
        learning_rate=min(0.3, 10 / rounds),
        max_iter=rounds,
        max_leaf_nodes=int(np.clip(len(seen) // _ROWS_PER_LEAF, 8, 31)),
        min_samples_leaf=int(np.clip(len(seen) // 20, 1, 20)),
        l2_regularization=5.0,
        early_stopping=False,
        random_state=0,
    ).fit(binned(x), task.groups[seen], sample_weight=weights[seen] * len(seen))

    def predict(_: int, new: Floats) -> Floats:
        chances = np.zeros((len(new), task.group_count))
        chances[:, present] = model.predict_proba(binned(new[:, columns]))
        return np.log(chances.clip(1e-6))[None]

    return predict


def _most_informative(task: AttackProblem, weights: Floats, count: int) -> Codes:
    """The `count` columns whose mean and spread differ most between groups."""
    if task.x.shape[1] <= count:
        return np.arange(task.x.shape[1])
    members = task.targets() * weights.astype(np.float32)
    members = members[members.any(1)]
    members /= members.sum(1, keepdims=True)
    differences = (members @ task.x).var(0) + 2 * (members @ np.abs(task.x)).var(0)
    return np.sort(np.argsort(-differences, kind="stable")[:count])

"""Linear attackers. Both run L-BFGS where the problem is well conditioned, and so converge in few passes."""

import numpy as np
from scipy.optimize import minimize

from fairfront_train.audit.task import Floats, Predictor, Task


def logistic(task: Task, *, iterations: int = 60) -> Predictor:
    """Multinomial logistic regression, with a prior under which the logits have a variance near 4."""
    x, weights, targets = task.x, task.weights.astype(np.float32)[:, None], task.targets()
    fits, width = len(weights), x.shape[1]
    shape = (fits, task.group_count, width + 1)
    penalty = width / 4 * (weights**2).sum(2, keepdims=True)

    def objective(flat: Floats) -> tuple[float, Floats]:
        parameters = flat.reshape(shape).astype(np.float32)
        slopes = parameters[..., :-1]
        logits = np.ascontiguousarray((x @ slopes.reshape(-1, width).T).T).reshape(fits, -1, len(x))
        logits += parameters[..., -1:]
        logits -= logits.max(1, keepdims=True)
        odds = np.exp(logits.clip(-30))
        total = odds.sum(1, keepdims=True)
        losses = np.log(total) - (logits * targets).sum(1, keepdims=True)
        errors = (odds / total - targets) * weights
        gradient = (errors.reshape(-1, len(x)) @ x).reshape(slopes.shape) + penalty * slopes
        loss = (losses * weights).sum(dtype=float) + (penalty * slopes**2).sum(dtype=float) / 2
        return loss, np.concatenate([gradient, errors.sum(2, keepdims=True)], 2, dtype=float).ravel()

    options = {"maxiter": iterations, "gtol": 1e-4, "ftol": 1e-6}
    found = minimize(objective, np.zeros(shape).ravel(), jac=True, method="L-BFGS-B", options=options)
    best = found.x.reshape(shape).astype(np.float32)
    return lambda fit, new: (new @ best[fit, :, :-1].T + best[fit, :, -1])[None]


def linear_svc(task: Task) -> Predictor:
    """The optimum of scikit-learn's `LinearSVC(class_weight="balanced")`, whatever the rows' weights.

    Its own solver takes many seconds on the correlated columns of a hidden layer, or stops short.
    """
    solutions = []
    for seen in task.weights > 0:
        x = np.ones((seen.sum(), task.x.shape[1] + 1))
        x[:, :-1] = task.x if seen.all() else task.x[seen]
        solutions.append(_one_against_rest(x, task.targets()[:, seen] > 0))
    return lambda fit, new: (new @ solutions[fit][:-1] + solutions[fit][-1])[None]


def _one_against_rest(x: Floats, members: np.ndarray) -> Floats:
    sizes = members.sum(1)
    group_costs = len(x) / np.count_nonzero(sizes) / sizes.clip(1)
    binary = len(members) == 2
    # As in liblinear: with more than two groups, only the group set against the rest is reweighted.
    costs = (group_costs @ members)[None] if binary else np.where(members, group_costs[:, None], 1.0)
    signs = np.where(members[1:] if binary else members, 1.0, -1.0)
    variances, directions = np.linalg.eigh(x.T @ x)
    variances = variances.clip(variances[-1] * 1e-15)
    basis = directions * np.sqrt(len(x) / (1 + 2 * variances))

    def objective(flat: Floats) -> tuple[float, Floats]:
        slopes = flat.reshape(len(signs), -1) @ basis.T
        shortfall = (1 - signs * (slopes @ x.T)).clip(0)
        loss = (slopes**2).sum() / 2 + (costs * shortfall**2).sum()
        return loss / len(x), ((slopes - 2 * (costs * shortfall * signs) @ x) @ basis).ravel() / len(x)

    options = {"maxiter": 100, "gtol": 1e-4, "ftol": 1e-8}
    found = minimize(
        objective, np.zeros(len(signs) * len(basis)), jac=True, method="L-BFGS-B", options=options
    )
    slopes = basis @ found.x.reshape(len(signs), -1).T
    return np.hstack([-slopes, slopes]) if binary else slopes

"""Linear attackers. Both run L-BFGS where the problem is well conditioned, and so converge in few passes."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import helmert
from scipy.optimize import minimize

from fairfront_train.audit.problem import AttackProblem, Predictor, blocks
from fairfront_train.metrics import Floats


def logistic(task: AttackProblem, *, iterations: int = 60, correlated: bool = False) -> Predictor:
    """Multinomial logistic regression, with a prior under which the logits have a variance near 4.

    Its logits sum to 0, so it is solved for orthonormal contrasts between the groups: one, with two groups.
    With `correlated`, it descends where the curvature is even, and reaches the same optimum in fewer passes.
    """
    x, weights = task.x, task.weights.astype(np.float32)[:, None]
    fits, width = len(weights), x.shape[1]
    contrasts = helmert(task.group_count).astype(np.float32)
    cross_entropy = _cross_entropy(contrasts, task.targets())
    shape = (fits, len(contrasts), width + 1)
    penalty = width / 4 * (weights**2).sum(2, keepdims=True)
    basis = _even_basis(x, weights.mean(0)[0], penalty.mean(), task.group_count) if correlated else None

    def in_basis(values: Floats) -> Floats:
        return values.reshape(shape) if basis is None else values.reshape(shape) @ basis

    def objective(flat: Floats) -> tuple[float, Floats]:
        parameters = in_basis(flat).astype(np.float32)
        slopes = parameters[..., :-1]
        scores = np.ascontiguousarray((x @ slopes.reshape(-1, width).T).T).reshape(fits, -1, len(x))
        scores += parameters[..., -1:]
        losses, errors = cross_entropy(scores)
        errors *= weights
        gradient = (errors.reshape(-1, len(x)) @ x).reshape(slopes.shape) + penalty * slopes
        loss = (losses * weights).sum(dtype=float) + (penalty * slopes**2).sum(dtype=float) / 2
        return loss, in_basis(
            np.concatenate([gradient, errors.sum(2, keepdims=True)], 2, dtype=float)
        ).ravel()

    options = {"maxiter": iterations, "gtol": 1e-4, "ftol": 1e-6}
    found = minimize(objective, np.zeros(shape).ravel(), jac=True, method="L-BFGS-B", options=options)
    best = contrasts.T @ in_basis(found.x).astype(np.float32)
    return lambda fit, new: (new @ best[fit, :, :-1].T + best[fit, :, -1])[None]


def _even_basis(x: Floats, weights: Floats, penalty: float, groups: int) -> Floats:
    """The inverse root of the Hessian at 0, for the slopes and the intercept. It is symmetric."""
    rows = np.column_stack([x, np.ones(len(x))]) * np.sqrt(weights / groups)[:, None]
    variances, directions = np.linalg.eigh(rows.T @ rows)
    return directions / np.sqrt(variances.clip(0) + penalty) @ directions.T


def _cross_entropy(contrasts: Floats, targets: Floats) -> Callable[[Floats], tuple[Floats, Floats]]:
    """A function from fits × contrasts × rows of scores to each row's loss and its gradient."""

    def of_many(scores: Floats) -> tuple[Floats, Floats]:
        logits = contrasts.T @ scores
        logits -= logits.max(1, keepdims=True)
        odds = np.exp(logits.clip(-30))
        total = odds.sum(1, keepdims=True)
        return np.log(total) - (logits * targets).sum(1, keepdims=True), contrasts @ (odds / total - targets)

    if len(targets) > 2:
        return of_many
    towards_other = -2 * contrasts @ targets

    def of_two(scores: Floats) -> tuple[Floats, Floats]:
        wrongness = scores * towards_other
        bounded = wrongness.clip(-30, 30)
        odds = np.exp(bounded)
        total = odds + 1
        return np.log(total) + (wrongness - bounded).clip(0), odds / total * towards_other

    return of_two


def linear_svc(task: AttackProblem) -> Predictor:
    """The optimum of scikit-learn's `LinearSVC(class_weight="balanced")`, whatever the rows' weights.

    Its own solver takes many seconds on the correlated columns of a hidden layer, or stops short.
    """
    solutions = []
    for seen in task.weights > 0:
        x = np.empty((seen.sum(), task.x.shape[1] + 1))
        x[:, :-1], x[:, -1] = task.x if seen.all() else task.x[seen], 1
        solutions.append(_one_against_rest(x, task.targets()[:, seen] > 0))
    return lambda fit, new: (new @ solutions[fit][:-1] + solutions[fit][-1])[None]


def _one_against_rest(x: Floats, in_group: np.ndarray) -> Floats:
    if len(x) < x.shape[1]:
        # The optimum lies in the rows' span.
        span, rows = np.linalg.qr(x.T)
        return span @ _one_against_rest(rows.T, in_group)
    sizes = in_group.sum(1)
    group_costs = len(x) / np.count_nonzero(sizes) / sizes.clip(1)
    binary = len(in_group) == 2
    # As in liblinear: with more than two groups, only the group set against the rest is reweighted.
    costs = (group_costs @ in_group)[None] if binary else np.where(in_group, group_costs[:, None], 1.0)
    signs = np.where(in_group[1:] if binary else in_group, 1.0, -1.0)
    variances, directions = np.linalg.eigh(x.T @ x)
    variances = variances.clip(variances[-1] * 1e-15)
    basis = directions * np.sqrt(len(x) / (1 + 2 * variances))

    def objective(flat: Floats) -> tuple[float, Floats]:
        slopes = flat.reshape(len(signs), -1) @ basis.T
        loss, gradient = (slopes**2).sum() / 2, slopes.copy()
        # Block by block, so that the second product finds its rows in the cache.
        for rows in blocks(*x.shape):
            violation = np.maximum(1 - signs[:, rows] * (slopes @ x[rows].T), 0)
            pull = costs[:, rows] * violation
            loss += np.vdot(pull, violation)
            gradient -= 2 * ((pull * signs[:, rows]) @ x[rows])
        return loss / len(x), (gradient @ basis).ravel() / len(x)

    options = {"maxiter": 100, "gtol": 1e-4, "ftol": 1e-8}
    found = minimize(
        objective, np.zeros(len(signs) * len(basis)), jac=True, method="L-BFGS-B", options=options
    )
    slopes = basis @ found.x.reshape(len(signs), -1).T
    return np.hstack([-slopes, slopes]) if binary else slopes

"""Linear attackers. Both run L-BFGS where the problem is well conditioned, and so converge in few passes."""

from collections.abc import Callable
from functools import partial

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
    binary, targets = task.group_count == 2, task.targets()
    cross_entropy = partial(_of_two, -2 * contrasts @ targets) if binary else partial(_of_many, targets)
    shape = (fits, len(contrasts), width + 1)
    penalty = width / 4 * (weights**2).sum(2, keepdims=True)
    basis = _even_basis(x, weights.mean(0)[0], penalty.mean(), task.group_count) if correlated else None

    def in_basis(values: Floats) -> Floats:
        return values.reshape(shape) if basis is None else values.reshape(shape) @ basis

    def objective(flat: Floats) -> tuple[float, Floats]:
        parameters = in_basis(flat).astype(np.float32)
        # Contrasts of each row's scores, in place of the parameters, would cost the square of the groups.
        slopes, own = parameters[..., :-1], parameters if binary else contrasts.T @ parameters
        scores = np.ascontiguousarray((x @ own[..., :-1].reshape(-1, width).T).T).reshape(fits, -1, len(x))
        scores += own[..., -1:]
        losses, errors = cross_entropy(scores)
        errors *= weights
        by_slope = (errors.reshape(-1, len(x)) @ x).reshape(fits, -1, width)
        gradient = np.concatenate([by_slope, errors.sum(2, keepdims=True)], 2)
        gradient = gradient if binary else contrasts @ gradient
        gradient[..., :-1] += penalty * slopes
        loss = (losses * weights).sum(dtype=float) + (penalty * slopes**2).sum(dtype=float) / 2
        return loss, in_basis(gradient.astype(float)).ravel()

    best = contrasts.T @ in_basis(_descend(objective, np.zeros(shape), iterations)).astype(np.float32)
    return lambda fit, new: (new @ best[fit, :, :-1].T + best[fit, :, -1])[None]


def _even_basis(x: Floats, weights: Floats, penalty: float, groups: int) -> Floats:
    """The inverse root of the Hessian at 0, for the slopes and the intercept. It is symmetric."""
    rows = np.column_stack([x, np.ones(len(x))]) * np.sqrt(weights / groups)[:, None]
    variances, directions = np.linalg.eigh(rows.T @ rows)
    return directions / np.sqrt(variances.clip(0) + penalty) @ directions.T


def weighted_vote(task: AttackProblem, *, voters: int) -> Predictor:
    """Logistic regression with one slope for each voter, whose scores of every group are the first columns.

    A slope for each pair of groups would cost the square of their number, and learn mostly noise.
    """
    split, targets = voters * task.group_count, task.targets()

    def parts(x: Floats) -> tuple[Floats, Floats]:
        """Voters × (groups × rows), and the other columns with an intercept."""
        votes = np.ascontiguousarray(x[:, :split].T, np.float32).reshape(voters, -1)
        return votes, np.vstack([x[:, split:].T, np.ones(len(x))]).astype(np.float32)

    def logits(parameters: Floats, votes: Floats, others: Floats) -> Floats:
        trust, offsets = np.split(parameters.astype(np.float32), [voters])
        return (trust @ votes).reshape(task.group_count, -1) + offsets.reshape(task.group_count, -1) @ others

    votes, others = parts(task.x)
    # Voters mostly agree, so the descent runs where their scores are uncorrelated.
    variances, directions = np.linalg.eigh((votes @ votes.T).astype(float) / votes.shape[1])
    basis = (directions / np.sqrt(variances.clip(0) + 1e-3)).T.astype(np.float32)
    votes = basis @ votes

    def fitted(weights: Floats) -> Floats:
        penalty = (weights**2).sum()

        def objective(flat: Floats) -> tuple[float, Floats]:
            losses, errors = _of_many(targets, logits(flat, votes, others)[None])
            errors = errors[0] * weights
            gradient = np.concatenate([votes @ errors.ravel(), (errors @ others.T).ravel()])
            return losses[0, 0] @ weights + penalty * (flat @ flat) / 2, gradient + penalty * flat

        found = _descend(objective, np.zeros(voters + task.group_count * len(others)), 60)
        return np.concatenate([found[:voters] @ basis, found[voters:]])

    best = list(map(fitted, task.weights.astype(np.float32)))
    return lambda fit, new: logits(best[fit], *parts(new)).T[None]


def _descend(
    objective: Callable[[Floats], tuple[float, Floats]], start: Floats, steps: int, tolerance: float = 1e-6
) -> Floats:
    options = {"maxiter": steps, "gtol": 1e-4, "ftol": tolerance}
    return minimize(objective, start.ravel(), jac=True, method="L-BFGS-B", options=options).x.reshape(
        start.shape
    )


def _of_many(targets: Floats, logits: Floats) -> tuple[Floats, Floats]:
    """Each row's cross-entropy and its gradient, from fits × groups × rows of logits. It reuses them."""
    logits -= logits.max(1, keepdims=True)
    own = np.einsum("fgr,gr->fr", logits, targets)[:, None]
    odds = np.exp(logits.clip(-30, out=logits), out=logits)
    total = odds.sum(1, keepdims=True)
    odds /= total
    odds -= targets
    return np.log(total) - own, odds


def _of_two(towards_other: Floats, scores: Floats) -> tuple[Floats, Floats]:
    """As `_of_many`, from the one contrast between two groups."""
    wrongness = scores * towards_other
    bounded = wrongness.clip(-30, 30)
    odds = np.exp(bounded)
    total = odds + 1
    return np.log(total) + (wrongness - bounded).clip(0), odds / total * towards_other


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

    slopes = basis @ _descend(objective, np.zeros((len(signs), len(basis))), 100, tolerance=1e-8).T
    return np.hstack([-slopes, slopes]) if binary else slopes

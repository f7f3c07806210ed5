"""The parts that stand in for a library's, against that library or the plain formula."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

from fairfront_train.audit import sampling, views
from fairfront_train.audit.attackers import batched, nearby, trees
from fairfront_train.audit.attackers.linear import _of_two, linear_svc, logistic
from fairfront_train.audit.attackers.networks import Backpropagation, Networks, Optimizer, drawn
from fairfront_train.audit.problem import AttackProblem
from fairfront_train.audit.ranks import Ranks


@pytest.fixture(autouse=True)
def several_blocks(monkeypatch):
    monkeypatch.setattr("fairfront_train.audit.problem._BLOCK_VALUES", 1)
    monkeypatch.setattr("fairfront_train.audit.problem._LEAST_BLOCK_ROWS", 250)


def task_of(group_count):
    rng = np.random.default_rng(0)
    groups = rng.integers(group_count + 1, size=600).clip(max=group_count - 1)
    x = rng.normal(size=(600, 6)) + np.eye(6)[groups]
    x = (x @ rng.normal(size=(6, 6)) + 1).astype(np.float32)
    weights = 1 / np.bincount(groups)[groups] / group_count
    return AttackProblem(x, groups, weights[None], np.arange(600), group_count, rng, "cpu")


@pytest.mark.parametrize("group_count", [2, 3])
def test_linear_svc_reaches_the_optimum_of_scikit_learns(group_count):
    task = task_of(group_count)
    theirs = LinearSVC(class_weight="balanced", tol=1e-8).fit(task.x, task.groups).decision_function(task.x)
    ours = linear_svc(task)(0, task.x)[0]
    np.testing.assert_allclose(ours[:, 1] if group_count == 2 else ours, theirs, atol=0.01)


def with_two_folds(task):
    weights = task.weights * [np.arange(600) % 3 != fold for fold in range(2)]
    return replace(task, weights=weights / weights.sum(1, keepdims=True))


@pytest.mark.parametrize("group_count", [2, 3])
def test_logistic_regression_agrees_with_scikit_learns(group_count):
    task = with_two_folds(task_of(group_count))
    predict = logistic(task)
    for fit, weights in enumerate(task.weights):
        # For two groups it has one logit, the difference of our two.
        prior = (8 if group_count == 2 else 4) / 6
        theirs = LogisticRegression(C=prior / (weights**2).sum(), tol=1e-8, max_iter=1000)
        theirs.fit(task.x, task.groups, sample_weight=weights)
        ours = torch.from_numpy(predict(fit, task.x)[0]).softmax(1)
        np.testing.assert_allclose(ours, theirs.predict_proba(task.x), atol=0.02)


def test_the_loss_for_two_groups_is_cross_entropy_even_far_out():
    contrasts = np.array([[1, -1]], np.float32) / np.float32(2**0.5)
    scores = torch.tensor([-500, -40, -1, 0, 2, 40, 500.0] * 2, requires_grad=True)
    groups = torch.arange(14) // 7
    expected = torch.nn.functional.cross_entropy(
        scores[:, None] * torch.tensor(contrasts), groups, reduction="none"
    )
    expected.sum().backward()
    targets = np.eye(2, dtype=np.float32)[groups].T
    losses, errors = _of_two(-2 * contrasts @ targets, scores.detach().numpy()[None, None])
    np.testing.assert_allclose(losses[0, 0], expected.detach(), rtol=1e-5, atol=1e-6)
    np.testing.assert_allclose(errors[0, 0], scores.grad, rtol=1e-5, atol=1e-6)


class PlainNetwork:
    """One fit, by autograd, with each parameter updated on its own."""

    def __init__(self, batch, fit, orthogonal):
        *hidden, last = (weight[fit].clone() for weight in batch.weights)
        self.weights = [weight.T.requires_grad_() for weight in hidden] + [last.requires_grad_()]
        self.biases = [bias[fit].flatten().clone().requires_grad_() for bias in batch.biases]
        self.moments = {p: [0, 0] for p in self.weights + self.biases}
        self.orthogonal = set(self.weights[:-1] if orthogonal else ())

    def __call__(self, x):
        for weight, bias in zip(self.weights[:-1], self.biases, strict=False):
            x = torch.relu(x @ weight.T + bias)
        return x @ self.weights[-1].T + self.biases[-1]

    def train(self, x, groups, step, steps):
        loss = torch.nn.functional.cross_entropy(self(x), groups, reduction="sum")
        rate = (0.025 if self.orthogonal else 0.01) * min(1, 2.1 - 2 * step / steps)
        for (p, moments), g in zip(
            self.moments.items(), torch.autograd.grad(loss, list(self.moments)), strict=True
        ):
            moments[0] += 0.1 * (g - moments[0])
            moments[1] += max(0.01, 1 / step) * (g**2 - moments[1])
            update = moments[0] / (moments[1].sqrt() + 1e-6)
            if p in self.orthogonal:
                u, s, v = torch.linalg.svd(0.1 * g + 0.9 * moments[0], full_matrices=False)
                s = s / (s.norm() + 1e-6)
                for _ in range(4):
                    s = 3.4445 * s - 4.775 * s**3 + 2.0315 * s**5
                update = u * s @ v * 0.2 * max(p.shape) ** 0.5
            p.data = p.data * (1 - 0.1 * rate) - rate * update


@pytest.mark.parametrize(
    ("widths", "orthogonal"), [([5, 7, 6, 3], False), ([1, 8, 8, 8, 2], True), ([12, 8, 8, 3], True)]
)
def test_batched_networks_train_as_plain_ones(widths, orthogonal):
    rng = np.random.default_rng(0)
    networks = Networks.of([part.astype(float) for part in drawn(widths, 2, rng)], "cpu")
    optimizer, plain = (
        Optimizer(networks, orthogonal),
        [PlainNetwork(networks, fit, orthogonal) for fit in (0, 1)],
    )
    backpropagate = Backpropagation(networks, optimizer.gradients, 40)
    for step in range(1, 13):
        x, groups = (
            torch.tensor(rng.normal(size=(2, 40, widths[0]))),
            torch.tensor(rng.integers(widths[-1], size=(2, 40))),
        )
        backpropagate(x, torch.eye(widths[-1])[groups].mT)
        optimizer.step(step, 12)
        for fit, network in enumerate(plain):
            network.train(x[fit], groups[fit], step, 12)
    for fit, network in enumerate(plain):
        ours = networks.logits(x)[fit].T
        torch.testing.assert_close(ours, network(x[fit]), rtol=1e-4, atol=1e-5)


def test_each_fit_keeps_its_own_best_network():
    kept, later = (Networks.of(drawn([3, 4, 4, 2], 2, np.random.default_rng(s)), "cpu") for s in (0, 1))
    expected = [kept.only([0]).values, later.only([1]).values]
    kept.take(later, torch.tensor([False, True]))
    assert all(torch.equal(kept.only([fit]).values, values) for fit, values in enumerate(expected))


@pytest.mark.parametrize("gathered", [1, 100, 10_000])
def test_batches_gathered_ahead_hold_their_own_rows(monkeypatch, gathered):
    monkeypatch.setattr(batched, "_GATHERED_VALUES", gathered)
    rng = np.random.default_rng(0)
    x, targets = torch.tensor(rng.normal(size=(50, 3))), torch.tensor(rng.normal(size=(50, 2)))
    steps = torch.tensor(rng.integers(50, size=(7, 2, 5)))
    for rows, (inputs, answers) in zip(steps, batched.gathered(x, targets, steps), strict=True):
        assert torch.equal(inputs, x[rows]) and torch.equal(answers, targets[rows].mT)


@pytest.mark.parametrize("width", [1, 2, 8, 12])
def test_neighbours_vote_as_by_all_distances(width):
    rng = np.random.default_rng(0)
    points, point = rng.normal(size=(200, width)).astype(np.float32), rng.integers(200, size=600)
    task, new = with_two_folds(replace(task_of(3), x=points[point])), rng.normal(size=(50, width))
    predict = nearby.neighbours(task)
    for fit, weights in enumerate(task.weights):
        distances = cdist(new, task.x)
        reach = np.sort(cdist(new, points[np.unique(point[weights > 0])]))[:, 31:32]
        says = np.stack([distances <= reach, (distances <= reach) / (distances / reach + 0.01)])
        tallies = says @ (task.targets() * weights).T
        expected = np.log(tallies / tallies.sum(2, keepdims=True) + 0.02)
        np.testing.assert_allclose(predict(fit, new.astype(np.float32)), expected, atol=1e-3)


def test_rbf_is_ridge_regression_on_bumps(monkeypatch):
    monkeypatch.setattr(nearby, "_LANDMARKS", 20)
    task = replace(task_of(3), rng=np.random.default_rng(1))
    landmarks, weights = task.x[np.random.default_rng(1).permutation(600)[:20]], task.weights[0]

    def bumps(x):
        return np.exp(-8 / 6 / (2 * task.x.var(0).sum()) * cdist(x, landmarks, "sqeuclidean"))

    centred = bumps(task.x) - weights @ bumps(task.x)
    ridge = (weights**2).sum() * (bumps(landmarks) + 1e-3 * np.eye(20)) + 1e-6 * np.eye(20)
    heights = np.linalg.solve(centred.T * weights @ centred + ridge, centred.T * weights @ task.targets().T)
    expected = centred @ heights + task.targets() @ weights
    np.testing.assert_allclose(nearby.rbf(task)(0, task.x)[0], expected, atol=1e-3)


@pytest.mark.parametrize(("group_count", "width"), [(2, 1), (2, 20), (3, 3), (5, 9)])
def test_boosted_trees_keep_up_with_scikit_learns(group_count, width):
    rng = np.random.default_rng(width)
    # Stripes that only fine bins can follow.
    x = rng.integers(200, size=(9000, width)).astype(np.float32)
    groups = (
        np.where(rng.random(9000) < 0.7, x[:, -1] // 3, rng.integers(60, size=9000)).astype(int) % group_count
    )
    weights = np.full((1, 6000), 1 / 6000)
    task = AttackProblem(x[:6000], groups[:6000], weights, np.arange(6000), group_count, rng, "cpu")
    ours = trees.trees(task, rounds=60, columns=48)(0, x[6000:])[0].argmax(1)
    like = {"max_iter": 60, "learning_rate": 1 / 6, "max_leaf_nodes": 20, "l2_regularization": 5}
    theirs = HistGradientBoostingClassifier(**like).fit(task.x, task.groups).predict(x[6000:])
    assert np.mean(ours == groups[6000:]) >= np.mean(theirs == groups[6000:]) - 0.01 > 0.7


def test_boosted_trees_with_nothing_to_split_give_the_groups_shares():
    x, weights = np.full((3, 2), 7, np.float32), np.array([[0.1, 0.3, 0.6]])
    task = AttackProblem(x, np.arange(3), weights, np.arange(3), 3, None, "cpu")
    np.testing.assert_allclose(
        np.exp(trees.trees(task, rounds=5, columns=2)(0, x - 1)[0]), weights.repeat(3, 0), atol=1e-6
    )


@pytest.mark.parametrize(("rows", "width"), [(3, 2), (700, 1), (5000, 9)])
def test_a_bin_counts_the_edges_below_a_value(rows, width):
    x = np.random.default_rng(0).normal(size=(rows, width)).round(2)
    ranks = Ranks(x)
    expected = [np.searchsorted(edges, column) for edges, column in zip(ranks._edges, 3 * x.T, strict=True)]
    np.testing.assert_array_equal(ranks.bins(3 * x).T, expected)


def test_views_are_the_plain_ones_and_in_row_order():
    x = task_of(2).x
    padded = np.asfortranarray(np.insert(x, 2, 7, axis=1))
    standard = (x - x.mean(0, float)) / x.std(0, float)
    raw, whitened = (views.Views(padded)(view, padded) for view in ("raw", "whitened"))
    np.testing.assert_allclose(raw, standard, atol=1e-5)
    components = np.linalg.svd(standard, full_matrices=False)[0] * len(x) ** 0.5
    np.testing.assert_allclose(np.abs(whitened), np.abs(components), atol=1e-4)
    assert raw.flags.c_contiguous and whitened.flags.c_contiguous


@pytest.mark.parametrize("most_columns", [4096, 8])
def test_whitening_keeps_exactly_the_directions_that_vary(monkeypatch, most_columns):
    monkeypatch.setattr(views, "MOST_COLUMNS", most_columns)
    rng = np.random.default_rng(0)
    x = (rng.normal(size=(5000, 4)) * [1, 1, 1, 1e-4]) @ rng.normal(size=(4, 12))
    x = np.hstack([x, np.full((5000, 1), 0.1)]).astype(np.float32)
    np.testing.assert_allclose(np.cov(views.Views(x)("whitened", x).T), np.eye(4), atol=0.01)


def test_folds_keep_persons_whole_and_spread_each_stratum():
    persons = np.random.default_rng(0).permutation(np.repeat(np.arange(60) * 7, 3))
    rare = persons < 21
    folds = sampling.stratified_group_folds(rare.astype(int), persons, 3, np.random.default_rng(0))
    assert len(set(zip(persons, folds, strict=True))) == 60
    assert np.bincount(folds[rare]).tolist() == [3, 3, 3]


def test_thinning_spares_the_small_groups(monkeypatch):
    monkeypatch.setattr(sampling, "MOST_ROWS", 100)
    groups = np.repeat([0, 1, -1], [900, 20, 50])
    rows = sampling.AttackRows.known(np.arange(970.0)[:, None], groups, groups * 0, None, seed=0)
    assert np.bincount(rows.groups).tolist() == [80, 20]
    assert rows.x[:, 0].tolist() == rows.positions.tolist()


@pytest.mark.parametrize(
    ("second", "differ"),
    [
        ([[52, 48, 0], [19, 81, 0]], False),
        ([[80, 20, 0], [20, 80, 0]], True),
        ([[500, 500, 0], [0, 0, 0]], False),
        ([[40, 40, 20], [20, 80, 0]], True),
        ([[0, 0, 0], [0, 0, 0]], False),
    ],
)
def test_mixes_differ_only_in_the_labels_of_a_group_that_both_hold(second, differ):
    assert sampling.mixes_differ(np.array([[50.0, 50, 0], [20, 80, 0]]), np.array(second, float)) == differ


def test_comparing_mixes_loads_no_torch():
    program = "import sys, fairfront_train.audit.sampling; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "False\n"

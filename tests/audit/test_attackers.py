"""The parts that stand in for a library's, against that library."""

import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

from fairfront_train.audit import sampling, views
from fairfront_train.audit.linear import linear_svc, logistic
from fairfront_train.audit.mlp import _initial, _Networks
from fairfront_train.audit.task import Task


def task_of(group_count):
    rng = np.random.default_rng(0)
    groups = rng.integers(group_count + 1, size=600).clip(max=group_count - 1)
    x = rng.normal(size=(600, 6)) + np.eye(6)[groups]
    x = (x @ rng.normal(size=(6, 6)) + 1).astype(np.float32)
    weights = 1 / np.bincount(groups)[groups] / group_count
    return Task(x, groups, weights[None], np.arange(600), group_count, rng, "cpu")


@pytest.mark.parametrize("group_count", [2, 3])
def test_linear_svc_reaches_the_optimum_of_scikit_learns(group_count):
    task = task_of(group_count)
    theirs = LinearSVC(class_weight="balanced", tol=1e-8).fit(task.x, task.groups).decision_function(task.x)
    ours = linear_svc(task)(0, task.x)[0]
    np.testing.assert_allclose(ours[:, 1] if group_count == 2 else ours, theirs, atol=0.01)


def test_logistic_regression_agrees_with_scikit_learns():
    task = task_of(3)
    theirs = LogisticRegression(C=4 / 6 / (task.weights**2).sum(), tol=1e-8, max_iter=1000)
    theirs.fit(task.x, task.groups, sample_weight=task.weights[0])
    ours = torch.from_numpy(logistic(task)(0, task.x)[0]).softmax(1)
    np.testing.assert_allclose(ours, theirs.predict_proba(task.x), atol=0.02)


def test_the_written_out_gradient_is_autograds():
    rng, widths = np.random.default_rng(0), [5, 7, 6, 3]
    values = torch.from_numpy(_initial(widths, 2, rng)).requires_grad_()
    x, groups = torch.from_numpy(rng.standard_normal((2, 5, 9), np.float32)), torch.arange(18).view(2, 9) % 3
    networks, gradients = _Networks(values, widths), _Networks(torch.zeros_like(values), widths)
    outputs = networks.forward(x)
    torch.nn.functional.cross_entropy(outputs[-1], groups, reduction="sum").backward()
    with torch.no_grad():
        networks.backward(outputs, torch.eye(3)[groups].mT, gradients)
    torch.testing.assert_close(gradients.values, values.grad)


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
    folds = sampling.deal_folds(rare.astype(int), persons, 3, np.random.default_rng(0))
    assert len(set(zip(persons, folds, strict=True))) == 60
    assert np.bincount(folds[rare]).tolist() == [3, 3, 3]


def test_thinning_spares_the_small_groups(monkeypatch):
    monkeypatch.setattr(sampling, "MOST_ROWS", 100)
    groups = np.repeat([0, 1, -1], [900, 20, 50])
    rows = sampling.Rows.known(np.arange(970.0)[:, None], groups, groups * 0, None, seed=0)
    assert np.bincount(rows.groups).tolist() == [80, 20]
    assert rows.x[:, 0].tolist() == rows.positions.tolist()

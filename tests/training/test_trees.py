"""The cross-fitted trees, the teacher and the fair rule."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from fairfront_train.baselines.boosting import Trees, mean_estimates
from fairfront_train.baselines.crossfit import CrossFitted, fit_fold
from fairfront_train.baselines.fair_rule import Rule
from fairfront_train.datasets.dataset import Dataset, Schema, Split, TableLayout
from fairfront_train.datasets.estimates import FOLDS, split_estimates
from fairfront_train.evidence.bootstrap import no_resampling
from fairfront_train.training.teacher import draw_targets
from tests.support.datasets import make_dataset
from tests.support.evidence import evidence_of


def as_table(dataset):
    return replace(dataset, table=TableLayout(list(range(dataset.train.features.shape[1])), []))


def cross_fit(dataset):
    folds = [fit_fold(dataset, fold, seed=0) for fold in range(FOLDS)]
    return [trees for trees, _ in folds], CrossFitted.from_folds([estimates for _, estimates in folds])


def test_several_classes_and_groups_are_estimated_with_unknown_groups_and_as_stored_trees_do():
    dataset = as_table(make_dataset(600, classes=3, groups=4, unknown=0.3))
    trees, fitted = cross_fit(dataset)
    dev = dataset.dev
    label, group = split_estimates(fitted.shipped["dev"], 3)
    np.testing.assert_allclose([label.sum(1), *group.sum(2).T], 1, atol=1e-5)
    assert (label.argmax(1) == dev.labels).mean() > 0.75
    assert (group[np.arange(len(dev)), dev.labels].argmax(1) == dev.groups)[dev.groups >= 0].mean() > 0.7
    stored = [Trees.from_bytes(fold.to_bytes()) for fold in trees]
    np.testing.assert_array_equal(
        mean_estimates([t.estimate(dev.features) for t in stored]), fitted.shipped["dev"]
    )

    inputs = fitted.as_inputs(dataset)
    assert inputs.train.features is fitted.out_of_fold and inputs.attack.features is fitted.shipped["train"]


@pytest.mark.parametrize(("known", "low", "high"), [(True, 0.3, 0.65), (False, 0.85, 1)])
def test_a_persons_own_rows_never_inform_their_estimates(known, low, high):
    rng = np.random.default_rng(0)
    persons = np.repeat(np.arange(60), 12)
    labels, groups = rng.integers(2, size=(2, 60))[:, persons]
    features = rng.normal(size=(60, 4)).astype(np.float32)[persons]
    train = Split(features, labels, groups, groups[:, None], persons if known else None, np.arange(720))
    dataset = as_table(Dataset(Schema("y", ["0", "1"], 1, {"g": ["a", "b"]}, ["a", "b"]), train, train, None))
    assert low < (cross_fit(dataset)[1].out_of_fold[:, :2].argmax(1) == labels).mean() <= high


def test_a_category_is_one_native_input_and_an_unseen_one_is_missing():
    rng = np.random.default_rng(0)
    codes = rng.integers(8, size=800)
    features, table = np.eye(8, dtype=np.float32)[codes], TableLayout([], [[0, 8]])
    held_out = np.arange(800) % 3 == 0
    trees = Trees.fit(features, codes % 2, codes // 4, held_out, table=table, cells=(2, 2), seed=0)
    assert "max_feature_idx=0" in trees.label_model and "cat_threshold" in trees.label_model
    estimates = trees.estimate(np.eye(9, 8, dtype=np.float32))
    assert estimates[:8, :2].argmax(1).tolist() == [0, 1] * 4
    assert np.isfinite(estimates[8]).all()


def test_the_teacher_draws_labels_and_groups_as_often_as_it_estimates_them():
    label, group = np.array([0.2, 0.5, 0.3]), np.array([[0.9, 0.1], [0.4, 0.6], [0.0, 1.0]])
    estimates = np.tile(np.float32([*label, *group.ravel()]), (40_000, 1))
    labels, groups = draw_targets(estimates, 3, np.random.default_rng(0))
    np.testing.assert_allclose(
        np.bincount(2 * labels + groups) / 40_000, (label[:, None] * group).ravel(), atol=0.01
    )


def known_estimates(classes, groups, rows=1500):
    """Rows whose features are the true P(y | x) and P(s | x, y), with the label leaning on the group."""
    rng = np.random.default_rng(0)
    group = rng.dirichlet(np.full(groups, 0.5), rows)
    odds = np.exp(1.5 * rng.normal(size=(rows, classes, 1)) + 3 * np.eye(classes, groups))
    joint = odds / odds.sum(1, keepdims=True) * group[:, None]
    label = joint.sum(2)
    estimates = np.float32(np.hstack([label, (joint / label[:, :, None]).reshape(rows, -1)]))
    labels, drawn = draw_targets(estimates, classes, rng)
    return Split(estimates, labels, drawn, drawn[:, None], None, np.arange(rows))


def measured(split, decisions, classes, groups):
    found = evidence_of(
        split.labels, np.eye(classes)[decisions], split.groups, groups, no_resampling(len(split))
    )
    return {name: estimate.value for name, estimate in found.estimates().items()}


@pytest.mark.parametrize(("classes", "groups"), [(2, 2), (3, 3)])
def test_the_fair_rule_meets_its_tolerances_at_a_small_cost(classes, groups):
    dev = known_estimates(classes, groups)
    plain = Rule.plain(dev, (classes, groups), balanced=False)
    fair = plain.matched(dev, gap=0.05, dp_gap=0.4, rng=np.random.default_rng(0))
    before, after = (
        measured(dev, rule.scores(dev.features).argmax(1), classes, groups) for rule in (plain, fair)
    )
    assert after["gap"] <= 0.05 < 0.15 < before["gap"] and after["dp_gap"] <= 0.4
    assert after["accuracy"] > before["accuracy"] - 0.06


def test_the_fair_rule_is_as_accurate_as_the_best_of_a_plain_grid():
    dev = known_estimates(2, 2)
    rule = Rule.plain(dev, (2, 2), balanced=False).matched(
        dev, gap=0.03, dp_gap=1, rng=np.random.default_rng(0)
    )
    label, group = split_estimates(dev.features, 2)
    ratios = label[:, :, None] * group / rule.shares
    multipliers, best = np.linspace(-0.3, 0.3, 19), 0
    cells = [[(dev.labels == y) & (dev.groups == s) for s in (0, 1)] for y in (0, 1)]
    for a, b, t in product(multipliers, multipliers, np.linspace(-0.2, 0.2, 9)):
        right = (2 * label[:, 1] - 1 > (ratios[:, :, 1] - ratios[:, :, 0]) @ [a, b] + t) == dev.labels
        if np.sqrt(np.mean([(right[one].mean() - right[other].mean()) ** 2 for one, other in cells])) <= 0.03:
            best = max(best, right.mean())
    assert (rule.scores(dev.features).argmax(1) == dev.labels).mean() >= best > 0.7


@pytest.mark.parametrize(("classes", "groups", "name"), [(2, 2, "gap"), (2, 3, "dp_gap"), (3, 2, "gap")])
def test_a_rule_that_competes_closes_most_of_its_gap(classes, groups, name):
    rows = known_estimates(classes, groups)
    plain = Rule.plain(rows, (classes, groups), balanced=False)
    fair = plain.made_fair(rows, **{"gap": 1, "dp_gap": 1, name: 0.01})
    before, after = (
        measured(rows, own.scores(rows.features).argmax(1), classes, groups) for own in (plain, fair)
    )
    assert after[name] < before[name] / 2

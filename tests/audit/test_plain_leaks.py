"""Leaks that anyone could read off, and that smooth attackers or balanced accuracy alone would miss."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtr
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import balanced_accuracy_score, roc_auc_score
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

import fairfront
from fairfront_train.audit import attack, suites, views
from fairfront_train.audit.attack import Attack, Guesses
from fairfront_train.audit.attackers.linear import linear_svc
from fairfront_train.audit.attackers.shallow import shallow_tree
from fairfront_train.audit.exposure import exposure
from fairfront_train.audit.leakage import leakage_alone
from fairfront_train.audit.problem import AttackProblem
from fairfront_train.audit.sampling import AttackRows
from fairfront_train.evidence.bootstrap import no_resampling, resampling
from tests.support.attackers import cheap_attackers
from tests.support.representations import encoded, planted, schema_of, score

BOOSTED = [one for one in suites.REPRESENTATION if one.name in ("trees/raw/train", "histogram/raw/train")]
SPOILERS = {
    "fill values": lambda x, rng: np.where(rng.random(x.shape) < 0.01, -999, x),
    "huge values": lambda x, rng: np.where(rng.random(x.shape) < 0.01, 1e30 * np.sign(x), x),
    "heavy tails": lambda x, rng: x / np.abs(rng.normal(size=x.shape)) ** 2,
    "skew": lambda x, _: np.exp(6 * x),
}


@pytest.fixture(autouse=True)
def without_networks():
    """The whole quick suite holds these attackers, so it finds at least as much."""
    with cheap_attackers():
        yield


def problem(x, groups, group_count=2):
    weights = 1 / np.bincount(groups)[groups] / group_count
    return AttackProblem(x, groups, weights[None], np.arange(len(x)), group_count, None, "cpu")


@pytest.mark.parametrize("spoiler", SPOILERS)
@pytest.mark.parametrize("rows", [60, 200, 1000])
def test_the_quick_suite_keeps_up_with_a_tree_of_depth_two(spoiler, rows):
    rng = np.random.default_rng([rows, len(spoiler)])
    width, share, shift = rng.choice([2, 16, 64]), rng.uniform(0.2, 0.5), rng.uniform(2, 6)
    signs = rng.choice([-1, 1], 1000) if rng.random() < 0.5 else np.ones(1000)

    def plant(x, groups):
        x[:, -1] += shift * groups * signs[: len(x)]
        return SPOILERS[spoiler](x, rng)

    train, dev = planted(plant, (rows, 500), (share, 1 - share), width)
    tree = DecisionTreeClassifier(max_depth=2, class_weight="balanced", random_state=0)
    guesses = tree.fit(train.h, train.split.groups).predict(dev.h)
    theirs = balanced_accuracy_score(dev.split.groups, guesses)
    assert score(train, dev)["dev"].metrics["leakage"] >= theirs - 0.03


HIDDEN = {
    "stripes": lambda x, _: np.floor(5 * x) % 2,
    "fine stripes of ranks": lambda x, _: np.floor(48 * ndtr(x)) % 2,
    "bands": lambda x, _: (np.abs(x) > 0.35) & (np.abs(x) < 1.1),
    "three groups": lambda x, _: np.floor(4 * x) % 3,
    "a narrow band": lambda x, _: np.abs(np.abs(x) - 0.8) < 0.08,
    "noisy stripes": lambda x, rng: (np.floor(3 * x) + (rng.random(len(x)) < 0.15)) % 2,
}


@pytest.mark.parametrize("decoys", [0, 70])
@pytest.mark.parametrize("shape", HIDDEN)
def test_a_leak_in_one_of_many_columns_is_found_as_boosting_on_all_finds_it(shape, decoys):
    """Decoys differ more in their mean than the column does, and all say the same little."""
    rng = np.random.default_rng([len(shape), decoys])
    x, column = rng.normal(size=(3000, rng.integers(90, 130))).astype(np.float32), rng.integers(70, 90)
    groups = HIDDEN[shape](x[:, column], rng).astype(int)
    x[:, :decoys] = 0.2 * x[:, :decoys] + (0.5 * groups + rng.normal(size=3000))[:, None]
    trees = HistGradientBoostingClassifier(max_iter=15, learning_rate=0.3)
    theirs = balanced_accuracy_score(groups[2000:], trees.fit(x[:2000], groups[:2000]).predict(x[2000:]))
    rows = {
        name: AttackRows.known(x[part], groups[part], 0 * groups[part], None, 0)
        for name, part in {"train": slice(2000), "dev": slice(2000, None)}.items()
    }
    attacked = Attack(rows, group_count=groups.max() + 1, seed=0, device="cpu")
    assert leakage_alone(attacked, BOOSTED, "full")["dev"].estimate().value >= theirs - 0.03 > 0.55


@pytest.mark.parametrize("spoiler", SPOILERS)
def test_spoilt_noise_reads_as_chance_and_exposes_nobody(spoiler):
    rng = np.random.default_rng(0)
    found = score(*planted(lambda x, _: SPOILERS[spoiler](x, rng), (300, 600)), suite="full")["dev"]
    assert found.intervals["leakage"][0] <= 0.5
    assert found.metrics["exposed"] == 0


def test_a_leak_spread_over_many_columns_is_found_under_fill_values():
    rng = np.random.default_rng(0)
    splits = planted(lambda x, groups: SPOILERS["fill values"](x + groups[:, None] / 2, rng), width=32)
    assert score(*splits)["dev"].metrics["leakage"] > 0.88


@pytest.mark.parametrize(("levels", "width"), [(8, 1), (200, 1), (40, 12)])
def test_few_distinct_rows_are_looked_up(levels, width):
    rng, parts = np.random.default_rng(0), []
    points, shares = rng.normal(size=(levels, width)), rng.dirichlet([1, 1, 1], levels)
    drawn = rng.integers(levels, size=(2, 4000))
    for level in drawn:
        groups = (rng.random((4000, 1)) > shares.cumsum(1)[level]).sum(1)
        parts.append(encoded(rng, points[level], groups, labels=groups * 0))
    counts = np.zeros((levels, 3))
    np.add.at(counts, (drawn[0], parts[0].split.groups), 1)
    theirs = balanced_accuracy_score(parts[1].split.groups, (counts / counts.sum(0)).argmax(1)[drawn[1]])
    assert score(*parts, schema=schema_of(3))["dev"].attackers["lookup/raw/train"] == pytest.approx(theirs)


def test_the_shallow_tree_is_scikit_learns():
    rng = np.random.default_rng(0)
    groups = rng.integers(4, size=2000) % 3
    x = (4 * (rng.normal(size=(2000, 5)) + np.eye(5)[groups])).round().astype(np.float32)
    for depth, ours in enumerate(shallow_tree(problem(x, groups, 3))(0, x), 1):
        theirs = DecisionTreeClassifier(max_depth=depth, class_weight="balanced").fit(x, groups)
        assert np.array_equal(ours.argmax(1), theirs.predict(x))


def test_ranks_ignore_any_rising_change_and_keep_ties():
    x = np.random.default_rng(0).normal(size=(1000, 3)).astype(np.float32)
    x[:, 2] = x[:, 2] > 0
    ranks, bent = (views.Views(values)("ranks", values) for values in (x, np.exp(15 * x)))
    assert np.array_equal(ranks, bent)
    even = (x[:, :2].argsort(0).argsort(0) / 1000 - 0.5) * 12**0.5
    np.testing.assert_allclose(ranks[:, :2], even, atol=0.015)
    assert len(np.unique(ranks[:, 2])) == 2


@pytest.mark.parametrize("most_columns", [4096, 50])
def test_working_in_the_rows_span_loses_nothing(monkeypatch, most_columns):
    monkeypatch.setattr(views, "MOST_COLUMNS", most_columns)
    x, groups = np.random.default_rng(0).normal(size=(30, 200)), np.arange(30) % 2
    raw, whitened = (views.Views(x)(view, x) for view in ("raw", "whitened"))
    standard = (x - x.mean(0)) / x.std(0)
    np.testing.assert_allclose(raw @ raw.T / raw.shape[1], standard @ standard.T / 200, atol=1e-5)
    np.testing.assert_allclose(whitened.T @ whitened / 30, np.eye(29), atol=1e-5)
    theirs = LinearSVC(class_weight="balanced", tol=1e-8).fit(x, groups).decision_function(x + 1)
    np.testing.assert_allclose(linear_svc(problem(x, groups))(0, x + 1)[0, :, 1], theirs, atol=0.01)


def exposed(opinions, groups, persons=None, resample=False):
    """From attackers × rows of opinions in favour of group 1."""
    rows = AttackRows.known(groups[:, None], groups, groups * 0, persons, 0)
    weights = resampling(rows.persons, np.random.default_rng(0)) if resample else no_resampling(len(rows))
    guesses = Guesses("a", np.stack([-opinions, opinions], axis=2), False, True)
    return exposure([guesses], rows, weights).estimate()


@pytest.mark.parametrize("sides", [(0, 1), (1,)])
def test_a_few_certain_rows_are_exposed_though_leakage_is_near_chance(sides):
    rng = np.random.default_rng(0)

    def plant(x, groups):
        few = (rng.random(len(x)) < 0.06 / len(sides)) & np.isin(groups, sides)
        x[few, 0] = 8 * (2 * groups[few] - 1)
        return x

    train, dev = planted(plant, (1500, 1500))
    found = score(train, dev, suite="full")["dev"]
    low, high = found.intervals["exposed"]
    assert found.metrics["leakage"] < 0.56
    assert 0.01 < low < 0.03 < high < 0.06
    assert found.metrics["exposed"] == pytest.approx(np.mean(np.abs(dev.h[:, 0]) == 8), abs=0.01)


@pytest.mark.parametrize(("share", "copies"), [(0.5, 1), (0.95, 1), (0.5, 25)])
def test_many_attackers_of_noise_expose_nobody(share, copies):
    rng, persons = np.random.default_rng(0), np.repeat(np.arange(1000 // copies), copies)
    for _ in range(8):
        groups, opinions = (rng.random(1000) < share).astype(int), rng.normal(size=(40, 1000))
        assert exposed(opinions[:, persons], groups[persons], persons).value == 0


def test_naming_the_majority_counts_only_when_it_is_far_above_the_base_rate():
    groups = (np.arange(4000) >= 200).astype(int)
    assert exposed(np.ones((1, 4000)), groups, resample=True).interval == [0, 0]
    assert exposed(1.0 + (np.arange(4000) >= 3000)[None], groups).value == 0.25
    assert exposed((2.0 * groups - 1)[None], groups).value == 1


def test_a_column_alone_can_be_exposed_where_the_intersection_is_not():
    rng, parts = np.random.default_rng(0), []
    for columns in rng.integers(2, size=(2, 400, 2)):
        parts.append(encoded(rng, columns[:, :1] * 1.0, columns @ [2, 1], attributes=columns))
    schema = replace(schema_of(4), attributes={"shown": ["a", "b"], "hidden": ["x", "y"]})
    found = score(*parts, schema=schema)["dev"]
    assert found.metrics["exposed"] == 0
    assert [own["exposed"] for own in found.by_attribute.values()] == [1, 0]


def test_a_stack_of_many_groups_joins_what_its_voters_know():
    rng, count = np.random.default_rng(0), 40
    groups = rng.integers(count, size=3000)
    signal = np.eye(count)[groups]
    scores = np.stack([1.5 * signal, 1.5 * signal, 0 * signal]) + rng.normal(size=(3, *signal.shape))
    combine, x = attack._combination(scores * np.array([1, 50, 9])[:, None, None])
    guesses = combine(problem(x[:1000], groups[:1000], count))(0, x[1000:])[0].argmax(1)
    best = scores[:2, 1000:].sum(0).argmax(1)
    assert np.mean(guesses == groups[1000:]) > np.mean(best == groups[1000:]) - 0.02


def test_values_at_the_ends_of_their_type_leak_as_ordinary_ones_do():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"g": (groups := rng.integers(2, size=300)), "y": rng.integers(2, size=300)})
    x = rng.normal(size=(300, 3)) + groups[:, None] * [1, -1, 0]
    usual = fairfront.audit(x, frame, protected="g").leakage
    for scale in (1e-200, 1e-310):
        assert fairfront.audit(x * scale, frame, protected="g").leakage == pytest.approx(usual, abs=0.02)
    for numbers in (2**60 + groups, -(2**62) - groups, np.uint64(2**63) + groups.astype(np.uint64)):
        assert fairfront.audit(numbers, frame, protected="g").leakage == 1
    for scale in (1e35, 1e300, -1e-300):
        scores = (x[:, 0] + frame.y) * scale
        found = fairfront.evaluate(frame.assign(p=scores), scores="p", label="y", protected="g", threshold=0)
        assert found.metrics["auc"] == pytest.approx(roc_auc_score(frame.y, scores))
        assert found.metrics["leakage"] > 0.6

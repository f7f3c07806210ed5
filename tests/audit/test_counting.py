"""On few levels the audit only counts. That must lose nothing against any attacker."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from sklearn.neural_network import MLPClassifier
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

from fairfront_train.audit import suites
from fairfront_train.audit.attack import Attack
from fairfront_train.audit.audit import Audit, Encoded, Encodings
from fairfront_train.audit.levels import has_few_levels
from fairfront_train.audit.pooling import score_with_folds
from fairfront_train.audit.sampling import AttackRows
from tests.support.attackers import brief_attackers
from tests.support.representations import schema_of, score, split_of

COUNTING = {attacker.name for attacker in (suites.LINEAR_SVC, *suites.COUNTING)}
LINE = np.arange(8, dtype=np.float32)[:, None]


def drawn(rng, chances, groups):
    """A level for each row, from groups × levels of chances."""
    return (rng.random((len(groups), 1)) > chances.cumsum(1)[groups, :-1]).sum(1)


def model(level, groups, labels=None, points=LINE, weights=None, **more):
    """Its logits are a function of its level, as a real model's are."""
    labels = np.arange(len(level)) % 2 if labels is None else labels
    split = replace(split_of(points[level], labels, groups, **more), weights=weights)
    return Encoded(split, split.features, split.features[:, :1] * np.float32([0, 1]) - 1, discrete=True)


def rows_of(part):
    split = part.split
    return AttackRows.known(part.h, split.groups, split.labels, split.persons, 0, split.weights)


def was_counted(scores):
    return {name.replace("/output_", "/") for name in scores.attackers} == COUNTING


def population(seed):
    """The levels' points, groups × levels of chances, and the groups' shares. Most leaks are faint."""
    rng = np.random.default_rng(seed)
    levels, width, count = rng.choice([2, 8, 8, 20]), rng.choice([1, 1, 6]), rng.choice([2, 2, 3, 5])
    points = rng.normal(size=(levels, width)).astype(np.float32)
    trend = rng.normal(size=(count, width)) @ points.T / width**0.5
    leak = [trend, np.sin(2 * trend + 1), rng.normal(size=trend.shape)][seed % 3]
    chances = rng.dirichlet(np.full(levels, 5)) * np.exp(np.exp(rng.uniform(-2.5, 0)) * leak)
    return rng, points, chances / chances.sum(1, keepdims=True), rng.dirichlet(np.full(count, 4))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("in_train", [True, False], ids=["leak in all rows", "leak in unseen rows only"])
def test_counting_keeps_up_with_the_best_possible_attacker_and_with_scikit_learns(in_train):
    """Skill is the score on the whole population, of the attacker that won on dev. It holds no luck."""
    beside_best, beside_theirs = [], []
    for seed in range(24):
        rng, points, chances, shares = population(seed)
        # Just enough rows to be counted.
        rows = 30 * len(points) * np.mean(shares**-0.5) ** 2
        groups = np.repeat(np.arange(len(shares)), (rows * shares).astype(int))
        blank = np.tile(chances.mean(0), (len(shares), 1))
        fitted, level = drawn(rng, chances if in_train else blank, groups), drawn(rng, chances, groups)
        train, dev = (rows_of(model(own, groups, points=points)) for own in (fitted, level))
        attack = Attack({"train": train, "dev": dev}, group_count=len(shares), seed=seed, device="cpu")
        guesses = attack.run(suites.REPRESENTATION, "full")["dev"]
        assert {own.attacker for own in guesses} == COUNTING

        def skill(candidates, groups=groups, level=level, chances=chances):
            winner = max(candidates, key=lambda guessed: balanced_accuracy_score(groups, guessed))
            named = np.full(chances.shape, 1e-9)
            np.add.at(named, (winner, level), 1)
            return (named / named.sum(0) * chances).sum() / len(chances)

        # Where the train rows show nothing, theirs get as many fresh rows as a cross-fitted attacker has.
        kept = np.arange(len(groups)) % 3 < (3 if in_train else 2)
        x, y = points[fitted if in_train else drawn(rng, chances, groups)][kept], groups[kept]
        theirs = [
            LogisticRegression(),
            DecisionTreeClassifier(max_depth=3, random_state=0),
            HistGradientBoostingClassifier(max_iter=20, early_stopping=False),
            MLPClassifier((32,), solver="lbfgs", max_iter=30, random_state=0),
        ]
        weights = len(y) / len(shares) / np.bincount(y)[y]
        ours = skill(np.vstack([own.scores.argmax(2) for own in guesses]))
        beside_best.append(ours - chances.max(0).sum() / len(shares))
        beside_theirs.append(ours - skill([own.fit(x, y, weights).predict(points)[level] for own in theirs]))
    assert np.mean(beside_best) > -0.01 and min(beside_best) > -0.04
    assert np.mean(beside_theirs) > -0.003 and min(beside_theirs) > -0.03


def test_a_faint_trend_that_plain_counts_lose_in_their_noise_is_found():
    points, leads = np.linspace(-1, 1, 60, dtype=np.float32)[:, None], []
    chances, groups = (1 + np.array([[-0.15], [0.15]]) * points.T) / 60, np.arange(4000) % 2
    for rng in map(np.random.default_rng, range(8)):
        found = score(*(model(drawn(rng, chances, groups), groups, points=points) for _ in range(2)))["dev"]
        assert was_counted(found)
        leads.append(found.attackers["smoothed_lookup/raw/train"] - found.attackers["lookup/raw/train"])
    assert np.mean(leads) > 0.008


def even(rows, levels=8, **more):
    points = np.arange(levels, dtype=np.float32)[:, None]
    defaults = {"groups": np.arange(rows) // levels % 2, "labels": np.arange(rows) // levels // 2 % 2}
    return rows_of(model(np.arange(rows) % levels, points=points, **defaults | more))


@pytest.mark.parametrize(
    ("train", "unseen", "few", "few_by_label"),
    [
        pytest.param(even(960), even(320), True, True, id="enough rows"),
        pytest.param(even(480), even(320), True, False, id="too few in a label"),
        pytest.param(even(320), even(320), False, False, id="too few train rows"),
        pytest.param(even(960), even(64), False, False, id="too few unseen rows"),
        pytest.param(None, even(960), True, True, id="no train split"),
        pytest.param(None, even(320), False, False, id="no train split and too few rows"),
        pytest.param(even(300, 256), even(300, 256), False, False, id="about a level for each row"),
        pytest.param(even(20_000, 65), even(9000, 65), False, False, id="too many levels"),
        pytest.param(even(960), even(960, 960), False, False, id="new values in the unseen rows"),
        pytest.param(even(960, groups=np.arange(960) // 930), even(320), False, False, id="a small group"),
        pytest.param(even(960, persons=np.arange(960) // 8), even(320), False, False, id="few persons"),
        pytest.param(
            even(960, weights=1 + 99.0 * (np.arange(960) % 9 == 0)), even(320), False, False, id="weights"
        ),
    ],
)
def test_levels_are_few_only_beside_enough_rows(train, unseen, few, few_by_label):
    assert [has_few_levels(train, unseen, by_label=own) for own in (False, True)] == [few, few_by_label]


@pytest.fixture(scope="module")
def parts():
    rng, chances = np.random.default_rng(0), np.array([np.arange(1, 9), np.arange(8, 0, -1)]) / 36
    groups = (rng.random((3, 3000)) < 0.3).astype(int)
    return [model(drawn(rng, chances, own), own) for own in groups]


def test_both_suites_give_the_same_figures_and_the_linear_one_is_the_svms(parts):
    quick, full = score(*parts), score(*parts, suite="full")
    svm = LinearSVC(class_weight="balanced").fit(parts[0].h, parts[0].split.groups)
    for name, part in zip(("dev", "test"), parts[1:], strict=True):
        assert was_counted(full[name]) and full[name].attackers == quick[name].attackers
        assert quick[name].metrics == pytest.approx(full[name].metrics, abs=1e-6)
        theirs = balanced_accuracy_score(part.split.groups, svm.predict(part.h))
        assert full[name].metrics["leakage_linear"] == pytest.approx(theirs)
        assert full[name].intervals["leakage"][0] < 26 / 36 < full[name].intervals["leakage"][1]


def test_no_aim_and_no_protected_column_trains_a_network():
    rng, found = np.random.default_rng(0), []
    for columns in rng.integers(2, size=(2, 4000, 2)):
        # Only with the label does a level tell the first column.
        labels = rng.integers(2, size=4000)
        own = model(
            (columns[:, 0] ^ labels) + 2 * columns[:, 1], columns @ [2, 1], labels, attributes=columns
        )
        found.append(replace(own, adversary_predictions=np.zeros((1, 4000), int), adversaries_see_label=True))
    schema = replace(schema_of(4), attributes={"first": ["a", "b"], "second": ["x", "y"]})
    assert not Audit(schema, Encodings(*found, None), suite="full", seed=0, device="cpu").networks
    scores = score(*found, schema=schema)["dev"]
    first, second = scores.by_attribute.values()
    assert first["leakage"] < 0.53 and (second["leakage"], second["exposed"]) == (1, 1)
    assert scores.metrics["leakage"] < 0.53 and scores.metrics["leakage_within_label"] == 1
    assert scores.metrics["leakage_hidden"] == 0.75


def test_a_model_of_few_levels_is_scored_without_numba_or_lightgbm():
    program = """
import sys
import numpy as np
from tests.audit.test_counting import model, score
parts = [model(*np.random.default_rng(seed).integers([[8], [2]], size=(2, 2000))) for seed in range(3)]
print(score(*parts, suite="full")["test"].metrics["leakage"] < 0.55, {"numba", "lightgbm"} & set(sys.modules))
"""
    printed = subprocess.check_output(
        [sys.executable, "-c", program], cwd=Path(__file__).parents[2], text=True
    )
    assert printed == "True set()\n"


def test_a_skewed_train_split_does_not_lead_the_counts_to_the_label():
    rng, parts = np.random.default_rng(0), []
    for counts in ([4000, 400, 400, 4000], [1000] * 4):
        labels, groups = np.divmod(np.repeat(np.arange(4), counts), 2)
        parts.append(model(2 * labels + (groups ^ (rng.random(len(groups)) < 0.3)), groups, labels))
    found = score(*parts)["dev"]
    assert was_counted(found) and found.attackers["lookup/raw/train"] == pytest.approx(0.7, abs=0.02)


def test_the_counts_follow_the_weights():
    # Unweighted, the light rows would name the wrong group.
    groups, heavy = np.arange(6000) % 2, np.arange(6000) // 2 % 3 == 0
    part = model(np.where(heavy, groups, 1 - groups), groups, weights=np.where(heavy, 8, 1).astype("f"))
    rows = rows_of(part)
    guesses = Attack({"train": rows, "dev": rows}, group_count=2, seed=0, device="cpu").run([], "quick")[
        "dev"
    ]
    assert len(guesses) == len(suites.COUNTING)
    assert all((own.scores[0].argmax(1) == groups)[heavy].all() for own in guesses)
    assert score(part, part)["dev"].metrics["leakage"] == pytest.approx(0.8)


def test_a_level_that_no_train_row_has_still_exposes_its_rows():
    rng, groups = np.random.default_rng(0), np.arange(3000) % 2
    level = np.where(np.arange(3000) % 20 == 1, 7, rng.integers(7, size=3000))
    found = score(model(rng.integers(7, size=3000), groups), model(level, groups))["dev"]
    assert was_counted(found) and found.metrics["exposed"] == pytest.approx(0.05)


def test_test_rows_of_many_values_get_every_attacker_and_change_nothing_on_dev(parts):
    train, dev, test = parts
    noise = np.random.default_rng(0).random((3000, 1), np.float32)
    with brief_attackers():
        found = score(
            train, dev, replace(test, h=noise + 9 * test.split.groups[:, None].astype("f")), suite="full"
        )
        assert found["dev"] == score(train, dev, suite="full")["dev"]
    assert was_counted(found["dev"]) and "mlp/whitened/train" in found["test"].attackers
    assert found["test"].metrics["leakage"] == 1


def test_folds_are_pooled_though_only_some_are_counted(parts):
    groups, noise = parts[0].split.groups, np.random.default_rng(0).random((3000, 1), np.float32)
    few = model(7 * groups, groups)
    folds = [Encodings(*[own] * 3) for own in (few, replace(few, h=noise - few.h))]
    with brief_attackers():
        found = score_with_folds(
            schema_of(), folds[0]._replace(test=None), folds, suite="quick", seed=0, device="cpu"
        )
    attackers = found["dev"].attackers
    assert attackers["smoothed_lookup/raw/train"] == attackers["stack/scores/unseen"] == 1

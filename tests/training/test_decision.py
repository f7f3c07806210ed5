from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from scipy.special import softmax

from fairfront_train import trial
from fairfront_train.baselines import fair_rule
from fairfront_train.datasets.decision import Decision, cut_for_share
from fairfront_train.models.storage import load_network, network_bytes
from fairfront_train.settings import TrainSettings
from fairfront_train.training.intermediate import intermediate_metrics
from tests.support.attackers import brief_attackers
from tests.support.datasets import SMALL, finish, make_dataset, start

DATA = make_dataset()
WEIGHTS = np.where(DATA.dev.features[:, 1] > 1, 1.8, 0.2).astype(np.float32)
WEIGHTED = replace(DATA, dev=replace(DATA.dev, weights=WEIGHTS / WEIGHTS.mean()))
KINDS = [{}, {"calibrate": False}, {"levels": 2}, {"levels": 9, "head_hidden": 4, "calibrate": False}]


def trained(data, decision, positive=1, **settings):
    data = replace(data, decision=decision, schema=replace(data.schema, positive=positive))
    network = finish(start(data, SMALL | {"k": 0, "lr": 0.05} | settings)).network()
    return load_network(network_bytes(network)), data


def test_the_cut_comes_as_near_to_the_share_as_ties_allow():
    rng = np.random.default_rng(0)
    for _ in range(200):
        scores, weights, share = rng.integers(8, size=30) / 7, rng.exponential(size=30), rng.random()
        reachable = [np.average(scores >= level, weights=weights) for level in np.unique(scores)[1:]]
        reached = np.average(scores >= cut_for_share(scores, share, weights), weights=weights)
        assert reached == pytest.approx(min(reachable, key=lambda rate: abs(rate - share)))


@pytest.mark.parametrize("settings", KINDS)
@pytest.mark.parametrize(("data", "positive"), [(DATA, 1), (WEIGHTED, 0)])
def test_a_model_selects_the_share_with_its_highest_probabilities(settings, data, positive):
    network, data = trained(data, Decision(select_rate=0.2), positive, **settings)
    _, logits, decisions = network.outputs(data.dev.features)
    chosen, chances = decisions == positive, softmax(logits, 1)[:, positive]
    assert np.average(chosen, weights=data.dev.weights) == pytest.approx(0.2, abs=0.004)
    assert "head_hidden" in settings or chances[chosen].min() > chances[~chosen].max()


@pytest.mark.parametrize("settings", KINDS)
@pytest.mark.parametrize("positive", [0, 1])
def test_a_model_selects_the_rows_whose_probability_reaches_the_threshold(settings, positive):
    network, data = trained(DATA, Decision(threshold=0.25), positive, **settings)
    _, logits, decisions = network.outputs(data.train.features)
    assert np.array_equal(decisions == positive, softmax(logits, 1)[:, positive] >= 0.25)
    assert 0.4 < np.mean(decisions == positive) < 0.9


@pytest.mark.parametrize("settings", KINDS[:2])
def test_a_decision_changes_no_probability(settings):
    decisions = (None, Decision(threshold=0.99), Decision(select_rate=0.1))
    plain, *others = (trained(DATA, one, **settings)[0].outputs(DATA.dev.features) for one in decisions)
    for other in others:
        assert softmax(other.logits, 1) == pytest.approx(softmax(plain.logits, 1), abs=1e-3)
        assert other.decisions.mean() < plain.decisions.mean() - 0.1


def test_weights_decide_what_a_model_learns_and_how_it_is_calibrated():
    def weighted(split):
        return replace(split, weights=np.float32(np.where(split.labels, 1.9, 0.1)))

    def mean_chance(data, **settings):
        return softmax(trained(data, None, **settings)[0].outputs(DATA.dev.features).logits, 1)[:, 1].mean()

    assert mean_chance(DATA) == pytest.approx(0.5, abs=0.05)
    assert mean_chance(replace(DATA, dev=weighted(DATA.dev))) > 0.65
    plain = mean_chance(DATA, calibrate=False)
    assert mean_chance(replace(DATA, train=weighted(DATA.train)), calibrate=False) > plain + 0.1


def test_the_audit_and_the_rungs_measure_the_decision():
    network, data = trained(replace(DATA, test=DATA.train), Decision(select_rate=0.2), levels=2)
    with brief_attackers():
        scores = trial.score(network, data, "quick", seed=0, device="cpu")
    decisions = network.outputs(data.dev.features).decisions
    rates = [decisions[data.dev.groups == group].mean() for group in (0, 1)]
    assert scores["dev"].selection_rate == pytest.approx(0.2)
    for metrics in (scores["dev"].metrics, intermediate_metrics(network, data)):
        assert metrics["impact_ratio"] == pytest.approx(min(rates) / max(rates))
    assert scores["test"].metrics["leakage"] < scores["test"].metrics["leakage_bound"]

    weighted = replace(data, test=replace(data.test, weights=WEIGHTED.dev.weights))
    with brief_attackers():
        assert (
            "leakage_bound"
            not in trial.score(network, weighted, "quick", seed=0, device="cpu")["test"].metrics
        )


def estimated(split):
    """The true P(y | x) and P(s | x, y), in the form of the trees' estimates."""
    label, group = (2 * split.features[:, [first, first + 1]] for first in (0, 2))
    parts = [softmax(label, 1), *(softmax(group + 0.6 * np.eye(2)[c], 1) for c in (0, 1))]
    return replace(split, features=np.hstack(parts).astype(np.float32))


@pytest.mark.parametrize(
    ("decision", "positive"), [(Decision(select_rate=0.3), 0), (Decision(threshold=0.9), 1)]
)
def test_the_reference_trees_make_the_same_decision(decision, positive, monkeypatch):
    monkeypatch.setattr(fair_rule, "_LOCAL_STEPS", 200)
    data = replace(DATA, schema=replace(DATA.schema, positive=positive), decision=decision)
    # Weights that follow the label would hide most of the plain rule's gap.
    data = replace(data, dev=replace(data.dev, weights=np.float32(np.tile([0.2, 1.8], 200))))
    data = replace(data, train=estimated(data.train), dev=estimated(data.dev))
    score = partial(trial.score_trees, data, seed=0, device="cpu")
    with brief_attackers():
        plain = score(TrainSettings(k=0, model="trees"))["dev"]
        fair = score(TrainSettings(k=0, model="trees", rule_gap=0.3, rule_dp_gap=0.02), selection_rate=0.3)[
            "dev"
        ]
    assert fair.metrics["dp_gap"] <= 0.02 < plain.metrics["dp_gap"]
    assert fair.selection_rate == pytest.approx(0.3, abs=0.004)
    likely = np.average(data.dev.features[:, 1] >= 0.9, weights=data.dev.weights)
    assert plain.selection_rate == pytest.approx(decision.select_rate or likely, abs=0.03)

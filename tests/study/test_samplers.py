"""What every sampler owes a study, over made-up scores."""

from dataclasses import replace
from statistics import fmean, median

import numpy as np
import optuna
import pytest
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import Matern

from fairfront.core.tasks import Outcome
from fairfront.search import searcher as searcher_module
from fairfront.search.observations import FEASIBLE, USELESS, Observation, truncate_history
from fairfront.search.samplers import SAMPLERS
from fairfront.search.searcher import Searcher
from fairfront.search.surrogate import Surrogate
from fairfront.spec.space import build_space
from fairfront.store.schema import TrialPlan, TrialRecord
from tests.support.metrics import TWO_CLASSES, constraints_of, metrics

LEARNERS = ["front", "tpe", "gp", "nsga2"]
SPACE = {
    "lambda_adv": {"low": 0.0, "high": 1.0},
    "k": {"low": 1, "high": 4},
    "lambda_diff": {"low": 0.0, "high": 1.0, "when": "k > 1"},
    "normalization": ["none", "batch", "whiten"],
    "baselines": {},
}


def searcher(sampler, seed=0, objectives=("leakage",), constraints=(), space=SPACE):
    return Searcher(build_space(space), metrics(*objectives), list(constraints), seed, TWO_CLASSES, sampler)


def scored(**metrics):
    metrics = {"accuracy": 0.8, "balanced_accuracy": 0.8, "gap": 0.1, "leakage": 0.6} | metrics
    return Outcome(scores={"dev": {"metrics": metrics, "one_class": False}})


def played(answer, trials=40, by=None):
    history, by = [], by or searcher("random")
    for _ in range(trials):
        plan = by.plan(history)
        history.append(TrialRecord(plan, answer(plan.params)))
    return history


def suggestions(sampler, history, **keys):
    # The Gaussian process is slow, and hardly depends on its seed.
    seeds = range(2 if sampler == "gp" else 8)
    return [searcher(sampler, seed, **keys).plan(history).params for seed in seeds]


def bowl(params):
    """Best at lambda_adv 0.2, with a conditional lambda_diff of 0.8."""
    return abs(params["lambda_adv"] - 0.2) + abs(params.get("lambda_diff", 0.3) - 0.8)


def two_bowls(params):
    return scored(leakage=0.5 + bowl(params) / 4, gap=bowl(params) / 4 + params["k"] / 1000)


@pytest.mark.parametrize("sampler", LEARNERS)
@pytest.mark.parametrize("objectives", [["leakage"], ["gap", "leakage"]])
def test_a_sampler_learns_plain_and_conditional_settings(sampler, objectives):
    history = played(two_bowls, 60)
    suggested = suggestions(sampler, history, objectives=objectives)
    # Random draws give medians of 0.3 for both.
    assert median(abs(params["lambda_adv"] - 0.2) for params in suggested) < 0.15
    assert median(abs(params.get("lambda_diff", 0.3) - 0.8) for params in suggested) < 0.15
    assert all(("lambda_diff" in params) == (params["k"] > 1) for params in suggested)


def test_the_random_sampler_ignores_scores_and_the_others_start_as_it_does():
    history = played(two_bowls, 12)
    blind = [replace(entry, outcome=scored()) for entry in history]
    assert searcher("random").plan(history) == searcher("random").plan(blind)
    for sampler in LEARNERS:
        assert searcher(sampler).plan(history[:9]) == history[9].plan
        assert searcher(sampler).plan(history[:10]) != history[10].plan


@pytest.mark.parametrize("sampler", LEARNERS)
@pytest.mark.parametrize("bar", ["limit", "no skill", "pruned"])
def test_a_sampler_follows_a_slope_only_as_far_as_a_barred_region(sampler, bar):
    def answer(params):
        x = params["lambda_adv"]
        if bar == "pruned" and x > 0.5:
            return Outcome(pruned=True, intermediate_metrics=[{"leakage": 0.9, "accuracy": 0.8}])
        accuracy = 0.9 - 0.4 * x if bar == "limit" else 0.8
        balanced = 0.5 if bar == "no skill" and x > 0.5 else 0.8
        return scored(leakage=1 - x / 2, accuracy=accuracy, balanced_accuracy=balanced)

    constraints = constraints_of("accuracy>=0.7")
    chosen = [
        params["lambda_adv"] for params in suggestions(sampler, played(answer), constraints=constraints)
    ]
    assert 0.3 < median(chosen) < 0.52
    assert sum(x > 0.55 for x in chosen) <= len(chosen) / 4


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_a_resumed_searcher_suggests_the_same_whatever_the_first_one_saw_before(sampler):
    keys = {"objectives": ["gap", "leakage"], "constraints": constraints_of("leakage<=0.7")}
    history = played(two_bowls, 16)
    running = [replace(entry, outcome=None) if entry.plan.number in (3, 15) else entry for entry in history]
    running[5] = replace(history[5], outcome=Outcome(failure="full"))
    lasting = searcher(sampler, **keys)
    lasting.plan(history)
    assert lasting.plan(running) == searcher(sampler, **keys).plan(running)


@pytest.mark.parametrize("sampler", ["front", "gp"])
def test_a_gaussian_process_fills_a_hole_and_moves_away_from_a_running_trial(sampler):
    line = {"lambda_adv": {"low": 0.0, "high": 1.0}, "baselines": {}}
    keys = {"objectives": ["gap", "leakage"], "space": line}
    history = [
        TrialRecord(TrialPlan(number, {"lambda_adv": x}), scored(gap=x / 2, leakage=1 - x / 2))
        for number, x in enumerate([*np.linspace(0, 0.2, 6).tolist(), *np.linspace(0.8, 1, 6).tolist()])
    ]
    first = searcher(sampler, **keys).plan(history)
    second = searcher(sampler, **keys).plan([*history, TrialRecord(first, None)])
    assert first.params["lambda_adv"] == pytest.approx(0.5, abs=0.05)
    assert 0.1 < abs(second.params["lambda_adv"] - 0.5) < 0.3


@pytest.mark.parametrize("sampler", LEARNERS)
def test_a_sampler_copes_when_every_trial_failed_or_nothing_is_searched(sampler):
    history = played(lambda _: Outcome(failure="Diverged"), 11)
    assert searcher(sampler, objectives=["gap", "leakage"]).plan(history).number == 11
    fixed = searcher(sampler, space={"k": 2, "width": [4], "baselines": {}})
    assert played(lambda _: scored(), 12, fixed)[-1].plan.params == {"k": 2, "width": 4}


@pytest.mark.parametrize("sampler", LEARNERS)
def test_showing_optuna_the_trials_equals_adding_them_to_a_plain_study(sampler, monkeypatch):
    def plain(trials, sampler, objectives, **_):
        study = optuna.create_study(sampler=sampler, directions=["minimize"] * objectives)
        fields = ("state", "params", "distributions", "values", "constraints")
        study.add_trials(optuna.create_trial(**{name: getattr(t, name) for name in fields}) for t in trials)
        return study

    keys = {"objectives": ["gap", "leakage"], "constraints": constraints_of("leakage<=0.7")}
    history = played(two_bowls, 20)
    history[-2] = replace(history[-2], outcome=None)
    fast = searcher(sampler, **keys).plan(history)
    monkeypatch.setattr(searcher_module, "study_of", plain)
    assert searcher(sampler, **keys).plan(history) == fast


def test_of_a_long_history_the_best_the_running_and_the_latest_are_kept():
    observations = [Observation({"k": i}, (0.5 + i / 1000, 0.5), {"unfit": FEASIBLE}) for i in range(100)]
    observations[1] = Observation({"k": 1}, (0.0, 0.0), {"unfit": USELESS})
    observations[30] = Observation({"k": 30})
    observations[40] = Observation({"k": 40}, (0.9, 0.1), {"unfit": FEASIBLE})
    assert [observation.params["k"] for observation in truncate_history(observations, 8)] == [
        0,
        2,
        3,
        30,
        40,
        97,
        98,
        99,
    ]


def test_tpe_still_learns_from_a_history_longer_than_it_is_shown():
    history = played(two_bowls, SAMPLERS["tpe"].history_size + 60)
    assert fmean(map(bowl, suggestions("tpe", history))) < 0.2


@pytest.mark.parametrize("seed", range(5))
def test_the_surrogate_is_scikit_learns_gaussian_process_and_finds_the_setting_that_matters(seed):
    rng = np.random.default_rng(seed)
    places, asked = rng.random((30, 3)), rng.random((20, 3))
    values = np.sin(4 * places[:, 0]) + rng.normal(0, 0.05, 30)
    surrogate = Surrogate(places, 30, np.zeros(3, bool), rng)
    means, _ = surrogate.predict(values, asked)
    assert np.abs(means - np.sin(4 * asked[:, 0])).mean() < 0.2

    def theirs(weights, noise):
        model = GaussianProcessRegressor(Matern(weights**-0.5, nu=1.5), alpha=noise, optimizer=None)
        return values.mean() + model.fit(places, values - values.mean()).predict(asked)

    assert any(
        np.allclose(theirs(*own), means) for own in zip(surrogate._weights, surrogate._noise, strict=True)
    )

"""The recommended model is the fairest that keeps most of the skill, unless a simpler one is as fair."""

from dataclasses import replace

import numpy as np
import pytest

from fairfront.core.results import Trial
from fairfront_train.scores import Scores
from tests.support.results import synthetic_results

NOISE = np.random.default_rng(0).normal(size=(20, 3, 100))
NETWORK, SIMPLE = {"k": 1, "lambda_mmd": 1}, {"k": 0, "model": "logistic", "reweight": "independence"}


def model(number, accuracy, gap, leakage, params=NETWORK, noise=0.001, **more):
    metrics = {"accuracy": accuracy, "gap": gap, "leakage": leakage}
    draws = {
        name: list(metrics[name] + noise * own) for name, own in zip(metrics, NOISE[number], strict=True)
    }
    scores = Scores("full", metrics | {"balanced_accuracy": accuracy}, draws=draws, **more)
    return Trial(number, "complete", params, "any", dev_scores=scores)


def study(*trials, max_cost=0.1):
    """The commonest class has 76% of the rows."""
    results = synthetic_results(0, state="running")
    return replace(results, trials=list(trials), spec=results.spec | {"max_cost": max_cost})


def recommended(*trials, **keys):
    return study(*trials, **keys).recommended.number


def simple(number, *figures, **keys):
    return replace(model(number, *figures, SIMPLE, **keys), baseline=f"method {number}")


LADDER = [
    model(0, 0.86, 0.2, 0.8),
    model(1, 0.852, 0.1, 0.7),
    model(2, 0.845, 0.05, 0.6),
    model(3, 0.77, 0, 0.5),
]


@pytest.mark.parametrize(("max_cost", "number"), [(0, 0), (0.07, 0), (0.1, 1), (0.2, 2), (1, 3)])
def test_max_cost_is_a_share_of_the_skill_above_the_commonest_class(max_cost, number):
    assert recommended(*LADDER, max_cost=max_cost) == number


@pytest.mark.parametrize(("noise", "number"), [(0.001, 1), (0.02, 0)])
def test_a_difference_within_noise_goes_to_the_more_accurate_model(noise, number):
    assert (
        recommended(model(0, 0.86, 0.05, 0.6, noise=noise), model(1, 0.855, 0.04, 0.59, noise=noise))
        == number
    )


@pytest.mark.parametrize(("noise", "number"), [(0.001, 1), (0.02, 0)])
def test_a_difference_within_noise_goes_to_the_simpler_model(noise, number):
    models = simple(0, 0.855, 0.04, 0.605, noise=noise), model(1, 0.86, 0.045, 0.59, noise=noise)
    assert recommended(*models) == number


@pytest.mark.parametrize(("leakage", "front"), [(0.59, [1, 0]), (0.53, [1])])
def test_a_simple_method_that_only_noise_beats_is_recommended_and_joins_the_front(leakage, front):
    results = study(simple(0, 0.855, 0.05, 0.6, noise=0.02), model(1, 0.86, 0.045, leakage, noise=0.02))
    assert [trial.number for trial in results.front] == front
    assert results.recommended.number == front[-1]


@pytest.mark.parametrize(("lead", "front"), [(0.02, [1, 0]), (0.037, [1])])
def test_unclear_leads_in_every_objective_add_up_against_a_simple_method(lead, front):
    behind = simple(0, 0.86 - lead, 0.05 + lead, 0.6 + lead, noise=0.02)
    results = study(behind, model(1, 0.86, 0.05, 0.6, noise=0.02))
    assert [trial.number for trial in results.front] == front


def test_a_simple_method_that_another_beats_stays_off_the_front():
    plain = replace(simple(0, 0.855, 0.05, 0.6, noise=0.02), params={"k": 0, "model": "logistic"})
    assert [trial.number for trial in study(plain, simple(1, 0.86, 0.045, 0.59, noise=0.02)).front] == [1]


def test_a_beaten_simple_method_still_keeps_a_lucky_network_from_setting_the_bar():
    lucky, fair = model(0, 0.86, 0.2, 0.8, noise=0.02), model(1, 0.845, 0.05, 0.6, noise=0.02)
    assert recommended(lucky, fair) == 0
    assert recommended(lucky, fair, simple(2, 0.84, 0.2, 0.8, noise=0.02)) == 1


@pytest.mark.parametrize("seed", range(20))
def test_the_front_holds_the_recommended_model_and_no_other_that_is_beaten(seed):
    figures = np.random.default_rng(seed).normal([0.85, 0.1, 0.6], 0.01, (12, 3))
    results = study(*((simple if n < 3 else model)(n, *own, noise=0.01) for n, own in enumerate(figures)))
    costs = figures * [-1, 1, 1]
    unbeaten = {number for number, own in enumerate(costs) if not (costs < own).all(1).any()}
    assert {trial.number for trial in results.front} == unbeaten | {results.recommended.number}
    assert results.recommended.number in unbeaten | {0, 1, 2}


def test_a_network_that_is_clearly_less_fair_is_not_saved_by_noisy_figures():
    models = [(0, 0.86, 0.12, 0.63), (1, 0.855, 0.04, 0.6)]
    assert recommended(*(model(*own, noise=0.035) for own in models)) == 1


@pytest.mark.parametrize(("noise", "max_cost", "number"), [(0.02, 0.1, 1), (0.002, 0.1, 0), (0.02, 0, 0)])
def test_a_lucky_network_sets_no_bar_for_a_simple_method_within_its_noise(noise, max_cost, number):
    models = model(0, 0.86, 0.2, 0.8, noise=noise), model(1, 0.845, 0.2, 0.7, SIMPLE, noise)
    assert recommended(*models, max_cost=max_cost) == number


def test_a_gap_below_that_of_shuffled_groups_is_luck():
    models = [(0, 0.86, 0.07, 0.6), (1, 0.855, 0.02, 0.6)]
    assert recommended(*(model(*own) for own in models)) == 1
    assert recommended(*(model(*own, shuffled={"gap": 0.07}) for own in models)) == 0


def test_a_cell_that_is_too_small_to_judge_steers_neither_the_front_nor_the_choice():
    lucky = model(0, 0.86, 0.3, 0.6, judged={"metrics": {"gap": 0.13}, "draws": {"gap": [0.13] * 100}})
    sound = model(1, 0.858, 0.7, 0.6, judged={"metrics": {"gap": 0.05}, "draws": {"gap": [0.05] * 100}})
    assert recommended(lucky, sound) == 1


@pytest.mark.parametrize("seed", range(20))
def test_the_choice_keeps_its_share_of_skill_and_neither_order_nor_useless_models_move_it(seed):
    rng = np.random.default_rng(seed)
    figures = rng.uniform([0.8, 0, 0.5], [0.9, 0.2, 0.9], (12, 3))
    trials = [model(number, *own, noise=0.005) for number, own in enumerate(figures)]
    chosen = recommended(*trials)
    assert figures[chosen, 0] - 0.76 >= 0.9 * (figures[:, 0].max() - 0.76)
    assert recommended(*reversed(trials), model(12, 0.76, 0, 0.5), model(13, 0.6, 0, 0.49)) == chosen


def test_a_study_from_before_max_cost_keeps_the_point_nearest_to_the_ideal():
    assert recommended(*LADDER, max_cost=None) == 2

import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fairfront.spec.space import build_space
from fairfront_spaces.parameters import Choice, Range
from fairfront_spaces.space import preset_names
from fairfront_train.errors import InputError
from fairfront_train.settings import TrainSettings


def random_point(space, rng):
    def choose(_, domain):
        if isinstance(domain, Choice):
            return rng.choice(domain.choices)
        return domain.nearest(rng.uniform(domain.low, domain.high))

    return space.sample(choose)


@pytest.mark.parametrize("preset", preset_names())
def test_every_point_of_a_preset_is_valid_and_has_lambda_diff_only_with_an_ensemble(preset):
    space, rng = build_space(preset), random.Random(0)
    has_difference_loss = preset != "elazar2018"
    for params in (random_point(space, rng) for _ in range(100)):
        assert ("lambda_diff" in params) == (TrainSettings(**params).k > 1 and has_difference_loss)
        assert space.nearest(params) == params


@pytest.mark.parametrize("space", ["core", {"lr": [0.1, 0.2]}])
def test_the_first_trials_are_the_four_baselines(space):
    first = [(name, TrainSettings(**params)) for name, params in build_space(space).initial_trials()[:4]]
    assert [name for name, _ in first] == ["no adversary", "single adversary", "ensemble", "diverse ensemble"]
    assert [(s.k, s.lambda_diff > 0) for _, s in first] == [(0, False), (1, False), (3, False), (3, True)]


def test_a_fixed_value_binds_baselines_and_starts_but_leaves_each_baseline_its_method():
    space = build_space({"extends": "core", "width": 32, "k": 2, "starts": [{"width": 2, "lambda_adv": 99}]})
    initial_trials = [params for _, params in space.initial_trials()]
    assert {params["width"] for params in initial_trials} == {32}
    assert [params["k"] for params in initial_trials] == [0, 1, 3, 3, 2]
    assert initial_trials[-1]["lambda_adv"] == space.parameters["lambda_adv"].domain.high


def test_whole_bounds_give_a_real_range_for_a_real_setting():
    parameters = build_space({"lambda_adv": {"low": 1, "high": 5}, "k": {"low": 1, "high": 5}}).parameters
    assert (parameters["lambda_adv"].domain.integer, parameters["k"].domain.integer) == (False, True)


def test_a_condition_may_come_before_the_setting_it_reads():
    space = build_space(
        {"dropout": {"value": 0.5, "when": "activation == tanh"}, "activation": ["relu", "tanh"]}
    )
    assert space.sample(lambda *_: "tanh") == {"activation": "tanh", "dropout": 0.5}
    assert space.sample(lambda *_: "relu") == {"activation": "relu"}


@settings(derandomize=True, max_examples=100)
@given(st.integers(-50, 50), st.integers(0, 20), st.integers(1, 7), st.floats(-500, 500))
def test_nearest_is_the_closest_value_of_the_grid(low, steps, step, value):
    grid = range(low, low + steps * step + 1, step)
    nearest = Range(low, grid[-1], integer=True, step=step).nearest(value)
    assert nearest in grid
    assert abs(nearest - value) == pytest.approx(min(abs(point - value) for point in grid), abs=1e-6)


@pytest.mark.parametrize(
    ("space", "message"),
    [
        ("defualt", "Did you mean 'default'"),
        ({"extends": "cor"}, "Did you mean 'core'"),
        ({"lamda_adv": 1}, "Did you mean 'lambda_adv'"),
        ({"k": {"low": 1, "hihg": 3}}, "k: .*Did you mean 'high'"),
        ({"k": {"low": 5, "high": 3}}, "above `high`"),
        ({"k": {"low": 1.5, "high": 3}}, "whole number"),
        ({"k": {"low": 1}}, "`low` and `high`"),
        ({"k": {"low": 1, "high": 4, "step": 2}}, "do not arrive"),
        ({"k": []}, "empty"),
        ({"k": [1, "two"]}, "k.*'two'"),
        ({"lambda_adv": {"low": 0, "high": 1, "log": True}}, "above 0"),
        ({"lambda_adv": {"low": -1, "high": 1}}, "lambda_adv must be"),
        ({"lambda_adv": {"low": 0, "high": float("inf")}}, "must be a number"),
        ({"normalization": ["whitten"]}, "whiten"),
        ({"normalization": {"low": 0, "high": 1}}, "normalization"),
        ({"lr": {"value": 0.1, "when": "kk > 1"}}, "Did you mean 'k'"),
        ({"lr": {"value": 0.1, "when": "k is big"}}, "Write it like"),
        ({"lr": {"value": 0.1, "when": "activation == tan"}}, "tanh"),
        ({"k": {"value": 1, "when": "lr > 1"}, "lr": {"value": 1, "when": "k > 1"}}, "depend on each other"),
        ({"baselines": {"mine": {"kk": 1}}}, "Did you mean 'k'"),
        ({"baselines": {"mine": {"k": -1}}}, "k must be"),
        ({"baselines": {"no adversary": {"k": 2}}}, "k: 0"),
        ({"starts": {"k": 1}}, "must be a list"),
    ],
)
def test_a_bad_space_is_refused_with_its_cause(space, message):
    with pytest.raises(InputError, match=message):
        build_space(space)

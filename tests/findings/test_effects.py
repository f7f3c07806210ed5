import random
from dataclasses import replace

import pytest
from scipy.stats import kruskal

from fairfront.core.results import Trial
from fairfront.findings.effects import binned, importances, knob_medians, rank_effect
from fairfront_train.scores import Scores


def trial(leakage, **params):
    return Trial(0, "complete", params, "ensemble", dev_scores=Scores("quick", {"leakage": leakage}))


@pytest.mark.parametrize("seed", range(10))
def test_the_effect_is_kruskal_and_wallis(seed):
    rng = random.Random(seed)
    samples = [[round(rng.gauss(i / 2, 1), 1) for _ in range(rng.randint(1, 15))] for i in range(4)]
    statistic, p_value = kruskal(*samples)
    share = max(0, (statistic - 3) / (sum(map(len, samples)) - 4))
    assert rank_effect(samples) == pytest.approx((share, p_value))


def test_the_setting_that_matters_is_found_though_its_effect_is_a_valley():
    rng = random.Random(0)
    draws = [
        {"idle": rng.random(), "valley": rng.random(), "kind": rng.choice("ab"), "k": 2} for _ in range(80)
    ]
    found = importances([trial((d["valley"] - 0.5) ** 2, **d) for d in draws], ["leakage"])
    assert next(iter(found)) == "valley" and found["valley"]["leakage"].share > 0.6
    assert {name: each["leakage"].clear for name, each in found.items()} == {
        "valley": True,
        "idle": False,
        "kind": False,
    }


def test_noise_is_rarely_called_clear():
    rng = random.Random(1)
    alarms = 0
    for _ in range(100):
        trials = [trial(rng.random(), **{name: rng.random() for name in "abcdefgh"}) for _ in range(24)]
        alarms += any(each["leakage"].clear for each in importances(trials, ["leakage"]).values())
    assert alarms <= 5


def test_a_metric_that_never_varies_has_no_important_setting():
    assert importances([trial(0.5, k=1 + i % 2) for i in range(20)], ["leakage"])["k"]["leakage"].share == 0


def test_a_knob_counts_only_where_it_acts():
    trials = [trial(0.5, k=k, lambda_adv=1.0, lambda_diff=1.0) for k in (0, 1, 2)]
    assert binned(trials, "lambda_adv") == [trials[1:]]
    assert binned(trials, "lambda_diff") == [trials[2:]]
    assert binned([replace(trials[2], params={"k": 2})], "lambda_diff") == []


def test_baselines_say_nothing_of_a_setting():
    assert binned([replace(trial(0.5, k=1), baseline="single adversary")], "k") == []


def test_medians_follow_the_knob():
    trials = [trial(i / 100, capacity=i) for i in reversed(range(15))]
    assert knob_medians(trials, "capacity", ["leakage"]) == [
        {"value": i, "leakage": i / 100} for i in (2, 7, 12)
    ]
    assert knob_medians(trials[:8], "capacity", ["leakage"]) == []

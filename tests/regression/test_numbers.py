"""A regression's metrics, losses and repair, held against scikit-learn and SciPy."""

import json
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats
from sklearn import metrics as outside

import fairfront
from fairfront_train.baselines.repair import quantile_repair
from fairfront_train.datasets.dataset import Schema, Split
from fairfront_train.datasets.response import Response
from fairfront_train.evidence.bootstrap import resampling
from fairfront_train.targets import target_of
from tests.support.attackers import brief_attackers

POWERS = {"squared": 0, "absolute": None, "poisson": 1, "gamma": 2, "tweedie": 1.5}


def deviance(loss, *columns, **weights):
    if loss == "absolute":
        return outside.mean_absolute_error(*columns, **weights)
    return outside.mean_tweedie_deviance(*columns, power=POWERS[loss], **weights)


def errors(rows, loss):
    rows = rows[rows.y.notna()]
    columns, w = (rows.y, rows.p), {"sample_weight": rows.w}
    return {
        "r2": outside.r2_score(*columns, **w),
        "rmse": outside.root_mean_squared_error(*columns, **w),
        "mae": outside.mean_absolute_error(*columns, **w),
        "deviance": deviance(loss, *columns, **w),
        "actual_over_expected": (rows.y @ rows.w) / (rows.p @ rows.w),
    }


@pytest.mark.parametrize("seed", range(15))
def test_every_metric_agrees_with_scikit_learn_and_scipy_on_awkward_tables(seed):
    rng, size, loss = np.random.default_rng(seed), 240, list(POWERS)[seed % 5]
    group, scale = rng.integers(2 + seed % 3, size=size), 10.0 ** rng.integers(-6, 9)
    rate = rng.lognormal(group / 4, 0.5).round(rng.choice([1, 6])) + 0.1
    rows = pd.DataFrame({"g": group, "e": 2.0 ** rng.integers(-1, 2, size) if seed % 2 else 1.0})
    rows = rows.assign(p=rate * rows.e * scale, w=rng.integers(1, 4, size) if seed % 4 else 1)
    rows["y"] = rows.p * rng.gamma(3, 1 / 3, size) * ((rng.random(size) < 0.8) | (loss == "gamma"))
    rows = rows.assign(y=rows.y.mask(rng.random(size) < 0.2), g=rows.g.mask(rng.random(size) < 0.05))
    with brief_attackers():
        found = fairfront.evaluate(
            rows, scores="p", label="y", protected="g", weight="w", exposure="e", loss=loss
        )
    groups = [own for _, own in rows.groupby("g")]
    rates = [np.repeat(own.p / own.e, own.w) for own in groups]
    known = [own[own.y.notna()] for own in groups]
    wanted = errors(rows, loss) | {
        "mean_gap": np.ptp([own.mean() for own in rates]),
        "ks_gap": max(stats.ks_2samp(*pair).statistic for pair in combinations(rates, 2)),
        "wasserstein_gap": max(stats.wasserstein_distance(*pair) for pair in combinations(rates, 2)),
        "residual_gap": np.ptp([np.average(own.p - own.y, weights=own.w) for own in known]),
    }
    assert {name: found.metrics[name] for name in wanted} == pytest.approx(wanted, rel=1e-7)
    assert all(low < found.metrics[n] < high for n in wanted for low, high in [found.intervals[n]])
    for own, figures, rate in zip(groups, found.by_group.values(), rates, strict=True):
        wanted = errors(own, loss) | {"mean": rate.mean()}
        assert {name: figures[name] for name in wanted} == pytest.approx(wanted, rel=1e-7)
        # Where exactly half of the weight lies below a value, it and the next are both medians.
        medians = np.quantile(rate, [0.5 - 1e-6, 0.5 + 1e-6], method="inverted_cdf")
        assert np.isclose(medians, figures["percentile:50"], rtol=1e-6, atol=0).any()
    json.dumps(vars(found), allow_nan=False)


def split_of(values, groups, exposure=None):
    return Split(values[:, None], 0 * groups, groups, groups[:, None], None, groups, None, values, exposure)


def schema_of(response):
    return Schema("y", ["all"], None, {"g": ["a", "b"]}, ["a", "b"], "numbers", response=response)


@pytest.mark.parametrize("shift", [0, 0.3])
def test_intervals_cover_the_truth_even_where_there_is_no_gap(shift):
    rng, schema, covered = np.random.default_rng(0), schema_of(Response()), []
    truth = dict.fromkeys(["mean_gap", "wasserstein_gap"], shift) | {"residual_gap": 0}
    truth |= {"ks_gap": 2 * stats.norm.cdf(shift / 2) - 1, "rmse": 1, "r2": 1 - 1 / (2 + shift**2 / 4)}
    weights = resampling(np.arange(600), rng)[:, :101].copy()
    for _ in range(60):
        groups = rng.integers(2, size=600)
        rates = rng.normal(1e6 + shift * groups)
        found = target_of(schema).evidence(
            schema, split_of(rng.normal(rates), groups), rates[:, None], 0 * groups, weights
        )
        ends = found.estimates()
        covered.append(
            [ends[name].interval[0] <= value <= ends[name].interval[1] for name, value in truth.items()]
        )
    assert np.mean(covered, axis=0).min() >= 0.85
    assert 0.04 < found.shuffled_gaps(np.arange(600), rng)["ks_gap"] < 0.09


@pytest.mark.parametrize("loss", POWERS)
def test_the_training_loss_is_half_the_share_of_the_deviance_that_is_left(loss):
    rng = np.random.default_rng(0)
    exposure, scores = rng.uniform(0.5, 2, 200), rng.normal(0, 0.3, 200)
    values = 500 * rng.gamma(2, exposure) * ((rng.random(200) < 0.7) | (loss == "gamma"))
    response = Response.fit(loss, 1.5, values, exposure)
    target, mean = target_of(schema_of(response)), values.sum() / exposure.sum()
    rates = mean * np.exp(scores) if POWERS[loss] else mean + response.spread * scores
    left, whole = (
        deviance(loss, values / exposure, own, sample_weight=exposure) for own in (rates, 0 * rates + mean)
    )
    targets = torch.tensor(target.targets(split_of(values, np.zeros(200, int), exposure)))
    assert target.loss(
        torch.tensor(scores)[None, None], targets[None], torch.ones(1, 200)
    ).item() == pytest.approx(left / whole / 2, rel=1e-5)


@pytest.mark.parametrize("decimals", [0, 6])
def test_quantile_repair_gives_all_groups_one_distribution_and_keeps_each_ones_order(decimals):
    rng = np.random.default_rng(0)
    groups = rng.integers(-1, 2, 9000)
    rates = rng.normal(2.0 * groups, 1 + groups.clip(0)).round(decimals)
    found = quantile_repair((rates, groups, np.ones(9000)), rates, groups, rng)
    assert stats.ks_2samp(found[groups == 0], found[groups == 1]).statistic < 0.04
    assert np.array_equal(found[groups < 0], rates[groups < 0])
    assert (found[groups >= 0].mean(), found[groups >= 0].std()) == pytest.approx((1, 1.5), abs=0.08)
    assert stats.spearmanr(found[groups == 1], rates[groups == 1]).statistic > 0.97

"""Paired differences, shuffled gaps, and attackers beside adversaries that read the label."""

import json
from dataclasses import asdict, replace

import numpy as np
import pytest
from scipy.stats import norm

from fairfront_train.audit.attack import Guesses
from fairfront_train.audit.leakage import leakage
from fairfront_train.datasets.dataset import UNKNOWN
from fairfront_train.evidence.bootstrap import no_resampling, resampling, stored_draws
from fairfront_train.evidence.shuffling import shuffles
from fairfront_train.metrics import FRACTION, Metric
from fairfront_train.scores import Scores, paired_difference
from fairfront_train.targets.classes.metrics import METRICS
from tests.support.attackers import cheap_attackers
from tests.support.evidence import evidence_of
from tests.support.representations import encoded, planted, score

ROWS = 600


def stored(estimates):
    return Scores(
        "full",
        {name: found.value for name, found in estimates.items()},
        {name: found.interval for name, found in estimates.items()},
        draws={name: stored_draws(found, FRACTION) for name, found in estimates.items()},
    )


def predictions(labels, decisions, groups, weights=None):
    weights = no_resampling(len(labels)) if weights is None else weights
    return evidence_of(labels, np.eye(2)[decisions], groups, 2, weights, positive=1)


def test_paired_intervals_cover_the_truth_and_are_narrower_than_unpaired_ones():
    rng = np.random.default_rng(0)
    weights = resampling(np.arange(ROWS), rng)[:, :101].copy()
    step = norm.cdf(1) - norm.cdf(0.7)
    # The second model has no gap at all, which is where a gap's estimate is most biased.
    truth = {"accuracy": -step / 2, "tpr_gap": step, "leakage": norm.cdf(0.7) - norm.cdf(0.5)}
    covered, widths = [], []
    for _ in range(150):
        (labels, groups), noise = rng.integers(2, size=(2, ROWS)), rng.normal(size=ROWS)
        models = []
        for skill, leak in ((1 - 0.3 * groups, 0.7), (1, 0.5)):
            found = predictions(labels, np.where(noise < skill, labels, 1 - labels), groups, weights)
            guess = Guesses("a", np.eye(2)[np.where(noise < leak, groups, 1 - groups)][None], False, True)
            estimates = found.measure(METRICS[name] for name in ("accuracy", "tpr_gap"))
            models.append(stored(estimates | {"leakage": leakage([guess], groups, weights).estimate()}))
        ends = np.array([paired_difference(*models, name).interval for name in truth])
        covered.append((ends[:, 0] <= list(truth.values())) & (ends[:, 1] >= list(truth.values())))
        unpaired = [np.hypot(*(np.ptp(model.intervals[name]) for model in models)) for name in truth]
        widths.append(np.ptp(ends, axis=1) / unpaired)
    assert np.mean(covered, axis=0).min() >= 0.9
    # Pairing cannot help a gap whose sign is noise.
    accuracy, _, leaked = np.mean(widths, axis=0)
    assert max(accuracy, leaked) < 0.5


def test_draws_of_leakage_carry_the_widening_for_cross_fitting():
    rng = np.random.default_rng(0)
    groups, weights = rng.integers(2, size=ROWS), resampling(np.arange(ROWS), rng)
    scores = np.eye(2)[groups][None] + rng.normal(size=(1, ROWS, 2))
    found = (leakage([Guesses("a", scores, cross, True)], groups, weights) for cross in (False, True))
    plain, widened = (np.std(stored_draws(own.estimate(), FRACTION)) for own in found)
    assert widened / plain == pytest.approx(2**0.5, rel=0.01)


def test_models_share_their_draws_whatever_their_seeds():
    splits = planted(lambda x, groups: x + groups[:, None], (200, 200, 200), width=2)
    with cheap_attackers():
        first, second = (score(*splits, suite="full", seed=seed) for seed in (1, 2))
        quick = score(*splits)["test"]
    test = Scores(**json.loads(json.dumps(asdict(first["test"]))))
    assert test.draws.keys() == test.metrics.keys()
    assert {len(draws) for draws in test.draws.values()} == {100}
    assert len(json.dumps(test.draws)) < 850 * len(test.draws)
    assert paired_difference(test, second["test"], "accuracy").interval == [0, 0]
    assert test.shuffled == second["test"].shuffled
    gaps = {"impact_ratio", *(name for name in METRICS if name.endswith("gap"))}
    assert set(test.shuffled) == set(first["dev"].shuffled) == gaps
    assert first["dev"].draws.keys() == first["dev"].metrics.keys() and quick.draws == quick.shuffled == {}
    assert paired_difference(test, Scores("full", test.metrics), "accuracy") is None


@pytest.mark.parametrize("copies", [1, 4])
def test_a_shuffled_gap_is_what_noise_gives_in_cells_of_these_sizes(copies, monkeypatch):
    added = Metric("added", "added", "minimize", FRACTION, lambda e: e.recall_gap(label=1))
    monkeypatch.setitem(METRICS, "added", added)
    rng = np.random.default_rng(0)
    labels, groups = np.divmod(np.repeat(np.arange(4), [100, 400, 400, 40]), 2)
    decisions = np.where(groups == 1, rng.random(940) < 0.3, rng.random(940) < 0.6).astype(int)
    persons = np.repeat(np.arange(940), copies)
    found = predictions(labels[persons], decisions[persons], groups[persons]).shuffled_gaps(persons, rng)

    def noise(hits, first, second):
        return pytest.approx(hits.std() * np.sqrt((1 / first + 1 / second) * 2 / np.pi), rel=0.15)

    assert found["added"] == found["tpr_gap"] == noise(decisions[labels == 1], 400, 40)
    assert found["dp_gap"] == noise(decisions, 500, 440)


def test_shuffles_keep_cell_sizes_and_leave_unknown_groups_alone():
    rng = np.random.default_rng(0)
    groups, labels = rng.integers(UNKNOWN, 3, 200), rng.integers(3, size=200)
    [dealt] = shuffles(groups, labels, np.arange(200), 1, seed=0)
    assert sorted(zip(labels, dealt, strict=True)) == sorted(zip(labels, groups, strict=True))
    assert np.array_equal(dealt == UNKNOWN, groups == UNKNOWN)
    assert np.mean(dealt == groups) < 0.7


@pytest.mark.parametrize("count", [2, 128, 129, 300])
def test_shuffles_are_of_the_rows_at_hand_however_many_groups_they_have(count):
    rng, labels = np.random.default_rng(count), np.zeros(2 * count, np.int64)
    for groups in (np.arange(2 * count) // 2, rng.integers(count, size=2 * count)):
        first, second = shuffles(groups, labels, np.arange(2 * count), 2, seed=0)
        assert sorted(first) == sorted(second) == sorted(groups)


def test_adversaries_that_read_the_label_meet_attackers_that_do():
    rng, parts = np.random.default_rng(0), []
    for _ in range(2):
        # The label tells the group 4 times in 5. Where h is 1 it tells the opposite, so h alone is useless.
        groups, flipped = rng.integers(2, size=3000), rng.random(3000) < 0.25
        labels = groups ^ flipped ^ (rng.random(3000) < 0.2)
        part = encoded(rng, flipped[:, None] * 1.0, groups, labels)
        parts.append(replace(part, logits=part.logits * 0, adversary_predictions=labels[None]))
    with cheap_attackers():
        blind = score(*parts)["dev"].metrics
        reading = score(*(replace(part, adversaries_see_label=True) for part in parts))["dev"].metrics
    assert blind["leakage_hidden"] == 0
    assert reading["leakage_hidden"] + reading["adversary_accuracy"] == pytest.approx(0.8, abs=0.02)
    assert reading["leakage"] == blind["leakage"] < 0.6

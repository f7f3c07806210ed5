"""The papers' schedules, attempts and baselines, each by what it should do."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from fairlearn.metrics import MetricFrame
from scipy.linalg import null_space
from sklearn.metrics import balanced_accuracy_score, recall_score
from sklearn.svm import LinearSVC
from sklearn.utils.class_weight import compute_sample_weight
from torch.testing import assert_close

from fairfront.core.methods import method_name
from fairfront.spec.space import build_space
from fairfront_train.methods.inlp import Inlp
from fairfront_train.models.storage import load_network, network_bytes
from fairfront_train.training import nested
from fairfront_train.training.probe import fit_probe
from tests.support.datasets import SMALL, finish, fit_eraser, make_dataset, start

DATA = make_dataset(1000, unknown=0.1, dev_rows=2000)
QUICK = SMALL | {"lr": 0.02, "lr_decay": "none", "keep": "last", "dropout": 0.0}


def test_a_delayed_gradient_leaves_the_encoder_alone_until_it_ends():
    trainers = [start(DATA, QUICK | more) for more in ({"lambda_adv": 0.0}, {"lambda_adv": 5.0, "delay": 2})]
    for epoch in range(3):
        free, delayed = (trainer.run_epoch() for trainer in trainers)
        assert (free == delayed) == (epoch < 2)
    assert trainers[1].curves["dev_adversary_accuracy"][1] > 0.6


@pytest.mark.parametrize("schedule", ["alternating", "joint", "nested"])
def test_adversaries_start_afresh_at_every_second_epoch(schedule):
    still = {"adversary_lr_ratio": 1e-4, "lr": 1e-6, "adversary_epochs": 1, "epochs": 5}
    trainer, weights = start(DATA, SMALL | still | {"schedule": schedule, "reinitialize_every": 2}), []
    for _ in range(5):
        trainer.run_epoch()
        weights.append(trainer.state_dict()["network"]["adversaries.layers.0.weight"].clone())
    changed = [not torch.allclose(weights[i], weights[i + 1], atol=1e-3) for i in range(4)]
    # Nested adversaries learn after the epoch, so they are renewed before the encoder next meets them.
    assert changed == ([True, False, True, False] if schedule == "nested" else [False, True, False, True])


def test_nested_adversaries_stop_on_dev_and_keep_their_best_epoch(monkeypatch):
    seen, losses = [], nested._summed_losses
    monkeypatch.setattr(nested, "_summed_losses", lambda *given: seen.append(losses(*given)) or seen[-1])
    settings = QUICK | {"schedule": "nested", "adversary_patience": 3, "epochs": 1, "capacity": 64}
    network = finish(start(DATA, settings)).network()
    assert np.argmin(seen) + 4 == len(seen) < 100
    known = DATA.dev.groups >= 0
    logits, _ = network.adversaries(torch.from_numpy(network.infer(DATA.dev.features)[0]).T[None], None)
    errors = -logits[0].log_softmax(0).detach().numpy()[DATA.dev.groups[known], np.flatnonzero(known)]
    by_group = [errors[DATA.dev.groups[known] == group].mean() for group in (0, 1)]
    assert np.mean(by_group) == pytest.approx(min(seen).item() / len(DATA.dev), rel=1e-4)


@pytest.mark.parametrize("schedule", ["alternating", "joint", "nested"])
def test_every_schedule_narrows_the_gap_of_a_skewed_sample(schedule):
    data = replace(make_dataset(2000, skew=0.8), dev=make_dataset(skew=0.0, dev_rows=3000).dev)
    settings = QUICK | {"schedule": schedule, "epochs": 15, "lr": 0.003, "lr_decay": "linear"}
    free, opposed = (
        finish(start(data, settings | {"lambda_adv": strength, "adversary_epochs": 2})).curves
        for strength in (0.0, 1.0)
    )
    assert opposed["dev_gap"][-1] < 0.7 * free["dev_gap"][-1]
    assert opposed["dev_accuracy"][-1] > free["dev_accuracy"][-1] - 0.02


@pytest.mark.parametrize("dropout", ["adversary_dropout", "representation_dropout"])
def test_dropout_acts_in_training_alone(dropout):
    plain, dropped = (finish(start(DATA, QUICK | {dropout: share})) for share in (0.0, 0.5))
    assert dropped.curves["adversary_loss"] != plain.curves["adversary_loss"]
    network = dropped.network()
    h = network.infer(DATA.dev.features)[0]
    first, second = (network.adversary_predictions(h, DATA.dev.labels) for _ in range(2))
    assert np.array_equal(first, second)


def test_the_curves_gap_and_balanced_accuracy_equal_fairlearn():
    data = make_dataset(classes=3, groups=3, unknown=0.2)
    trainer, dev = finish(start(data, QUICK)), data.dev
    predicted, known = trainer.network().infer(dev.features)[1].argmax(1), dev.groups >= 0
    gaps = [
        MetricFrame(
            metrics=recall_score,
            y_true=dev.labels[known] == label,
            y_pred=predicted[known] == label,
            sensitive_features=dev.groups[known],
        ).difference()
        for label in range(3)
    ]
    assert trainer.curves["dev_gap"][-1] == pytest.approx(np.sqrt(np.mean(np.square(gaps))), abs=1e-6)
    assert trainer.curves["dev_balanced_accuracy"][-1] == pytest.approx(
        balanced_accuracy_score(dev.labels, predicted)
    )


def test_the_fixed_encoder_gives_its_inputs_and_learns_the_head():
    network = finish(start(DATA, QUICK | {"layers": 0, "k": 0, "epochs": 5})).network()
    h, logits = load_network(network_bytes(network)).infer(DATA.dev.features)
    assert np.array_equal(h, DATA.dev.features)
    assert (logits.argmax(1) == DATA.dev.labels).mean() > 0.85


def test_the_random_baseline_draws_each_class_equally_and_knows_nothing():
    data = make_dataset(classes=3, dev_rows=9000)
    trainers = [finish(start(data, {"model": "random"}, seed=seed)) for seed in (0, 1)]
    stored, other = (load_network(network_bytes(trainer.network())) for trainer in trainers)
    drawn = stored.infer(data.dev.features)[1].argmax(1)
    for known in (data.dev.labels, data.dev.groups, other.infer(data.dev.features)[1].argmax(1)):
        for value in np.unique(known):
            assert np.bincount(drawn[known == value]) / (known == value).sum() == pytest.approx(
                1 / 3, abs=0.03
            )
    assert np.array_equal(stored.infer(data.dev.features[5:9])[1].argmax(1), drawn[5:9])
    assert trainers[0].curves["dev_accuracy"] == [pytest.approx((drawn == data.dev.labels).mean())]


@pytest.mark.parametrize("group_count", [2, 3])
def test_inlp_equals_the_product_of_null_space_projections(group_count):
    train = make_dataset(600, groups=group_count).train
    h, expected = train.features.astype(np.float64), np.eye(train.features.shape[1])
    for _ in range(2):
        basis = null_space(
            LinearSVC(dual=False)
            .fit(h @ expected, train.groups, compute_sample_weight("balanced", train.groups))
            .coef_,
            rcond=1e-6,
        )
        expected = expected @ basis @ basis.T
    rows = torch.tensor(train.features), torch.tensor(train.groups), torch.ones(600)
    found = fit_eraser(Inlp(inlp_iterations=2), *rows).matrix
    assert_close(found.numpy(), expected, atol=1e-3, rtol=0)
    assert_close(found @ found, found)


def test_inlp_leaves_a_linear_attacker_at_chance_and_keeps_the_task():
    data, scores = make_dataset(3000, skew=0.0, unknown=0.1, dev_rows=3000), {}
    for eraser in ("none", "inlp"):
        network = finish(start(data, QUICK | {"k": 0, "layers": 0, "eraser": eraser})).network()
        (h, _), (dev_h, logits) = (network.infer(split.features) for split in (data.train, data.dev))
        fitted, scored = data.train.groups >= 0, data.dev.groups >= 0
        attacker = LinearSVC().fit(h[fitted], data.train.groups[fitted])
        scores[eraser] = attacker.score(dev_h[scored], data.dev.groups[scored])
        assert (logits.argmax(1) == data.dev.labels).mean() > 0.85
    assert scores["inlp"] < 0.55 < 0.85 < scores["none"]


@pytest.mark.parametrize(("within_label", "low", "high"), [(False, 0.0, 0.65), (True, 0.85, 1.0)])
def test_on_a_skewed_sample_inlp_keeps_the_task_only_within_labels(within_label, low, high):
    data = replace(make_dataset(8000, skew=0.6), dev=make_dataset(skew=0.0, dev_rows=2000).dev)
    inlp = {"k": 0, "layers": 0, "epochs": 1, "eraser": "inlp", "inlp_iterations": 2}
    network = finish(start(data, QUICK | inlp | {"adversary_sees_label": within_label})).network()
    assert low < (network.infer(data.dev.features)[1].argmax(1) == data.dev.labels).mean() < high


@pytest.mark.parametrize(("signal", "low", "high"), [(True, 0.9, 1.0), (False, 0.46, 0.54)])
def test_the_probe_finds_what_no_line_can_and_nothing_in_noise(signal, low, high):
    rng = np.random.default_rng(0)
    h = rng.normal(size=(4000, 4)).astype(np.float32)
    groups = (h[:, 0] * h[:, 1] > 0).astype(np.int64) if signal else (rng.random(4000) < 0.2).astype(np.int64)
    stated = np.where(rng.random(4000) < 0.1, -1, groups)
    parts = h[:1000], stated[:1000], h[1000:2000], stated[1000:2000]
    probe = fit_probe(*parts, group_count=2, seed=0, device="cpu", hidden=32, epochs=40)
    assert low < balanced_accuracy_score(groups[2000:], probe.predict(h[2000:])) < high


def test_tracking_the_attacker_adds_a_curve_and_changes_no_other():
    plain, tracked = (
        finish(start(DATA, QUICK | {"epochs": 2, "k": 0, "track_attacker": on})).curves
        for on in (False, True)
    )
    assert min(tracked.pop("dev_attacker_accuracy")) > 0.7
    assert tracked == plain


@pytest.mark.parametrize("preset", ["han2021", "elazar2018"])
def test_each_baseline_of_a_paper_trains_and_is_named_for_its_method(preset):
    space = build_space(preset)
    for name, params in space.initial_trials():
        settings = space.defaults | params
        assert method_name(settings, {"text": "tweet"} if preset == "elazar2018" else {}) == name
        smaller = {"epochs": 1, "hidden": 8, "width": 8, "capacity": 8, "adversary_epochs": 2}
        network = finish(start(DATA, settings | smaller)).network()
        assert np.isfinite(load_network(network_bytes(network)).infer(DATA.dev.features)[1]).all()

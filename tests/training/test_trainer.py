import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import balanced_accuracy_score, brier_score_loss

from fairfront_train.errors import Diverged, InputError
from fairfront_train.models.storage import network_bytes
from fairfront_train.settings import TrainSettings, all_settings
from fairfront_train.training.batches import BatchSampler, load_rows, supervision_of
from tests.support.datasets import ELAZAR, EVERYTHING, SMALL, finish, make_dataset, reloaded, start

DATA = make_dataset(unknown=0.1)
OVERFITS = SMALL | {"k": 0, "hidden": 64, "lr": 0.1, "epochs": 30, "patience": 2, "dropout": 0.0}
CPU = torch.device("cpu")


@pytest.mark.parametrize(
    "settings",
    [
        EVERYTHING,
        OVERFITS,
        EVERYTHING | {"precision": "bf16"},
        EVERYTHING | {"schedule": "nested", "adversary_epochs": 3, "reinitialize_every": 2, "eraser": "inlp"},
        SMALL | ELAZAR | {"reinitialize_every": 1, "delay": 1, "representation_dropout": 0.2},
    ],
)
def test_a_run_interrupted_at_every_epoch_ends_bit_for_bit_the_same(settings):
    whole = finish(start(DATA, settings))
    resumed = start(DATA, settings)
    while not resumed.finished:
        resumed.run_epoch()
        torch.manual_seed(resumed.epoch)
        state, resumed = reloaded(resumed.state_dict()), start(DATA, settings)
        resumed.load_state_dict(state)
    assert resumed.curves == whole.curves
    assert network_bytes(resumed.network()) == network_bytes(whole.network())


def test_the_seed_decides_and_the_global_generator_is_left_alone():
    before = torch.get_rng_state()
    first, second = (finish(start(DATA, EVERYTHING, seed=seed)).curves for seed in (1, 2))
    assert first != second
    assert torch.equal(torch.get_rng_state(), before)


def test_a_snapshot_and_a_network_taken_midway_disturb_nothing():
    trainer = start(DATA, EVERYTHING)
    trainer.run_epoch()
    state, network = reloaded(trainer.state_dict()), trainer.network()
    stored = network_bytes(network)
    assert finish(trainer).curves == finish(start(DATA, EVERYTHING)).curves
    trainer.load_state_dict(state)
    assert network_bytes(trainer.network()) == network_bytes(network) == stored


def test_the_standard_model_stops_early_and_keeps_its_best_epoch():
    trainer = finish(start(DATA, OVERFITS))
    losses = trainer.curves["dev_brier"]
    assert np.argmin(losses) + 3 == len(losses) < 30
    assert dev_brier(trainer) == pytest.approx(min(losses), rel=1e-4)


@pytest.mark.parametrize("removal", [{"k": 1, "lambda_adv": 0.01}, {"lambda_mmd": 0.1}])
def test_a_model_that_opposes_the_attribute_keeps_its_last_epoch(removal):
    trainer = finish(start(DATA, OVERFITS | removal | {"epochs": 15}))
    losses = trainer.curves["dev_brier"]
    assert len(losses) == 15 and min(losses) < losses[-1]
    assert dev_brier(trainer) == pytest.approx(losses[-1], rel=1e-4)


def dev_brier(trainer):
    logits = trainer.network().infer(DATA.dev.features)[1]
    return 2 * brier_score_loss(DATA.dev.labels, torch.from_numpy(logits).softmax(1)[:, 1])


def test_the_adversaries_curve_is_their_mean_balanced_accuracy():
    data = make_dataset(groups=3, unknown=0.2)
    trainer = finish(start(data, SMALL | {"k": 2, "lr": 0.03, "lambda_adv": 0.0, "keep": "last"}))
    network, known = trainer.network(), data.dev.groups >= 0
    guesses = network.adversary_predictions(network.infer(data.dev.features)[0], data.dev.labels)
    expected = np.mean([balanced_accuracy_score(data.dev.groups[known], own[known]) for own in guesses])
    assert trainer.curves["dev_adversary_accuracy"][-1] == pytest.approx(expected)
    assert expected > 0.4


@pytest.mark.parametrize(
    ("changes", "hidden"),
    [
        ({"k": 0, "width": 8, "normalization": "none"}, False),
        ({"k": 2, "lambda_adv": 4.0, "adversary_steps": 4}, True),
        ({"k": 0, "lambda_mmd": 20.0}, True),
        ({"k": 0, "lambda_mmd": 100.0, "width": 8, "rounding": 1.0, "epochs": 25}, True),
        ({"k": 1, "lambda_mmd": 10.0, "precision": "bf16"}, True),
    ],
    ids=str,
)
def test_removal_defeats_an_outside_attacker_and_keeps_the_task(changes, hidden):
    data = make_dataset(2000, dev_rows=2000)
    narrow = {"width": 1, "normalization": "batch", "lr": 0.01, "batch_size": 250, "epochs": 15, "dropout": 0}
    network = finish(start(data, SMALL | narrow | changes)).network()
    h, logits = network.infer(data.dev.features)
    attacker = HistGradientBoostingClassifier(max_iter=15, max_depth=3)
    attacker.fit(network.infer(data.train.features)[0], data.train.groups)
    assert (logits.argmax(1) == data.dev.labels).mean() > 0.8
    score = attacker.score(h, data.dev.groups)
    assert score < 0.57 if hidden else score > 0.7


def test_the_eraser_equalises_the_groups_means_and_the_head_is_fitted_again():
    network = finish(start(DATA, SMALL | {"k": 0, "eraser": "leace", "lr": 0.02})).network()
    h, logits = network.infer(DATA.train.features)
    assert h[DATA.train.groups == 0].mean(0) == pytest.approx(h[DATA.train.groups == 1].mean(0), abs=1e-5)
    # At the head's optimum the mean predicted probability is the base rate.
    assert torch.from_numpy(logits).softmax(1)[:, 1].mean() == pytest.approx(
        DATA.train.labels.mean(), abs=2e-3
    )


def test_the_defaults_learn_from_a_few_hundred_rows():
    data = make_dataset(350, classes=3, groups=3)
    logits = finish(start(data, {"k": 0})).network().infer(data.dev.features)[1]
    assert (logits.argmax(1) == data.dev.labels).mean() > 0.8


def test_test_rows_are_never_read():
    assert finish(start(replace(DATA, test=object()), SMALL)).curves == finish(start(DATA, SMALL)).curves


@pytest.mark.filterwarnings("error")
def test_read_only_features_are_used_where_they_lie():
    assert not DATA.train.features.flags.writeable
    assert load_rows(DATA.train, "none", CPU).features.data_ptr() == DATA.train.features.ctypes.data


@pytest.mark.parametrize("normalization", ["none", "batch", "whiten"])
def test_values_that_overflow_raise_diverged(normalization):
    huge = replace(DATA, train=replace(DATA.train, features=np.sign(DATA.train.features) * np.float32(3e38)))
    with pytest.raises(Diverged, match="not finite in epoch 1"):
        finish(start(huge, SMALL | {"normalization": normalization, "lr": 100.0}))


@pytest.mark.parametrize(("rows", "size", "least"), [(101, 100, 1), (400, 64, 20), (5, 2, 1), (30, 512, 7)])
@pytest.mark.parametrize("aligned", [False, True])
def test_an_epoch_sees_every_row_equally_often_in_even_batches(rows, size, least, aligned):
    sampler = BatchSampler(rows, TrainSettings(batch_size=size, min_epoch_steps=least), aligned=aligned)
    found = list(
        sampler.batches([torch.Generator()], [supervision_of(make_dataset(rows).train, "none")], CPU)
    )
    batches = [batch.features[batch.task_weights > 0] for batch in found]
    sizes = [len(batch) for batch in batches]
    assert len(batches) == sampler.steps >= least
    assert 2 <= min(sizes) >= max(sizes) - 1
    assert torch.cat(batches).bincount().tolist() == [sum(sizes) // rows] * rows
    assert [batch.task_weights.mean() for batch in found] == pytest.approx([1] * len(found))


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        ({"k": -1}, "k must be a whole number from 0 to 64, not -1"),
        ({"width": 2.5}, "whole number"),
        ({"lambda_mdd": 1.0}, "Did you mean 'lambda_mmd'"),
        ({"eraser": "lease"}, "Did you mean 'leace'"),
        ({"epochs": True}, "whole number"),
        ({"lr": float("nan")}, "lr must be a number"),
        ({"normalization": "whitened"}, "Did you mean 'whiten'"),
    ],
)
def test_a_wrong_setting_is_named(wrong, message):
    with pytest.raises(InputError, match=message):
        TrainSettings(**wrong)


@pytest.mark.parametrize("name", all_settings())
def test_every_setting_is_checked(name):
    for value in ("1", None, [1], float("inf")):
        with pytest.raises(InputError, match=name):
            TrainSettings(**{name: value})


def test_a_changed_copy_keeps_the_methods_own_settings():
    settings = TrainSettings(lambda_mmd=2.0, eraser="inlp", inlp_iterations=3)
    changed = replace(settings, k=5, inlp_iterations=4)
    assert changed == TrainSettings(k=5, lambda_mmd=2.0, eraser="inlp", inlp_iterations=4) != settings


def test_the_manual_lists_every_setting():
    manual = (Path(__file__).parents[2] / "docs" / "training.md").read_text(encoding="utf-8")
    assert [name for name in all_settings() if f"| `{name}` | `" not in manual] == []


def test_settings_import_without_torch():
    check = "import sys, fairfront_train.settings; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0

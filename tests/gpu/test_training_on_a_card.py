"""A card against CPU. These need only fairfront_train, torch and numpy."""

from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pytest
import torch

from fairfront_train import trial
from fairfront_train.models.storage import load_network, network_bytes
from fairfront_train.nn.modes import training
from fairfront_train.training import step
from fairfront_train.training.pack import Pack
from tests.gpu.card import CARD, IS_REAL, counted, needs_counts, without_the_host
from tests.support.attackers import brief_attackers
from tests.support.datasets import (
    ELAZAR,
    EVERYTHING,
    SMALL,
    finish,
    first_step,
    make_dataset,
    reloaded,
    start,
)

DATA = make_dataset(unknown=0.1)
# The devices draw different random numbers, and rounding magnifies their small differences.
REPEATABLE = EVERYTHING | {"dropout": 0.0, "input_dropout": 0.0, "lambda_mmd": 0.0, "rounding": 0.0}


def assert_same_curves(found, expected):
    assert found.keys() == expected.keys()
    for name, curve in expected.items():
        assert found[name] == pytest.approx(curve, rel=0.01, abs=0.01), name


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"k": 0, "normalization": "none"},
        {"normalization": "batch", "difference_form": "printed"},
        {"schedule": "nested", "adversary_epochs": 2, "eraser": "inlp", "reinitialize_every": 2},
        ELAZAR | {"delay": 1, "lr": 0.001},
        {"model": "random"},
    ],
)
def test_training_follows_the_cpu(changes):
    cpu, card = (finish(start(DATA, REPEATABLE | changes, device=device)) for device in ("cpu", CARD))
    assert card.network().device.type == CARD
    assert_same_curves(card.curves, cpu.curves)


def test_the_seed_decides_dropout_and_the_global_generator_is_left_alone():
    state = torch.cuda.get_rng_state if IS_REAL else torch.get_rng_state
    before, first = state(), finish(start(DATA, SMALL, device=CARD)).curves["task_loss"]
    assert torch.equal(state(), before)
    torch.manual_seed(1)
    assert finish(start(DATA, SMALL, device=CARD)).curves["task_loss"] == pytest.approx(first, rel=1e-5)


def test_the_attacker_is_tracked_on_the_card():
    curves = finish(
        start(DATA, SMALL | {"k": 0, "epochs": 1, "layers": 0, "track_attacker": True}, device=CARD)
    ).curves
    assert curves["dev_attacker_accuracy"][0] > 0.8


@pytest.mark.parametrize(("first", "second"), [(CARD, "cpu"), ("cpu", CARD)])
def test_a_checkpoint_resumes_on_the_other_device(first, second):
    settings = REPEATABLE | {"keep": "best"}
    begun, resumed = start(DATA, settings, device=first), start(DATA, settings, device=second)
    begun.run_epoch()
    resumed.load_state_dict(reloaded(begun.state_dict()))
    assert_same_curves(finish(resumed).curves, finish(begun).curves)
    assert resumed.network().device.type == second


def test_a_stored_network_gives_the_same_results_on_both_devices():
    stored = network_bytes(finish(start(DATA, EVERYTHING, device=CARD)).network())
    cpu, card = (load_network(stored, device).infer(DATA.dev.features) for device in ("cpu", CARD))
    for expected, found in zip(cpu, card, strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-4)


def test_bf16_learns_as_well_as_float32():
    settings = SMALL | {"k": 3, "lambda_diff": 0.1, "lambda_adv": 0.3, "lr": 0.01, "epochs": 15}
    full, half = (
        finish(start(DATA, settings | {"precision": precision}, device=CARD)).curves["dev_accuracy"][-1]
        for precision in ("float32", "bf16")
    )
    assert half > max(0.8, full - 0.04)


@pytest.mark.parametrize(
    "changes",
    [
        *({"normalization": name} for name in ("none", "batch", "whiten")),
        {"lambda_hsic": 1.0},
        {"lambda_contrastive": 1.0},
        {"schedule": "joint", "width": 1},
    ],
    ids=str,
)
def test_a_step_neither_waits_nor_uploads(changes):
    members = [start(DATA, EVERYTHING | changes, seed=seed, device=CARD) for seed in range(3)]
    stepper, batch, rates = first_step(members[: 3 if members[0].packs else 1])
    with training(stepper.network, range(len(batch.labels))), without_the_host():
        losses = stepper.step(batch, rates)
    assert all(loss.isfinite().all() for loss in losses.values())


@needs_counts
def test_the_data_goes_up_once_for_all_trials_and_audits():
    rng, data = np.random.default_rng(0), make_dataset(600)
    wide = {
        name: replace(own, features=rng.random((len(own), 8000), np.float32))
        for name, own in (("train", data.train), ("dev", data.dev))
    }
    data, uploaded = replace(data, **wide), []
    for seed in range(2):
        with counted() as counts, brief_attackers():
            network = finish(
                start(data, SMALL | {"hidden": 2, "epochs": 1}, seed=seed, device=CARD)
            ).network()
            trial.score(network, data, "quick", seed=seed, device=CARD)
        uploaded.append(counts["uploaded bytes"])
    assert (
        uploaded[0]
        > data.train.features.nbytes + data.dev.features.nbytes
        > 2 * data.dev.features.nbytes
        > 2 * uploaded[1]
    )


@pytest.fixture
def float32(monkeypatch):
    """TF32 rounds to three digits, and would hide a small mistake."""
    monkeypatch.setattr("fairfront_train.training.pack.tf32", nullcontext)


# The members stop at different epochs. Ten times this rate would magnify a rounding error to 0.1.
NESTED = {"schedule": "nested", "adversary_epochs": 6, "adversary_patience": 1, "adversary_lr_ratio": 3.0}


@pytest.mark.parametrize("shared", [{}, NESTED], ids=["alternating", "nested"])
def test_a_trial_does_not_depend_on_its_companions_with_dropout_on(shared, float32):
    noisy = EVERYTHING | {"rounding": 0.0, "adversary_dropout": 0.2, "eraser": "none"} | shared
    own = [{}, {"k": 1, "capacity": 40, "hidden": 50, "adversary_epochs": 2}, {"width": 3, "dropout": 0.5}]
    members = [start(DATA, noisy | changes, seed=seed, device=CARD) for seed, changes in enumerate(own)]
    pack = Pack(members)
    while not members[0].finished:
        assert not pack.run_epoch()
    for seed, (member, changes) in enumerate(zip(members, own, strict=True)):
        alone = finish(start(DATA, noisy | changes, seed=seed, device=CARD))
        for name, curve in alone.curves.items():
            assert member.curves[name] == pytest.approx(curve, abs=1e-4), name
        assert (
            member.optimizers["adversaries"].state_dict()[-1]
            == alone.optimizers["adversaries"].state_dict()[-1]
        )


@pytest.mark.parametrize(
    "shared",
    [
        {},
        NESTED,
        {"schedule": "joint", "normalization": "batch", "reinitialize_every": 1},
        {"normalization": "none", "table_encoder": "bins", "precision": "bf16", "delay": 1},
    ],
    ids=str,
)
def test_replayed_steps_give_what_launched_ones_do(shared, monkeypatch):
    noisy = EVERYTHING | {"adversary_dropout": 0.2, "batch_size": 32, "epochs": 2, "eraser": "none"} | shared
    own = [{}, {"k": 1, "capacity": 40, "adversary_epochs": 2}, {"width": 3, "dropout": 0.5, "lr": 0.01}]
    replays, replay = [], torch.cuda.CUDAGraph.replay
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda graph: replays.append(replay(graph)))

    def curves():
        pack = Pack([start(DATA, noisy | each, seed=seed, device=CARD) for seed, each in enumerate(own)])
        while not pack.members[0].finished:
            assert not pack.run_epoch()
        return [member.curves for member in pack.members]

    replayed, count = curves(), len(replays)
    monkeypatch.setattr(step, "FEWEST_STEPS", 10**9)
    for found, expected in zip(replayed, curves(), strict=True):
        assert found == {name: pytest.approx(curve, abs=1e-5) for name, curve in expected.items()}
    assert len(replays) == count >= 20


@pytest.mark.skipif(torch.__version__ < (2, 13), reason="an older torch sends no product to Triton")
def test_an_h_of_width_1_needs_no_compiler():
    finish(start(DATA, SMALL | {"width": 1, "lambda_mmd": 1.0}, device=CARD))
    assert not torch.backends.python_native.triton.enabled


def test_members_of_unlike_sizes_train_on_a_card_as_each_does_alone_on_the_cpu(float32):
    own = [{}, {"k": 1, "capacity": 40, "width": 3}, {"width": 1, "normalization": "batch", "lr": 0.01}]
    members = [start(DATA, REPEATABLE | changes, device=CARD) for changes in own]
    pack = Pack(members)
    while not members[0].finished:
        assert not pack.run_epoch()
    for member, changes in zip(members, own, strict=True):
        assert_same_curves(member.curves, finish(start(DATA, REPEATABLE | changes)).curves)

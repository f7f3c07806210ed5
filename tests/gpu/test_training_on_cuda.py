"""CUDA against CPU. These need only fairfront_train, torch and numpy."""

import numpy as np
import pytest
import torch

from fairfront_train.models.storage import load_network, network_bytes
from fairfront_train.training.pack import Pack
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

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")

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
    cpu, cuda = (finish(start(DATA, REPEATABLE | changes, device=device)) for device in ("cpu", "cuda"))
    assert cuda.network().device.type == "cuda"
    assert_same_curves(cuda.curves, cpu.curves)


def test_the_seed_decides_dropout_and_the_cards_generator_is_left_alone():
    before = torch.cuda.get_rng_state()
    first = finish(start(DATA, SMALL, device="cuda")).curves["task_loss"]
    assert torch.equal(torch.cuda.get_rng_state(), before)
    torch.cuda.manual_seed(1)
    assert finish(start(DATA, SMALL, device="cuda")).curves["task_loss"] == pytest.approx(first, rel=1e-5)


def test_the_attacker_is_tracked_on_the_card():
    curves = finish(
        start(DATA, SMALL | {"k": 0, "epochs": 1, "layers": 0, "track_attacker": True}, device="cuda")
    ).curves
    assert curves["dev_attacker_accuracy"][0] > 0.8


@pytest.mark.parametrize(("first", "second"), [("cuda", "cpu"), ("cpu", "cuda")])
def test_a_checkpoint_resumes_on_the_other_device(first, second):
    settings = REPEATABLE | {"keep": "best"}
    begun, resumed = start(DATA, settings, device=first), start(DATA, settings, device=second)
    begun.run_epoch()
    resumed.load_state_dict(reloaded(begun.state_dict()))
    assert_same_curves(finish(resumed).curves, finish(begun).curves)
    assert resumed.network().device.type == second


def test_a_stored_network_gives_the_same_results_on_both_devices():
    stored = network_bytes(finish(start(DATA, EVERYTHING, device="cuda")).network())
    cpu, cuda = (load_network(stored, device).infer(DATA.dev.features) for device in ("cpu", "cuda"))
    for expected, found in zip(cpu, cuda, strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-4)


def test_bf16_learns_as_well_as_float32():
    settings = SMALL | {"k": 3, "lambda_diff": 0.1, "lambda_adv": 0.3, "lr": 0.01, "epochs": 15}
    full, half = (
        finish(start(DATA, settings | {"precision": precision}, device="cuda")).curves["dev_accuracy"][-1]
        for precision in ("float32", "bf16")
    )
    assert half > max(0.8, full - 0.04)


@pytest.mark.parametrize("normalization", ["none", "batch", "whiten"])
def test_no_step_waits_for_the_host(normalization):
    settings = EVERYTHING | {"normalization": normalization}
    stepper, batch, rates = first_step([start(DATA, settings, seed=seed, device="cuda") for seed in range(3)])
    torch.cuda.set_sync_debug_mode("error")
    try:
        losses = stepper.step(batch, rates)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert all(loss.isfinite().all() for loss in losses.values())


def test_members_of_unlike_sizes_train_on_a_card_as_each_does_alone_on_the_cpu():
    own = [{}, {"k": 1, "capacity": 40, "width": 3}, {"width": 1, "normalization": "batch", "lr": 0.01}]
    members = [start(DATA, REPEATABLE | changes, device="cuda") for changes in own]
    pack = Pack(members)
    while not members[0].finished:
        assert not pack.run_epoch()
    for member, changes in zip(members, own, strict=True):
        assert_same_curves(member.curves, finish(start(DATA, REPEATABLE | changes)).curves)

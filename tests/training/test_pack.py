"""A trial in a pack is still a trial of its own."""

from collections import defaultdict

import numpy as np
import pytest
import torch

from fairfront_train.errors import Diverged
from fairfront_train.settings import TrainSettings
from fairfront_train.settings.packing import has_compiled_adversaries, pack_key
from fairfront_train.trial import Rungs, Training, train_pack
from tests.support.datasets import SMALL, make_dataset, start

DATA = make_dataset(230, unknown=0.1, dev_rows=150)
CHOICES = {
    "k": [0, 1, 2, 3],
    "capacity": [5, 17, 32, 50, 100],
    "width": [1, 2, 5, 8],
    "lambda_adv": [0.0, 0.5, 3.0],
    "lambda_diff": [0.0, 0.7],
    "lambda_mmd": [0.0, 5.0],
    "lr": [0.003, 0.02],
    "epochs": [2, 3],
    "delay": [0, 1],
    "normalization": ["batch", "whiten"],
    "adversary_sees_label": [False, True],
    "reweight": ["none", "balance"],
    "rounding": [0.0, 0.5],
    "eraser": ["none", "leace"],
    "input_dropout": [0.0, 0.3],
    "dropout": [0.0, 0.2],
    "adversary_dropout": [0.0, 0.2],
    "weight_decay": [0.0, 0.1],
}


def training(changes, seed=0, checkpoint=None, save=lambda state: None, rungs=None):
    return Training(start(DATA, SMALL | changes, seed=seed), checkpoint, save, rungs)


def results(*trainings, **keys):
    for _ in train_pack(trainings, **keys):
        pass
    return [own.error or (own.member.curves, own.network().to_bytes()) for own in trainings]


@pytest.mark.parametrize(
    "shared",
    [
        {"adversary_dropout": 0.0},
        {"adversary_dropout": 0.2},
        {"schedule": "joint", "activation": "tanh"},
    ],
    ids=["kernels", "adversaries in torch", "layers in torch"],
)
def test_a_trial_ends_bit_for_bit_the_same_whatever_its_companions(shared):
    rng, packs = np.random.default_rng(len(shared)), defaultdict(list)
    for seed in range(20):
        changes = {name: rng.choice(values).item() for name, values in CHOICES.items()}
        changes |= shared
        if not has_compiled_adversaries(TrainSettings(**changes)):
            changes["capacity"] = min(changes["capacity"], 32)
        packs[pack_key(TrainSettings(**SMALL | changes), 4, on_gpu=False)].append((changes, seed))
    assert None not in packs and len(packs) <= 4
    for pack in packs.values():
        assert results(*(training(*own) for own in pack)) == [results(training(*own))[0] for own in pack]


def test_a_trial_that_diverges_or_is_pruned_harms_no_other():
    wild, pruned = training({}), training({}, rungs=Rungs([1], lambda _: True))
    with torch.no_grad():
        wild.member.model.encoder.layers[0].weight.fill_(3e38)
    first, error, _, last = results(training({}, 1), wild, pruned, training({"k": 2}, 2))
    assert isinstance(error, Diverged)
    assert pruned.member.epoch == 1
    assert [first, last] == results(training({}, 1)) + results(training({"k": 2}, 2))


def test_members_go_on_together_from_checkpoints_of_different_epochs():
    saved = [[None], [None], [None]]
    whole = results(*(training({}, seed, save=own.append) for seed, own in enumerate(saved)))
    assert results(*(training({}, seed, saved[seed][seed]) for seed in range(3))) == whole


def test_the_time_limit_ends_one_member_within_an_epoch():
    late, steps = training({}), []
    late.seconds = 1000.0
    error, other = results(late, training({}, 1), time_limit=1000.0, on_step=steps.append)
    assert isinstance(error, TimeoutError) and late.member.epoch == 0
    assert sum(steps) == 1 + 3 * 3
    assert [other] == results(training({}, 1))

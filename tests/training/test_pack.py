"""A trial in a pack is still a trial of its own."""

from collections import defaultdict

import numpy as np
import pytest
import torch

from fairfront_train.errors import Diverged
from fairfront_train.models.encoders.mlp import MlpConfig, MlpEncoder
from fairfront_train.models.storage import network_bytes
from fairfront_train.settings import TrainSettings
from fairfront_train.settings.packing import pack_key
from fairfront_train.trial import Rungs, Training, train_pack
from tests.support.datasets import SMALL, make_dataset, start

DATA = make_dataset(230, unknown=0.1, dev_rows=150)
CHOICES = {
    "k": [0, 1, 2, 3],
    "capacity": [5, 17, 32, 50, 64],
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
    return [own.error or (own.member.curves, network_bytes(own.network())) for own in trainings]


@pytest.mark.parametrize(
    "shared",
    [
        {"adversary_dropout": 0.0},
        {"adversary_dropout": 0.2},
        {"schedule": "joint", "activation": "tanh"},
    ],
    ids=["plain", "adversaries that drop", "joint"],
)
def test_a_trial_ends_bit_for_bit_the_same_whatever_its_companions(shared):
    rng, packs = np.random.default_rng(len(shared)), defaultdict(list)
    for seed in range(40):
        changes = {name: rng.choice(values).item() for name, values in CHOICES.items()}
        changes |= shared
        packs[pack_key(TrainSettings(**SMALL | changes), 4, on_gpu=False)].append((changes, seed))
    assert None not in packs and len(packs) <= 12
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


def test_padding_changes_no_members_random_numbers():
    """A GPU packs trials of unlike sizes. They then differ from their lone selves by rounding alone."""
    noisy = {"dropout": 0.3, "input_dropout": 0.2, "representation_dropout": 0.2, "adversary_dropout": 0.2}
    noisy |= {"lambda_mmd": 5.0, "normalization": "batch", "k": 2, "width": 3, "epochs": 1}
    (curves, _), _ = results(training(noisy), training(noisy | {"hidden": 100, "width": 20, "capacity": 90}))
    ((alone, _),) = results(training(noisy))
    for name in ("task_loss", "adversary_loss", "mmd_loss"):
        assert curves[name] == pytest.approx(alone[name], rel=1e-4)


@pytest.mark.parametrize("has_own_weight", [False, True])
def test_an_encoders_own_forward_is_what_trains_and_what_ships(monkeypatch, has_own_weight):
    class Blind(MlpEncoder):
        def __init__(self, config):
            super().__init__(config)
            self.gain = torch.nn.Parameter(torch.ones(())) if has_own_weight else 1.0

        def forward(self, inputs):
            return super().forward(inputs * (torch.arange(inputs.shape[2]) > 0)) * self.gain

    monkeypatch.setattr(MlpConfig, "build", lambda config: Blind(config))
    pair = [training({"weight_decay": 0.0}, seed) for seed in range(2)]
    before = pair[1].member.model.encoder.layers[0].weight.clone()
    assert max(map(len, train_pack(pair))) == (1 if has_own_weight else 2)
    network, rows = pair[1].network(), DATA.dev.features
    assert (network.encoder.layers[0].weight != before).any(1).flatten().tolist() == [False] + [True] * 7
    assert (network.encoder.gain != 1) == has_own_weight
    np.testing.assert_array_equal(network.outputs(rows).h, network.outputs(rows * (np.arange(8) > 0)).h)

"""An ordinary module, with dropout and batch normalisation, as a trial's encoder."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pytest
import torch
from torch import nn

from fairfront_train import trial
from fairfront_train.models.encoders import ENCODERS
from fairfront_train.models.encoders.base import EncoderConfig
from fairfront_train.models.storage import load_network, network_bytes
from tests.support.datasets import SMALL, finish, make_dataset, reloaded, start

DATA = make_dataset(200, dev_rows=150)
SETTINGS = SMALL | {"dropout": 0.5, "lr": 0.05, "normalization": "batch", "epochs": 4}
CALLS = []


class Ordinary(nn.Module):
    def __init__(self, inputs, width, share):
        super().__init__()
        self.first, self.norm = nn.Linear(inputs, 16), nn.BatchNorm1d(16)
        self.dropout, self.last = nn.Dropout(share), nn.Linear(16, width)
        self.scale = nn.Parameter(torch.ones(()), requires_grad=False)

    def forward(self, x):
        hidden = self.dropout(self.norm(self.first(x)).tanh())
        CALLS.append({"learning": torch.is_grad_enabled(), "dropped": (hidden == 0).numpy()})
        return self.last(hidden) * self.scale


@dataclass(frozen=True)
class OrdinaryConfig(EncoderConfig):
    inputs: int
    outputs: int
    share: float

    @classmethod
    def from_settings(cls, settings, data):
        return cls(data.inputs, settings.width, settings.dropout)

    @property
    def width(self):
        return self.outputs

    def build(self):
        return Ordinary(self.inputs, self.outputs, self.share)


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    monkeypatch.setitem(ENCODERS, "ordinary", OrdinaryConfig)
    CALLS.clear()


@pytest.mark.parametrize(
    "changes", [{}, {"schedule": "nested", "adversary_epochs": 1, "rounding": 0.1, "eraser": "leace"}]
)
def test_dropout_and_batch_statistics_act_in_training_steps_alone(changes):
    network = finish(start(DATA, SETTINGS | changes)).network()
    trial.score(network, DATA, "quick", seed=0, device="cpu")
    steps, others = ([call["dropped"] for call in CALLS if call["learning"] == on] for on in (True, False))
    assert len(steps) == network.encoder.norm.num_batches_tracked == 8
    assert [mask.mean() for mask in steps] == pytest.approx([0.5] * 8, abs=0.06)
    assert len({mask.tobytes() for mask in steps}) == 8
    assert others and not any(mask.any() for mask in others)


def test_it_learns_and_a_stored_copy_predicts_each_row_on_its_own():
    network = finish(start(DATA, SETTINGS | {"k": 0})).network()
    h, logits = network.infer(DATA.dev.features)
    assert (logits.argmax(1) == DATA.dev.labels).mean() > 0.8
    loaded = load_network(network_bytes(network)).train()
    np.testing.assert_array_equal(loaded.infer(DATA.dev.features)[0], h)
    np.testing.assert_allclose(loaded.infer(DATA.dev.features[:1])[0], h[:1], atol=1e-5)


def test_a_resumed_run_is_identical_and_leaves_the_callers_generator_alone():
    whole, resumed = finish(start(DATA, SETTINGS)), start(DATA, SETTINGS)
    while not resumed.finished:
        before = torch.manual_seed(resumed.epoch).get_state()
        resumed.run_epoch()
        state, resumed = reloaded(resumed.state_dict()), start(DATA, SETTINGS)
        resumed.load_state_dict(state)
        assert torch.equal(torch.get_rng_state(), before)
    assert resumed.curves == whole.curves
    assert network_bytes(resumed.network()) == network_bytes(whole.network())


def test_the_seed_decides_the_dropout():
    for seed in (1, 2, 1):
        start(DATA, SETTINGS, seed=seed).run_epoch()
    first, other, again = [call["dropped"] for call in CALLS if call["learning"]][::2]
    assert np.array_equal(first, again) and not np.array_equal(first, other)


def test_trials_in_threads_of_one_process_keep_their_own_random_numbers():
    def curves(seed):
        return finish(start(DATA, SETTINGS, seed=seed)).curves

    with ThreadPoolExecutor(3) as pool:
        together = list(pool.map(curves, range(3)))
    assert together == [curves(seed) for seed in range(3)]

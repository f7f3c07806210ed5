"""The audit on a card against CPU. These need fairfront_train's own dependencies only."""

import numpy as np
import pytest

from fairfront_train.audit.attackers.mlp import mlp
from fairfront_train.audit.problem import AttackProblem
from fairfront_train.audit.scoring import score_model
from tests.gpu.card import CARD
from tests.support.representations import planted, schema_of

DEVICES = ("cpu", CARD)


def xor(x, groups):
    x[:, 0] = np.abs(x[:, 0]) * np.sign(x[:, 1]) * (2 * groups - 1)
    return x


@pytest.mark.parametrize("orthogonal", [False, True])
@pytest.mark.parametrize("width", [2, 40])
def test_networks_follow_the_cpu(width, orthogonal):
    (part,) = planted(xor, (900,), width=width)
    weights = np.stack([np.arange(900) % 3 != fold for fold in range(3)]) / 600

    def scores(device):
        task = AttackProblem(
            part.h, part.split.groups, weights, np.arange(900), 2, np.random.default_rng(0), device
        )
        # Few steps, since each ReLU that rounding tips sends the two runs further apart.
        predict = mlp(task, hidden=(16, 16, 16), steps=8, batch=64, orthogonal=orthogonal)
        return np.stack([predict(fit, part.h) for fit in range(3)])

    cpu, card = map(scores, DEVICES)
    assert np.abs(card - cpu).mean() < 0.01 * cpu.std(2).mean()


@pytest.mark.parametrize("suite", ["quick", "full"])
def test_a_suite_finds_what_it_finds_on_the_cpu(suite):
    splits = planted(xor, (3000, 1000, 1000))
    cpu, card = (score_model(schema_of(), *splits, suite=suite, seed=0, device=device) for device in DEVICES)
    for name in ("dev", "test"):
        assert card[name].attackers["mlp/whitened/train"] > 0.9
        assert card[name].attackers == pytest.approx(cpu[name].attackers, abs=0.03)
        assert card[name].metrics == pytest.approx(cpu[name].metrics, abs=0.03)

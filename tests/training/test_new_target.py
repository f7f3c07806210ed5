"""A kind of target that is defined in one file trains in packs, is stored, and meets the audit."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import mean_squared_error

from fairfront_train import trial
from fairfront_train.models.storage import load_network, network_bytes
from fairfront_train.targets import TARGETS
from tests.support.added.ranks import Ranks
from tests.support.attackers import brief_attackers
from tests.support.datasets import SMALL, make_dataset, start

CLASSES = make_dataset(1000, classes=3, groups=2, skew=0.8)
DATA = replace(CLASSES, schema=replace(CLASSES.schema, target="ranks"))
SETTINGS = SMALL | {"lr": 0.02, "epochs": 8, "normalization": "batch", "adversary_sees_label": True}


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    monkeypatch.setitem(TARGETS, "ranks", Ranks())


@pytest.mark.parametrize("eraser", ["none", "leace"])
def test_it_learns_its_own_loss_and_is_scored_by_its_own_metrics(eraser):
    members = [start(DATA, SETTINGS | {"eraser": eraser, "lambda_adv": own}) for own in (0.0, 0.3)]
    trainings = [trial.Training(member, None, lambda _: None) for member in members]
    assert max(map(len, trial.train_pack(trainings))) == 2
    assert "dev_brier" not in members[0].curves
    for training in trainings:
        network = load_network(network_bytes(training.network()))
        predicted, dev = network.outputs(DATA.dev.features).logits[:, 0], DATA.dev
        with brief_attackers():
            scores = trial.score(network, DATA, "full", seed=0, device="cpu")["dev"]
        assert predicted.mean() == pytest.approx(dev.labels.mean(), abs=1e-5)
        assert scores.metrics["mse"] == pytest.approx(mean_squared_error(dev.labels, predicted), rel=1e-4)
        assert scores.metrics["mse"] < 0.6 * dev.labels.var()
        gap = abs(np.diff([predicted[dev.groups == group].mean() for group in (0, 1)])[0])
        assert scores.metrics["mean_gap"] == pytest.approx(gap, abs=1e-4)
        assert 0 < scores.shuffled["mean_gap"] < 0.2
        assert "accuracy" not in scores.metrics and scores.intervals["leakage"][1] > 0.5

"""Whole studies through the real worker, with a card."""

from collections import Counter

import numpy as np
import pytest

import fairfront
from fairfront.execution import in_process, task_runner, worker
from fairfront.store.record import load
from tests.gpu.card import CARD
from tests.support import small
from tests.support.attackers import brief_attackers
from tests.support.reviews import KEYS, reviews
from tests.support.text_models import save_tiny_model


@pytest.fixture
def study(tmp_path, monkeypatch):
    """Runs one, and gives its results and the count of its tasks by kind and device."""
    done, do = Counter(), task_runner.TaskRunner.do

    def counted(self, tasks):
        done.update((task.kind, self.device) for task in tasks)
        return do(self, tasks)

    def run(*arguments, usual_pack=64, **keys):
        def on_card(dataset, storage, _, limit):
            return worker.Worker(dataset, storage, CARD, limit, usual_pack=usual_pack)

        monkeypatch.setattr(in_process, "Worker", on_card)
        with small.in_process(), brief_attackers():
            fairfront.run(*arguments, out=tmp_path / "out", quiet=True, **keys)
        results = load(tmp_path / "out")
        assert results.state == "finished" and not results.failures
        assert not [trial.failure for trial in results.trials if trial.failure]
        return results, done

    monkeypatch.setattr(task_runner.TaskRunner, "do", counted)
    return run


def test_large_trials_use_the_card_and_small_ones_the_core(study, tmp_path):
    space = {"extends": "default", "hidden": [8, 512], "layers": 3, "epochs": 2, "min_epoch_steps": 2}
    rows = small.table()
    keys = {key: small.keys()[key] for key in ("label", "protected")}
    results, done = study(rows, **keys, space=space, trials=12, confirm_seeds=1, usual_pack=8)
    assert done["search", CARD] and done["search", "cpu"]
    fairfront.export(tmp_path / "out", out=tmp_path / "model")
    assert len(set(fairfront.load_model(tmp_path / "model").predict(rows))) == 2
    assert results.recommended.test["accuracy"] > 0.6


def test_a_lora_study_is_trained_and_audited_on_the_card(study, tmp_path):
    keys = KEYS | {"encoder": save_tiny_model(tmp_path / "tiny"), "fine_tune": "lora"}
    space = {"extends": "default", "pretrained_lr": 5e-4, "lr": 0.003, "epochs": 20, "patience": 20}
    results, done = study(reviews(500), **keys, space=space, trials=2, confirm_seeds=0)
    assert {device for _, device in done} == {CARD} and done["audit", CARD]
    assert results.trials[0].test["accuracy"] > 0.75


def test_an_encoder_study_runs_its_rounds_on_the_card(study):
    rng = np.random.default_rng(0)
    groups, vectors = rng.integers(2, size=900), rng.normal(size=(900, 12)).astype(np.float32)
    vectors[:, 0] += 3 * groups
    space = {"extends": "default", "rounds": 2, "capacity": 8}
    results, done = study(vectors, protected=groups, task="encoder", space=space, trials=4, confirm_seeds=0)
    assert done["search", CARD] == 4
    assert results.trials[3].dev["leakage"] < results.trials[0].dev["leakage"] - 0.1

"""A model's scores in a pack, beside those that it gets alone."""

import copy
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest
import torch
from threadpoolctl import threadpool_limits
from torch.overrides import TorchFunctionMode

from fairfront_train import trial
from fairfront_train.audit import attack, pack
from fairfront_train.audit.attackers import batched, mlp, training
from fairfront_train.audit.problem import AttackProblem
from fairfront_train.errors import Diverged
from tests.support.datasets import SMALL, make_dataset, start

DATA = make_dataset(300, dev_rows=150)
WIDTHS = (8, 1, 60, 3, 7)
SEEDS = range(len(WIDTHS))


@pytest.fixture(scope="module", autouse=True)
def brief_networks_on_one_thread():
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    with pytest.MonkeyPatch.context() as patch, threadpool_limits(1):
        patch.setattr(mlp, "_LEAST_STEPS", 12)
        patch.setattr(mlp, "_MOST_EPOCHS", 8)
        yield
    torch.set_num_threads(threads)


@pytest.fixture(scope="module")
def networks():
    settings = (SMALL | {"width": w, "hidden": 64, "k": 1, "adversary_sees_label": w == 3} for w in WIDTHS)
    return [start(DATA, own).network() for own in settings]


@pytest.fixture(scope="module")
def alone(networks):
    return [trial.score(networks[seed], DATA, "quick", seed=seed, device="cpu") for seed in SEEDS]


def packed(networks, seeds=SEEDS, **options):
    return trial.score_pack(networks, DATA, "quick", seeds=seeds, device="cpu", **options)


@pytest.mark.parametrize("limit", [None, (attack, "_MOST_WAITING_VALUES", 1000)])
def test_a_pack_gives_each_model_its_own_scores_and_a_failure_harms_no_other(
    monkeypatch, networks, alone, limit
):
    if limit:
        monkeypatch.setattr(*limit)
    broken = copy.deepcopy(networks[0])
    for values in broken.head.parameters():
        values.data.fill_(torch.nan)
    failure, *found = packed([broken, *networks], [9, *SEEDS])
    assert isinstance(failure, Diverged)
    assert found == alone


def test_models_whose_rows_take_too_much_memory_are_not_batched_together(monkeypatch, networks):
    expected = [packed([networks[seed]], [seed], batch_attackers=True)[0] for seed in (0, 1)]
    monkeypatch.setattr(pack, "_MOST_WAITING_BYTES", 1000)
    with patch.object(pack, "train_together", wraps=mlp.train_together) as waves:
        assert packed(networks[:2], [0, 1], batch_attackers=True) == expected
    assert waves.call_count == 2


@pytest.mark.parametrize("width", [3, 8])
def test_test_figures_are_the_same_without_intervals_and_dev_scores(networks, width):
    network, data = networks[WIDTHS.index(width)], replace(DATA, test=make_dataset(200).dev)
    whole = trial.score(network, data, "full", seed=0, device="cpu")["test"]
    (found,) = trial.score_pack([network], data, "full", seeds=[0], device="cpu", test_only=True)
    assert list(found) == ["test"] and whole.intervals and not found["test"].intervals
    assert found["test"].metrics == pytest.approx(whole.metrics, abs=1e-6)
    assert found["test"].attackers == pytest.approx(whole.attackers, abs=1e-6)


def failing_training(monkeypatch, error):
    train = training._train

    def failing(trainer):
        if any(fitting.width == 7 for fitting in trainer.fittings):
            raise error
        return train(trainer)

    monkeypatch.setattr(training, "_train", failing)


def test_an_error_in_batched_training_reaches_only_its_cause(monkeypatch, networks, alone):
    failing_training(monkeypatch, error := ValueError("seven inputs"))
    assert packed(networks) == [*alone[:-1], error]
    *others, failure = packed(networks, batch_attackers=True)
    assert failure is error and all(isinstance(scores, dict) for scores in others)


@pytest.mark.parametrize("error", [MemoryError(), torch.OutOfMemoryError("CUDA out of memory.")])
def test_a_failure_of_the_device_is_held_against_no_model(monkeypatch, networks, error):
    failing_training(monkeypatch, error)
    with pytest.raises(type(error)):
        packed(networks)


def predictors(orthogonal, steps, distinct=None):
    """Attackers of unlike widths and folds. Some have nothing to learn, and so stop before the others."""
    found = []
    for seed, (width, folds) in enumerate(
        [(1, 1), (3, 3), (4, 1), (7, 2), (8, 1), (40, 1), (60, 2), (90, 1)]
    ):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=(900, width)).astype(np.float32)
        if distinct:
            x = x[rng.integers(distinct - seed, size=900)]
        groups = (np.sin(3 * x[:, 0]) > 0).astype(int) if seed % 2 else rng.integers(2, size=900)
        weights = np.stack([np.arange(900) % 3 != fold for fold in range(folds)]) / 600
        task = AttackProblem(x, groups, weights, np.arange(900), 2, rng, "cpu")
        found.append((mlp.mlp(task, hidden=(16, 16, 16), steps=steps, batch=32, orthogonal=orthogonal), task))
    return found


def logits(found):
    return [np.stack([predict(fit, task.x) for fit in range(len(task.weights))]) for predict, task in found]


@pytest.mark.parametrize("distinct", [None, 16])
@pytest.mark.parametrize("orthogonal", [False, True])
def test_batched_training_in_torch_differs_from_the_kernels_only_by_rounding(orthogonal, distinct):
    # Few steps, since each ReLU that rounding tips sends two runs further apart.
    together, compiled = predictors(orthogonal, 8, distinct), predictors(orthogonal, 8, distinct)
    assert {predict.fitting.rows_repeat for predict, _ in compiled} == {bool(distinct)}
    mlp.train_together([predict for predict, _ in together], batched=True)
    for found, own in zip(logits(together), logits(compiled), strict=True):
        np.testing.assert_allclose(found, own, atol=1e-3)


@pytest.mark.parametrize("dead", [0.5, 1.0])
@pytest.mark.parametrize("orthogonal", [False, True])
def test_leaving_dead_units_out_changes_only_the_rounding(orthogonal, dead):
    together, compiled = predictors(orthogonal, 8), predictors(orthogonal, 8)
    for found in (together, compiled):
        rng = np.random.default_rng(0)
        for predict, _ in found:
            # The hidden layers' biases. Some of these units are dead in only some batches.
            for biases, share in zip(predict.fitting.start[4:7], (0.5, dead, 0.5), strict=True):
                biases -= (rng.random(biases.shape) < share) * rng.choice([1.5, 50], biases.shape)
    mlp.train_together([predict for predict, _ in together], batched=True)
    for found, own in zip(logits(together), logits(compiled), strict=True):
        np.testing.assert_allclose(found, own, atol=1e-3)


@pytest.mark.parametrize("orthogonal", [False, True])
def test_batched_attackers_go_on_unharmed_when_some_of_them_have_stopped(monkeypatch, orthogonal):
    # Half stop at the first check, and the rest a few steps later.
    monkeypatch.setattr(
        training._Progress, "has_ended", lambda own, step: step >= 8 + 3 * (len(own._least) == 1)
    )
    together, release, left = predictors(orthogonal, 12), batched.BatchedFits.release, []

    def watched(trainer, ended):
        left.append(len(trainer.fittings) - len(ended))
        return release(trainer, ended)

    monkeypatch.setattr(batched.BatchedFits, "release", watched)
    mlp.train_together([predict for predict, _ in together], batched=True)
    assert any(left), "No attacker went on after another had stopped."
    for found, own in zip(logits(together), logits(predictors(orthogonal, 12)), strict=True):
        np.testing.assert_allclose(found, own, atol=1e-3)


class Operations(TorchFunctionMode):
    count = 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        self.count += 1
        return function(*args, **(kwargs or {}))


def test_a_model_adds_few_operations_to_a_padded_pack(monkeypatch, networks):
    monkeypatch.setattr(mlp, "_LEAST_STEPS", 40)
    narrow, counts = [network for network in networks if network.architecture.width < 10], []
    for members in (narrow[:1], narrow):
        with Operations() as operations:
            packed(members, range(len(members)), batch_attackers=True)
        counts.append(operations.count)
    assert (counts[1] - counts[0]) / (len(narrow) - 1) < min(600, counts[0] / 8)

import copy
from functools import partial

import pytest
import torch
from torch.testing import assert_close

from fairfront_train.models.network import Architecture, Network
from fairfront_train.settings import TrainSettings
from fairfront_train.training.batches import Batch, load_rows
from fairfront_train.training.optimizers import AdamW, Momentum, Optimizer, summed_and_clipped
from fairfront_train.training.step import ScheduleValues, Stepper
from tests.support.datasets import ELAZAR, EVERYTHING, SMALL, make_dataset
from tests.support.plain import PlainModel

PLAIN = SMALL | {"dropout": 0.0, "input_dropout": 0.0, "lr_decay": "none", "lambda_adv": 0.8}


def prepare(changes, device="cpu"):
    settings = TrainSettings(**changes)
    train = make_dataset(60, classes=3, groups=4, unknown=0.1).train
    architecture = Architecture.from_settings(settings, inputs=train.features.shape[1], classes=3, groups=4)
    network = Network(architecture, torch.Generator().manual_seed(0)).to(device).train()
    batch = Batch(*(column.to(device) for column in load_rows(train, settings.reweight, torch.device("cpu"))))
    return settings, network, Stepper(network, settings, groups=4), batch


@pytest.fixture
def gradients(monkeypatch):
    """The latest gradient that the optimiser was given for each parameter."""
    seen, update = {}, Optimizer.update

    def watched(self, given, lr):
        seen.update(zip(self.parameters, given, strict=True))
        update(self, given, lr)

    monkeypatch.setattr(Optimizer, "update", watched)
    return seen


@pytest.mark.parametrize(
    "changes",
    [
        {"k": 1},
        {"k": 3, "lambda_diff": 2.0},
        {"k": 3, "lambda_diff": 0.01, "difference_form": "printed"},
        {"k": 2, "lambda_diff": 1.0, "adversary_sees_label": True, "adversary_steps": 2},
        {"k": 2, "lambda_diff": 1.0, "reweight": "balance", "weight_decay": 0.5},
        {"k": 1, "normalization": "batch"},
        {"k": 3, "lambda_diff": 2.0, "schedule": "joint"},
        {"k": 3, "lambda_diff": 2.0, "adversary_reduction": "sum", "adversary_activation": "first_only"},
        {"k": 2, "lambda_diff": 1.0, "optimizer": "momentum", "lr": 0.01},
        ELAZAR,
        ELAZAR | {"lambda_adv": 50.0},
    ],
    ids=str,
)
def test_steps_equal_a_plain_loop_with_a_gradient_reversal(changes, gradients):
    settings, network, stepper, batch = prepare(PLAIN | changes)
    plain = PlainModel(network, settings)
    for _ in range(3):
        losses, expected = (
            stepper.step(batch, ScheduleValues.at(settings, 0, 0)),
            plain.step(batch),
        )
        assert_close(losses, {name: expected[name] for name in losses}, rtol=1e-4, atol=1e-6)
        assert ("difference_loss" in losses) == bool(settings.lambda_diff)
        found = [gradients[parameter] for parameter in network.parameters()]
        assert_close(found, plain.stacked(lambda parameter: parameter.grad), rtol=1e-3, atol=1e-6)
    # Batch normalisation cancels the biases before it, and Adam magnifies their gradients' rounding errors.
    if settings.normalization == "none":
        assert_close(list(network.parameters()), plain.stacked(torch.detach), rtol=1e-3, atol=1e-5)


def test_a_nested_step_trains_the_encoder_against_adversaries_that_rest():
    settings, network, stepper, batch = prepare(PLAIN | {"k": 2, "schedule": "nested"})
    plain, before = PlainModel(network, settings), copy.deepcopy(network.adversaries.state_dict())
    for _ in range(3):
        assert_close(stepper.step(batch, ScheduleValues.at(settings, 0, 0)), plain.step(batch))
    assert_close(list(network.parameters()), plain.stacked(torch.detach), rtol=1e-3, atol=1e-5)
    assert_close(network.adversaries.state_dict(), before, rtol=0, atol=0)


@pytest.mark.parametrize(
    ("kind", "plain"),
    [(AdamW, partial(torch.optim.SparseAdam, eps=1e-8)), (Momentum, partial(torch.optim.SGD, momentum=0.9))],
)
def test_a_sparse_gradient_updates_its_own_rows_as_torch_does(kind, plain):
    ours, theirs = (torch.nn.Embedding.from_pretrained(torch.eye(6), False, sparse=True) for _ in range(2))
    optimizer, expected = kind(ours.parameters(), weight_decay=0.0), plain(list(theirs.parameters()), 0.1)
    # Momentum goes on moving rows that are absent from a batch in torch, and not in DyNet or here.
    for tokens in ([1, 1, 4], [4, 1, 2], [2, 4, 1, 1]):
        losses = [(table(torch.tensor(tokens)) + 1).square().sum() for table in (ours, theirs)]
        optimizer.update(list(torch.autograd.grad(losses[0], optimizer.parameters)), 0.1)
        expected.zero_grad()
        losses[1].backward()
        expected.step()
    assert_close(ours.weight, theirs.weight)
    assert_close(ours.weight[[0, 3, 5]], torch.eye(6)[[0, 3, 5]], rtol=0, atol=0)


@pytest.mark.parametrize(("rows", "length"), [(2, 2 * 0.5), (100, 5.0)])
def test_sparse_and_dense_gradients_are_clipped_as_one(rows, length):
    twice = torch.sparse_coo_tensor([[1, 1]], [[0.1], [0.2]], (3, 1), check_invariants=True)
    sparse, unused, dense = summed_and_clipped([twice, None, torch.tensor([0.4])], rows)
    assert unused is None
    assert [sparse.to_dense().sum().item(), dense.item()] == pytest.approx([0.6 * length, 0.8 * length])


@pytest.mark.parametrize("schedule", ["alternating", "joint"])
@pytest.mark.parametrize("form", ["normalized", "printed"])
def test_the_difference_loss_trains_the_adversaries_and_never_the_encoder(form, schedule, gradients):
    found = []
    for lambda_diff in (0.0, 1000.0):
        changes = {"k": 3, "lambda_diff": lambda_diff, "difference_form": form, "schedule": schedule}
        settings, network, stepper, batch = prepare(PLAIN | changes)
        # With no learning, the encoder meets the same adversaries both times.
        stepper.step(batch, ScheduleValues.at(settings, 0, 0)._replace(lr=0.0))
        found.append(
            [[gradients[p] for p in part.parameters()] for part in (network.encoder, network.adversaries)]
        )
    (encoder, adversaries), (encoder_with, adversaries_with) = found
    assert_close(encoder, encoder_with, rtol=0, atol=0)
    assert not torch.allclose(adversaries[0], adversaries_with[0], atol=0.01)


def test_warmup_scales_both_penalties(gradients):
    found = []
    for changes in (
        {"lambda_adv": 4.0, "lambda_mmd": 8.0, "warmup": 0.4},
        {"lambda_adv": 1.0, "lambda_mmd": 2.0},
    ):
        settings, network, stepper, batch = prepare(PLAIN | changes)
        torch.manual_seed(0)
        stepper.step(batch, ScheduleValues.at(settings, 0, 0.3))
        found.append([gradients[parameter] for parameter in network.encoder.parameters()])
    assert_close(*found)


@pytest.mark.parametrize(
    "changes",
    [{}, {"normalization": "batch", "difference_form": "printed"}, {"k": 0}, {"schedule": "joint"}],
    ids=str,
)
def test_a_step_needs_no_value_from_the_device_and_no_tensor_from_the_host(changes):
    settings, _, stepper, batch = prepare(EVERYTHING | changes, "meta")
    batch = batch.take(torch.arange(50, device="meta"))
    losses = stepper.step(batch, ScheduleValues.at(settings, 1, 0.5))
    assert {loss.device.type for loss in losses.values()} == {"meta"}
    with pytest.raises(RuntimeError):
        losses["task_loss"].item()

import copy
from functools import partial

import pytest
import torch
from torch.testing import assert_close

from fairfront_train.nn.modes import training
from fairfront_train.training.batches import load_rows
from fairfront_train.training.optimizers import Optimizer, PackOptimizer, summed_and_clipped
from tests.support.datasets import ELAZAR, EVERYTHING, SMALL, first_step, make_dataset, start
from tests.support.plain import PlainModel

DATA = make_dataset(64, classes=3, groups=4, unknown=0.1)
PLAIN = SMALL | {"dropout": 0.0, "input_dropout": 0.0, "lr_decay": "none", "lambda_adv": 0.8}
COMPANIONS = [
    {"k": 4, "capacity": 50, "width": 20, "hidden": 40, "lambda_diff": 9.0, "lambda_adv": 3.0, "lr": 3e-4},
    {"k": 1, "capacity": 3, "width": 1, "lambda_diff": 0.0, "adversary_sees_label": True, "weight_decay": 1},
]


@pytest.fixture
def step(monkeypatch):
    """Takes a step. Returns the losses, and the gradient of each member's own parameters."""
    gradients = {}

    alone, packed = Optimizer.update, PackOptimizer.update

    def update_alone(optimizer, given, lr):
        gradients.update(zip(optimizer.parameters, given, strict=True))
        alone(optimizer, given, lr)

    def update_packed(optimizer, given, lr):
        parts = dict(zip(optimizer.parameters, given, strict=True))
        gradients.update({slot.own: parts[slot.packed][slot.place] for slot in optimizer._slots})
        packed(optimizer, given, lr)
        optimizer.store()

    monkeypatch.setattr(Optimizer, "update", update_alone)
    monkeypatch.setattr(PackOptimizer, "update", update_packed)
    return lambda stepper, batch, rates: (stepper.step(batch, rates), gradients)


def rows_of(member):
    return load_rows(DATA.train, member.settings.reweight, member.device)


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
@pytest.mark.parametrize("companions", [[], COMPANIONS], ids=["alone", "packed"])
def test_each_members_steps_equal_a_plain_loop_with_a_gradient_reversal(changes, companions, step):
    first = start(DATA, PLAIN | changes)
    others = [start(DATA, PLAIN | changes | own, seed=2) for own in companions if first.packs]
    members = [*others[:1], first, *others[1:]]
    plains, arguments = [PlainModel(member.model, member.settings) for member in members], first_step(members)
    for _ in range(3):
        losses, gradients = step(*arguments)
        for row, (member, plain) in enumerate(zip(members, plains, strict=True)):
            expected, span = plain.step(rows_of(member)), arguments[0].network.adversaries.owners == row
            for name in member.loss_names:
                own = losses[name][span if name == "adversary_loss" else row].mean()
                assert_close(own, expected[name], rtol=1e-4, atol=1e-6)
            found = [gradients[parameter] for parameter in member.model.parameters()]
            assert_close(found, plain.packed(lambda parameter: parameter.grad), rtol=1e-3, atol=1e-5)
    assert ("difference_loss" in first.loss_names) == bool(first.settings.lambda_diff)
    # Batch normalisation cancels the biases before it, and Adam magnifies their gradients' rounding errors.
    if first.settings.normalization == "none":
        for member, plain in zip(members, plains, strict=True):
            assert_close(list(member.model.parameters()), plain.packed(torch.detach), rtol=1e-3, atol=1e-5)


def test_a_nested_step_trains_the_encoder_against_adversaries_that_rest(step):
    member = start(DATA, PLAIN | {"k": 2, "schedule": "nested"})
    network, arguments = member.model, first_step([member])
    plain, before = PlainModel(network, member.settings), copy.deepcopy(network.adversaries.state_dict())
    for _ in range(3):
        assert_close(step(*arguments)[0]["task_loss"][0], plain.step(rows_of(member))["task_loss"])
    assert_close(list(network.parameters()), plain.packed(torch.detach), rtol=1e-3, atol=1e-5)
    assert_close(network.adversaries.state_dict(), before, rtol=0, atol=0)


@pytest.mark.parametrize(
    ("kind", "plain"),
    [
        ("adamw", partial(torch.optim.SparseAdam, eps=1e-8)),
        ("momentum", partial(torch.optim.SGD, momentum=0.9)),
    ],
)
def test_a_sparse_gradient_updates_its_own_rows_as_torch_does(kind, plain):
    ours, theirs = (torch.nn.Embedding.from_pretrained(torch.eye(6), False, sparse=True) for _ in range(2))
    optimizer, expected = Optimizer(ours.parameters(), kind), plain(list(theirs.parameters()), 0.1)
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
def test_the_difference_loss_trains_the_adversaries_and_never_the_encoder(form, schedule, step):
    found = []
    for lambda_diff in (1e-9, 1000.0):
        changes = {"k": 3, "lambda_diff": lambda_diff, "difference_form": form, "schedule": schedule}
        network = (member := start(DATA, PLAIN | changes)).model
        stepper, batch, rates = first_step([member])
        # With no learning, the encoder meets the same adversaries both times.
        _, gradients = step(stepper, batch, rates._replace(lr={n: 0 * lr for n, lr in rates.lr.items()}))
        found.append(
            [[gradients[p] for p in part.parameters()] for part in (network.encoder, network.adversaries)]
        )
    (encoder, adversaries), (encoder_with, adversaries_with) = found
    assert_close(encoder, encoder_with, rtol=0, atol=0)
    assert not torch.allclose(adversaries[0], adversaries_with[0], atol=0.01)


def test_warmup_scales_both_penalties(step):
    found = []
    for changes in (
        {"lambda_adv": 4.0, "lambda_mmd": 8.0, "warmup": 0.4},
        {"lambda_adv": 1.0, "lambda_mmd": 2.0},
    ):
        _, gradients = step(*first_step([member := start(DATA, PLAIN | changes)]))
        found.append([gradients[parameter] for parameter in member.model.encoder.parameters()])
    assert_close(*found)


@pytest.mark.parametrize(
    "changes",
    [{}, {"normalization": "batch", "difference_form": "printed"}, {"k": 0}, {"schedule": "joint"}],
    ids=str,
)
def test_a_step_needs_no_value_from_the_device_and_no_tensor_from_the_host(changes, monkeypatch):
    generator = torch.Generator
    monkeypatch.setattr(torch, "Generator", lambda device=None: generator())
    members = [start(DATA, EVERYTHING | changes, seed=seed, device="meta") for seed in range(2)]
    stepper, batch, rates = first_step(members if members[0].packs else members[:1])
    with training(stepper.network, range(len(batch.labels))):
        losses = stepper.step(batch, rates)
    assert {loss.device.type for loss in losses.values()} == {"meta"}
    with pytest.raises(RuntimeError):
        losses["task_loss"][0].item()

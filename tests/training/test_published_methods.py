"""HSIC and the methods that come from fairlib, each beside its plain formula."""

import copy
from itertools import product

import numpy as np
import pytest
import torch
from sklearn.metrics.pairwise import rbf_kernel
from torch.nn import functional
from torch.testing import assert_close

from fairfront.core.methods import method_name
from fairfront_train.methods.base import Context
from fairfront_train.methods.contrastive import Contrastive
from fairfront_train.methods.group_difference import GroupDifference
from fairfront_train.methods.hsic import Hsic
from fairfront_train.models.storage import load_network, network_bytes
from fairfront_train.settings import TrainSettings, all_settings
from fairfront_train.settings.packing import pack_key
from fairfront_train.training.batches import BatchSampler, resample, supervision_of
from fairfront_train.training.pack import Pack
from tests.support.datasets import SMALL, finish, first_step, make_dataset, start

DATA = make_dataset(400, skew=0.5, unknown=0.1)


def batch(seed, rows=24):
    """Three classes and three groups, with some groups unknown and perhaps an empty cell."""
    generator = torch.Generator().manual_seed(seed)
    h, logits = (torch.randn(rows, size, generator=generator).double().requires_grad_() for size in (4, 3))
    labels, groups = (torch.randint(low, 3, (rows,), generator=generator) for low in (0, -1))
    return h, logits, labels, groups


def context(groups, within_label=False, weights=1):
    return Context((groups >= 0).double() * weights, 3, 3, within_label)


def strata(labels, groups, within_label):
    known = [row for row in range(len(labels)) if groups[row] >= 0]
    parts = [[row for row in known if labels[row] == y] for y in range(3)] if within_label else [known]
    return [(rows, len(rows) / len(known)) for rows in parts if len(rows) > 1]


@pytest.mark.parametrize(("seed", "within_label"), list(product(range(3), [False, True])))
def test_hsic_is_the_trace_of_the_centred_kernels(seed, within_label):
    h, logits, labels, groups = batch(seed)
    expected = 0
    for rows, share in strata(labels, groups, within_label):
        x, g, n = h.detach().numpy()[rows], groups.numpy()[rows], len(rows)
        centring, kernel = np.eye(n) - 1 / n, rbf_kernel(x, gamma=1 / (2 * x.var(0).sum()))
        expected += share * np.trace(kernel @ centring @ (g[:, None] == g) @ centring) / n**2
    for scale in (1, 1e-3):
        found = Hsic().loss(scale * h, logits, labels, groups, context(groups, within_label))
        assert found.item() == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(3))
def test_the_group_difference_sums_each_cells_distance_from_its_class(seed):
    h, logits, labels, groups = batch(seed)
    expected = 0
    for label, group in product(range(3), range(3)):
        whole, cell = (labels == label) & (groups >= 0), (labels == label) & (groups == group)
        if cell.any():
            losses = [functional.cross_entropy(logits[rows], labels[rows]) for rows in (cell, whole)]
            expected = expected + (losses[0] - losses[1]).abs()
    found = GroupDifference().loss(h, logits, labels, groups, context(groups))
    assert_close(found, expected)
    assert_close(torch.autograd.grad(found, logits), torch.autograd.grad(expected, logits))


@pytest.mark.parametrize("penalty", [Hsic(), GroupDifference()], ids=lambda penalty: penalty.name)
def test_a_weight_counts_as_so_many_copies_of_a_row(penalty):
    columns, counts = batch(0), torch.arange(24) % 3 + 1
    copies = [column.repeat_interleave(counts, 0) for column in columns]
    weighted = penalty.loss(*columns, context(columns[3], weights=counts))
    assert_close(weighted, penalty.loss(*copies, context(copies[3])))


def supervised_contrastive(h, kinds, rows, temperature):
    def odds(i, j):
        return (functional.cosine_similarity(h[i], h[j], 0) / temperature).exp()

    total = 0
    for i in rows:
        others = {j: odds(i, j) for j in rows if j != i}
        alike = [j for j in others if kinds[j] == kinds[i]]
        total = total - sum((others[j] / sum(others.values())).log() / len(alike) for j in alike)
    return total / len(rows)


@pytest.mark.parametrize(("seed", "within_label"), list(product(range(2), [False, True])))
def test_the_contrastive_loss_is_that_of_the_classes_less_that_of_the_groups(seed, within_label):
    h, logits, labels, groups = batch(seed, rows=14)
    expected = supervised_contrastive(h, labels, strata(labels, groups, False)[0][0], 0.3)
    for rows, share in strata(labels, groups, within_label):
        expected = expected - share * supervised_contrastive(h, groups, rows, 0.3)
    penalty = Contrastive(contrastive_temperature=0.3)
    found = penalty.loss(h, logits, labels, groups, context(groups, within_label))
    assert_close(found, expected)
    assert_close(torch.autograd.grad(found, h), torch.autograd.grad(expected, h))


@pytest.mark.parametrize("penalty", [Hsic(), GroupDifference(), Contrastive()], ids=lambda p: p.name)
@pytest.mark.parametrize("groups", [[-1, -1, -1], [-1, 0, -1], [1, 1, 1], [0, 1, 2]], ids=str)
def test_a_batch_with_nothing_to_compare_gives_a_finite_loss_and_gradient(penalty, groups):
    h, logits, groups = torch.zeros(3, 2).double(), torch.zeros(3, 3).double(), torch.tensor(groups)
    given = h.requires_grad_(), logits.requires_grad_()
    loss = penalty.loss(*given, torch.tensor([0, 0, 1]), groups, context(groups, True))
    gradients = torch.autograd.grad(loss + h.sum() + logits.sum(), given)
    assert all(values.isfinite().all() for values in (loss, *gradients))


@pytest.mark.parametrize(
    ("name", "weight"), [("hsic", 100.0), ("group_difference", 1.0), ("contrastive", 1.0)]
)
def test_training_lowers_the_penalty(name, weight):
    settings = SMALL | {"k": 0, "lr": 0.02, "epochs": 6, "dropout": 0.0, "batch_size": 200}
    faint, strong = (
        finish(start(DATA, settings | {f"lambda_{name}": own})).curves[f"{name}_loss"][-1]
        for own in (1e-9, weight)
    )
    assert strong < faint - abs(faint) / 3


@pytest.mark.parametrize("sees_label", [False, True])
def test_adversaries_on_the_logits_push_on_the_encoder_and_the_head(sees_label):
    changes = {"k": 2, "lambda_adv": 2.0, "adversary_input": "logits", "adversary_sees_label": sees_label}
    plain_sgd = {"optimizer": "momentum", "lr": 1e-2, "weight_decay": 0.0, "lr_decay": "none", "dropout": 0.0}
    member = start(make_dataset(4, classes=3), SMALL | changes | plain_sgd)
    plain = copy.deepcopy(member.model)
    stepper, rows, rates = first_step([member])
    stepper.step(rows, rates._replace(lr=rates.lr | {"adversaries": 0.0}))

    _, labels, groups, _, weights = (column[0] for column in rows)
    logits = plain.head.of_rows(plain.encoder(torch.tensor(member.dataset.train.features)[None])[0])
    guesses = plain.adversaries(logits.T[None], labels[None])[0]
    opposed = sum(weights @ functional.cross_entropy(own.T, groups, reduction="none") for own in guesses) / 2
    loss = functional.cross_entropy(logits, labels, reduction="sum") - 2.0 * opposed
    before, after = ([*net.encoder.parameters(), *net.head.parameters()] for net in (plain, member.model))
    expected = list(torch.autograd.grad(loss, before))
    assert torch.nn.utils.get_total_norm(expected) < 5, "The step must not have been clipped."
    assert_close([(b - a) / 1e-2 for b, a in zip(before, after, strict=True)], expected, atol=2e-5, rtol=0)


@pytest.mark.parametrize("schedule", ["alternating", "nested"])
def test_a_stored_model_keeps_its_adversaries_on_the_logits(schedule):
    changes = {"adversary_input": "logits", "schedule": schedule, "adversary_epochs": 2, "lambda_adv": 0.1}
    member = finish(start(DATA, SMALL | changes | {"lr": 0.02}))
    network = load_network(network_bytes(member.network()))
    guesses = network.adversary_predictions(network.outputs(DATA.dev.features).h, DATA.dev.labels)[0]
    recalls = [np.mean(guesses[DATA.dev.groups == group] == group) for group in (0, 1)]
    assert np.mean(recalls) == pytest.approx(member.curves["dev_adversary_accuracy"][-1], abs=1e-6)
    assert np.mean(recalls) > 0.6


@pytest.mark.parametrize("seed", range(5))
def test_resampling_draws_each_row_as_often_as_its_weight_says(seed):
    rng = np.random.default_rng(seed)
    weights = (rng.exponential(size=50) * (rng.random(50) < 0.8)).astype(np.float32)
    generator, wanted = torch.Generator().manual_seed(seed), weights / weights.mean()
    counts = np.array([np.bincount(resample(weights, generator), minlength=50) for _ in range(300)])
    assert (counts >= np.floor(wanted)).all() and (counts <= np.ceil(wanted)).all()
    np.testing.assert_allclose(counts.mean(0), wanted, atol=0.1)


def test_a_resampled_epoch_has_equal_cells_of_unweighted_rows():
    train = make_dataset(400, skew=0.7).train
    sampler, generator = BatchSampler(400, TrainSettings(**SMALL)), torch.Generator().manual_seed(0)
    batches = sampler.batches([generator], [supervision_of(train, "balance")], torch.device("cpu"), [True])
    rows, labels, groups, *weights = (
        torch.cat(column, 1)[0].numpy() for column in zip(*batches, strict=True)
    )
    assert (train.labels[rows] == labels).all() and np.bincount(2 * train.labels + train.groups).min() < 40
    np.testing.assert_allclose(np.bincount(2 * labels + groups), 100, atol=12)
    np.testing.assert_allclose(weights, 1, rtol=1e-5)


def test_both_train_in_a_pack_as_they_do_alone():
    shared = SMALL | {"adversary_input": "logits", "reweight": "balance"}
    trials = [shared, shared | {"resample": True}, shared | {"width": 3, "adversary_sees_label": True}]
    keys = [pack_key(TrainSettings(**own), 4, on_gpu=False) for own in [*trials, SMALL]]
    assert keys[0] == keys[1] == keys[2] != keys[3]
    members = [start(DATA, own) for own in trials]
    Pack(members).run_epoch()
    alone = [start(DATA, own).run_epoch() for own in trials]
    assert [{name: curve[0] for name, curve in member.curves.items()} for member in members] == alone
    assert alone[0] != alone[1]


@pytest.mark.parametrize(
    ("changes", "name"),
    [
        ({"adversary_input": "logits"}, "single adversary on logits"),
        ({"adversary_input": "logits", "lambda_hsic": 1.0}, "adversary on logits + HSIC"),
        ({"adversary_input": "logits", "k": 0, "reweight": "balance", "resample": True}, "resampling"),
    ],
)
def test_a_trial_is_named_for_them(changes, name):
    assert method_name({key: setting.default for key, setting in all_settings().items()} | changes) == name

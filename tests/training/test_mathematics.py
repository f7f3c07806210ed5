import numpy as np
import pytest
import torch
from concept_erasure import LeaceEraser
from sklearn.linear_model import LogisticRegression
from torch.nn import functional
from torch.testing import assert_close

from fairfront_train.datasets.dataset import UNKNOWN
from fairfront_train.methods.base import NORMALIZATIONS
from fairfront_train.methods.leace import Leace
from fairfront_train.methods.mmd import frequencies, mmd_loss
from fairfront_train.models.normalizer import Normalizer
from fairfront_train.nn.adversaries import Adversaries, AdversaryConfig
from fairfront_train.nn.layers import Dropout, Rounding
from fairfront_train.nn.modes import training
from fairfront_train.training.batches import adversary_weights, task_weights
from tests.support import plain
from tests.support.datasets import fit_eraser


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("form", ["normalized", "printed"])
@pytest.mark.parametrize("shape", [(2, 5, 40), (4, 16, 9), (8, 3, 24), (3, 1, 7)])
def test_the_gram_form_equals_the_loop_over_pairs(form, shape):
    hidden = torch.randn(shape, requires_grad=True)
    config = AdversaryConfig(k=shape[0], hidden=[shape[1]], activation="tanh", groups=2, label_inputs=0)
    fast, slow = (
        Adversaries(1, config).difference_loss(hidden, form, torch.arange(len(hidden)))[0],
        plain.difference(list(hidden.mT), form),
    )
    assert_close(fast, slow)
    assert_close(torch.autograd.grad(fast, hidden), torch.autograd.grad(slow, hidden), rtol=1e-4, atol=1e-4)


def mmd(h, cells, count=64):
    """`cells` is strata × groups × rows."""
    drawn = frequencies(torch.randn(1, count, h.shape[1]), torch.tensor(h.shape[1]))
    return mmd_loss(h.T[None], cells.flatten(0, 1)[None], drawn, len(cells))[0]


def normalize_batch(h, kind):
    return Normalizer(NORMALIZATIONS[kind]())(h.T[None])[0].T.float()


def test_mmd_estimates_the_exact_kernel_distance():
    groups = torch.arange(80) % 2
    h = torch.randn(80, 4) + groups[:, None]
    found = mmd(h, functional.one_hot(groups).T[None].float(), 4000)
    bandwidths = torch.logspace(-1, 2, 100, base=2)[:, None, None]
    kernel = (-torch.cdist(h, h).square() / (2 * bandwidths**2)).exp().mean(0)
    contrast = (2 * groups - 1) / 40
    # Two samples of one distribution would be this far apart.
    chance = (1 - kernel.mean()) * (contrast @ contrast)
    # Each of two equal groups is half the distance from their mean.
    assert float(found) == pytest.approx(float(contrast @ kernel @ contrast - chance) / 4, rel=0.06)


@pytest.mark.parametrize("small_group", [3, 32])
def test_mmd_between_groups_that_do_not_differ_is_0_on_average_however_small_one_is(small_group):
    cells = functional.one_hot((torch.arange(64) < small_group).long()).T[None].float()
    found = torch.stack([mmd(torch.randn(64, 1), cells) for _ in range(300)])
    assert abs(found.mean()) < 0.2 * found.std()


def test_mmd_compares_groups_only_within_a_stratum_and_bears_empty_cells():
    h = torch.tensor([[0.0], [0.0], [3.0], [3.0], [3.0]] * 200, requires_grad=True)
    cells = functional.one_hot(torch.tensor([0, 1, 2, 3, 3] * 200), 6).T.view(3, 2, -1).float()
    within = mmd(h, cells)
    assert abs(within) < 1e-5 < 1e-3 < mmd(h, cells.sum(0, keepdim=True))
    assert torch.autograd.grad(within, h)[0].isfinite().all()


def test_whitening_gives_every_direction_unit_variance():
    rotation = torch.linalg.qr(torch.randn(4, 4)).Q
    h = (torch.randn(500, 4) * torch.tensor([5, 1, 0.1, 0.02])) @ rotation + 3
    assert_close(normalize_batch(h, "whiten").T.cov(correction=0), torch.eye(4), atol=1e-3, rtol=0)
    for kind in ("batch", "whiten"):
        finished = Normalizer(NORMALIZATIONS[kind]()).eval()
        finished.store(finished.method.statistics(h.T[None]))
        assert_close(finished(h[:3].T[None])[0].T.float(), normalize_batch(h, kind)[:3], atol=1e-4, rtol=0)


@pytest.mark.parametrize("kind", ["batch", "whiten"])
def test_constant_and_repeated_units_are_normalised_to_finite_values(kind):
    for column in torch.randn(200, 6, 1, generator=torch.Generator().manual_seed(0)):
        h = column * torch.tensor([1.0, 1.0, 0.0, 100.0, 1e6, 1e6, 3e6, 2.0])
        assert normalize_batch(h, kind).isfinite().all()


def test_rounding_leaves_no_trace_of_detail_and_passes_the_gradient():
    h = torch.tensor([-0.2, 0.2, 0.3, -0.8], requires_grad=True)
    rounded = Rounding(0.5)(h)
    assert rounded.detach().numpy().tobytes() == np.float32([0, 0, 0.5, -1]).tobytes()
    assert torch.autograd.grad(rounded.sum(), h)[0].tolist() == [1, 1, 1, 1]


@pytest.mark.parametrize("share", [0.1, 0.5, 0.95])
def test_dropout_drops_its_share_of_every_column_and_keeps_the_mean(share):
    with training(dropout := Dropout(share), [0]):
        dropped = dropout(torch.ones(20_001, 8))
    assert (dropped == 0).float().mean(0).tolist() == pytest.approx([share] * 8, abs=0.015)
    assert dropped.mean() == pytest.approx(1, abs=0.04)


def planted(groups):
    group = torch.arange(600) % groups
    return torch.randn(600, 8) @ torch.randn(8, 8) + 2 * torch.randn(groups, 8)[group], group


@pytest.mark.parametrize("groups", [2, 4])
def test_leace_equals_concept_erasure(groups):
    h, group = planted(groups)
    theirs = LeaceEraser.fit(
        h.double(),
        functional.one_hot(group).double(),
        shrinkage=False,
        constrain_cov_trace=False,
        svd_tol=1e-7,
    )
    new = torch.randn(20, 8)
    assert_close(
        fit_eraser(Leace(), h, group, torch.ones(600))(new),
        theirs(new.double()).float(),
        atol=1e-4,
        rtol=1e-4,
    )


def test_leace_defeats_a_linear_probe_despite_dead_units_and_rows_without_weight():
    h, group = planted(2)
    h = torch.cat([h, torch.zeros(600, 1), h[:, :1]], 1)
    weights = (torch.arange(600) < 500).float()
    erased = fit_eraser(Leace(), h, torch.where(weights > 0, group, UNKNOWN), weights)(h)[:500]
    assert LogisticRegression().fit(h, group).score(h, group) > 0.9
    assert abs(LogisticRegression().fit(erased, group[:500]).coef_).max() < 1e-3


@pytest.mark.parametrize("seed", range(5))
def test_weights_give_the_table_that_they_promise(seed):
    rng = np.random.default_rng(seed)
    labels = rng.choice(3, 900, p=[0.6, 0.3, 0.1])
    groups = np.where(rng.random(900) < 0.5, labels % 2, rng.integers(2, size=900))

    def table(weights):
        return np.bincount(labels * 2 + groups, weights).reshape(3, 2) / 900

    counts = table(None)
    assert table(task_weights(labels, groups, "independence")) == pytest.approx(
        np.outer(counts.sum(1), counts.sum(0))
    )
    assert table(task_weights(labels, groups, "balance")) == pytest.approx(np.full((3, 2), 1 / 6))
    assert table(adversary_weights(groups, np.ones(900))).sum(0) == pytest.approx([0.5, 0.5])


@pytest.mark.parametrize("reweight", ["none", "independence", "balance"])
def test_rows_of_unknown_group_weigh_on_the_task_and_not_on_the_adversary(reweight):
    labels, groups = np.array([0, 0, 0, 1, 1, 2]), np.array([0, 2, UNKNOWN, 0, 0, UNKNOWN])
    task = task_weights(labels, groups, reweight)
    assert (task > 0).all() and task.mean() == pytest.approx(1)
    assert ((adversary_weights(groups, task) == 0) == (groups == UNKNOWN)).all()


@pytest.mark.parametrize("reweight", ["none", "independence", "balance"])
def test_a_sample_weight_of_three_counts_as_three_rows(reweight):
    labels, groups, counts = np.random.default_rng(0).integers([[0], [0], [1]], [[3], [2], [4]], (3, 200))
    weighted = task_weights(labels, groups, reweight, counts / counts.mean())
    repeated = task_weights(labels.repeat(counts), groups.repeat(counts), reweight)
    assert weighted / len(weighted) == pytest.approx(repeated[counts.cumsum() - 1] * counts / counts.sum())


@pytest.mark.parametrize("whitens", [True, False])
def test_the_gradient_of_a_normalisation_equals_a_plain_forms_in_float64(whitens):
    rotation, pull = torch.linalg.qr(torch.randn(5, 5)).Q, torch.randn(2, 5, 200)
    h = (rotation @ (torch.randn(2, 5, 200) * torch.logspace(0, -3, 5)[:, None]) + 1).requires_grad_()
    mixing = (torch.ones(5, 5) if whitens else torch.eye(5)).double().expand(2, 5, 5)
    centred = h.double() - h.double().mean(2, keepdim=True)
    factor = torch.linalg.cholesky(centred @ centred.mT / 200 * mixing + 1e-7 * torch.eye(5))
    expected, found = (
        torch.autograd.grad((white * pull).sum(), h)[0]
        for white in (
            torch.linalg.solve(factor, centred),
            Normalizer(NORMALIZATIONS["whiten" if whitens else "batch"]())(h),
        )
    )
    assert_close(found, expected, rtol=0, atol=1e-5 * expected.abs().max().item())

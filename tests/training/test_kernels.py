"""The compiled kernels beside numpy and torch. tests/training/test_step.py holds them to a plain loop."""

from functools import partial

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from fairfront_train.kernels.compiling import kernel
from fairfront_train.kernels.first_layer import gather
from fairfront_train.kernels.perceptron import cross_entropy
from fairfront_train.kernels.products import NOTHING, dots, product, transpose, workspace
from fairfront_train.settings.methods.mmd import frequencies, mmd_loss
from fairfront_train.training import step
from fairfront_train.training.compiled import penalties
from fairfront_train.training.kinds import Kinds
from fairfront_train.training.pack import Pack
from fairfront_train.training.stacked import StackedNetwork
from tests.support.datasets import SMALL, make_dataset, start


def fenced(rng, rows, columns):
    """A random matrix in the middle of a larger one of NaN, which any stray read or write would show."""
    whole = np.full((rows + 12, columns + 40), np.nan, np.float32)
    inner = whole[6:-6, 19:-21]
    inner[:] = rng.normal(size=inner.shape)
    return inner, whole


def assert_filled(inner, whole, expected):
    np.testing.assert_allclose(inner, expected, rtol=1e-4, atol=1e-4)
    assert np.isfinite(whole).sum() == inner.size


@pytest.mark.parametrize("seed", range(30))
def test_products_of_any_size_equal_numpys_and_stay_within_their_matrices(seed):
    rng = np.random.default_rng(seed)
    rows, inner, columns = rng.integers(1, 20), rng.integers(1, 20), 16 * rng.integers(1, 4)
    left = fenced(rng, rows, inner)[0] if seed % 2 else fenced(rng, inner, rows)[0].T
    right, (out, whole) = fenced(rng, inner, columns)[0], fenced(rng, rows, columns)
    start = [NOTHING, fenced(rng, rows, 1)[0], fenced(rng, rows, columns)[0]][seed % 3]
    sums, gated = left @ right + (start if start.size else 0), seed % 5 < 2
    expected = sums * np.where((out if gated else sums) > 0, 2, 0.25)
    product(left, right, start, out, 2, 0.25, gated)
    assert_filled(out, whole, expected)

    for second, symmetric in ((right, False), (out, True)):
        found = fenced(rng, rows, len(second))
        dots(out, second, found[0], symmetric)
        assert_filled(*found, out.astype(float) @ second.T)


@pytest.mark.parametrize("seed", range(30))
def test_a_transpose_of_any_size_stays_within_its_matrix(seed):
    rng = np.random.default_rng(seed)
    rows, columns = rng.choice([1, 15, 16, 17, 32, 45], 2)
    source = fenced(rng, rows, columns)[0] if seed % 5 else fenced(rng, columns, rows)[0].T
    found = fenced(rng, columns, rows)
    transpose(source, found[0])
    assert_filled(*found, source.T)


@pytest.mark.parametrize("width", [1, 15, 16, 17, 63, 64, 65, 70, 128, 150])
@pytest.mark.parametrize("threshold", [0, 100])
def test_the_first_layer_lists_each_input_that_is_neither_zero_nor_dropped(width, threshold):
    rng = np.random.default_rng(width)
    table, rows = rng.choice(np.float32([0, 0, -1, 2, np.nan]), (30, width)), rng.integers(30, size=20)
    draws, ends = rng.integers(256, size=(20, width), dtype=np.uint8), np.zeros(21, np.int32)
    columns, values = np.empty(20 * width + 1, np.int32), np.empty(20 * width + 1, np.float32)
    gather(table, rows, draws, threshold, ends, columns, values)
    counted = (table[rows] != 0) & (draws >= threshold)
    assert np.array_equal(np.diff(ends), counted.sum(1))
    assert np.array_equal(columns[: ends[-1]], counted.nonzero()[1])
    np.testing.assert_array_equal(values[: ends[-1]], table[rows][counted])


@pytest.mark.parametrize(("groups", "spread"), [(2, 1), (2, 300), (7, 10)])
def test_cross_entropy_and_its_gradient_equal_torchs(groups, spread):
    generator = torch.Generator().manual_seed(0)
    logits = (torch.randn(groups, 48, generator=generator) * spread).requires_grad_()
    targets = torch.rand(groups, 48, generator=generator) * (torch.arange(48) % 5 > 0)
    expected, errors = -(logits.double().log_softmax(0) * targets).sum(), logits.detach().numpy().copy()
    assert cross_entropy(errors, targets.numpy(), workspace(2, 48), True) == pytest.approx(expected.item())
    assert_close(torch.from_numpy(errors), torch.autograd.grad(expected, logits)[0], rtol=0, atol=2e-6)


@pytest.mark.parametrize("wild", [np.nan, np.inf])
@pytest.mark.parametrize("group", [0, 1])
def test_a_logit_that_is_not_finite_shows_in_the_loss(wild, group):
    logits = np.zeros((2, 16), np.float32)
    logits[group, 3] = wild
    assert not np.isfinite(cross_entropy(logits, np.ones((2, 16), np.float32), workspace(2, 16), True))


def mmd_arguments(width, spread, strata=3, groups=4):
    torch.manual_seed(width)
    h, cells = torch.randn(2, width, 64) * spread, torch.randint(strata * groups - 1, (2, 1, 64))
    weights = torch.zeros(2, strata * groups, 64).scatter_(1, cells, torch.rand(2, 1, 64))
    return h.requires_grad_(), weights, frequencies(torch.randn(2, 64, width), width**-0.5), strata


@pytest.mark.parametrize(("width", "spread"), [(1, 1), (5, 1), (32, 0.3), (1, 50)])
def test_the_mmd_and_its_gradient_equal_torchs(width, spread):
    arguments, found = mmd_arguments(width, spread), []
    for function in (penalties.mmd_loss, mmd_loss):
        losses = function(*arguments)
        found.append([losses, *torch.autograd.grad(losses @ torch.tensor([1.0, -3.0]), arguments[0])])
    assert_close(*found, rtol=1e-4, atol=1e-6)


def test_the_mmd_of_a_huge_h_is_finite():
    assert (penalties.mmd_loss(*mmd_arguments(2, 1e15)) < 2).all()


def whitening_network(widths, normalizations):
    own = [
        {"width": width, "normalization": kind, "rounding": rounding}
        for width, kind, rounding in zip(widths, normalizations, (0.0, 0.5, 0.0), strict=True)
    ]
    network = Pack([start(make_dataset(150), SMALL | settings) for settings in own])._network
    assert network._normalizer is not None
    used = torch.arange(network.width)[:, None] >= network.width - torch.tensor(widths)[:, None, None]
    return network, used


@pytest.mark.parametrize("widths", [(2, 5, 8), (9, 17, 32)])
def test_whitening_and_its_gradient_equal_torchs(widths):
    network, used = whitening_network(widths, ("whiten", "whiten", "batch"))
    torch.manual_seed(0)
    h, sample, errors = (torch.randn(3, network.width, rows) * used for rows in (160, 96, 160))
    # Units that are correlated, far from zero and of unlike sizes.
    h = (
        (h + h.sum(1, keepdim=True) + 3) * torch.logspace(-2, 2, network.width)[:, None] * used
    ).requires_grad_()
    found = []
    for normalize in (network.normalize, partial(StackedNetwork.normalize, network)):
        white = normalize(h)
        (gradient,) = torch.autograd.grad(white, h, errors)
        found.append([white, gradient * h.std(2, keepdim=True), normalize(h.detach(), sample)])
    assert_close(*found, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("wild", [np.nan, np.inf])
def test_whitening_bears_constant_and_duplicate_units_and_keeps_a_divergence_to_its_member(wild):
    network, _ = whitening_network((8, 8, 8), ["whiten"] * 3)
    h = torch.randn(3, 1, 64, generator=torch.Generator().manual_seed(0)).repeat(1, 8, 1) * 1e6
    h[1], h[2, 0, 0] = 5.0, wild
    white = network.normalize(h)
    assert white.isfinite().flatten(1).all(1).tolist() == [True, True, False]
    assert white[0, 0].std(correction=0).item() == pytest.approx(1) and not white[1].any()


CHOICES = {
    "k": [1, 2, 3],
    "capacity": [3, 20, 32],
    "width": [3, 8],
    "lambda_diff": [0.0, 0.7],
    "lambda_mmd": [0.0, 5.0],
    "adversary_sees_label": [False, True],
    "adversary_reduction": ["mean", "sum"],
    "input_dropout": [0.0, 0.3],
    "dropout": [0.0, 0.2],
    "representation_dropout": [0.0, 0.2],
}


@pytest.mark.parametrize(
    "shared",
    [
        {"layers": 1},
        {"hidden": 70, "adversary_layers": 1},
        {"layers": 4, "adversary_layers": 3, "adversary_activation": "first_only"},
        {"adversary_input": "logits", "head_hidden": 5},
        {"normalization": "whiten"},
    ],
    ids=str,
)
def test_an_epoch_is_the_same_with_kernels_as_in_torch(monkeypatch, shared):
    rng, data, found = np.random.default_rng(0), make_dataset(150, classes=3, groups=3, unknown=0.1), []
    # Most of a table's inputs are zero.
    data.train.features.flags.writeable = True
    data.train.features[rng.random(data.train.features.shape) < 0.6] = 0
    drawn = [{name: rng.choice(values).item() for name, values in CHOICES.items()} for _ in range(5)]
    for kinds in (step.kinds_for, lambda *_: Kinds()):
        monkeypatch.setattr(step, "kinds_for", kinds)
        pack = Pack([start(data, SMALL | shared | own, seed=seed) for seed, own in enumerate(drawn)])
        names = [type(part).__name__ for part in (pack._network, pack._adversaries)]
        assert [name.startswith("Compiled") for name in names] == [not found] * 2
        assert not pack.run_epoch()
        # Adam's first moments are sums of the gradients.
        moments = [
            own.state_dict()[: len(own.parameters)] for m in pack.members for own in m.optimizers.values()
        ]
        found.append([[member.curves for member in pack.members], moments])
    assert_close(*found, rtol=1e-3, atol=1e-5)


def test_a_kernel_is_compiled_where_no_cache_can_be_written():
    # Numba has no place for the cache of a function that has no file, either.
    scope = {}
    exec("def twice(count: int) -> int: return 2 * count", scope)
    assert kernel(scope["twice"])(21) == 42

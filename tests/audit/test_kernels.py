"""The audit's products, searches and sums beside numpy, scipy and torch."""

import numpy as np
import pytest
import torch
from scipy.spatial import KDTree
from torch.testing import assert_close

from fairfront_train.audit.attackers.nearest import _in_a_tree
from fairfront_train.audit.exposure import _running_totals
from fairfront_train.audit.kernels.neighbours import arrange
from fairfront_train.audit.kernels.perceptron import cross_entropy
from fairfront_train.audit.kernels.products import dots, product
from fairfront_train.audit.problem import distinct_rows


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
    start = fenced(rng, rows, 1)[0] if seed % 3 else left[:0, :0]
    sums, gated = left @ right + (start if start.size else 0), seed % 5 < 2
    expected = sums * np.where((out if gated else sums) > 0, 2, 0.25)
    product(left, right, start, out, 2, 0.25, gated)
    assert_filled(out, whole, expected)

    found = fenced(rng, rows, inner)
    dots(out, right, found[0])
    assert_filled(*found, out.astype(float) @ right.T)


@pytest.mark.parametrize(("groups", "spread"), [(2, 1), (2, 300), (7, 10)])
def test_the_gradient_of_cross_entropy_equals_torchs(groups, spread):
    generator = torch.Generator().manual_seed(0)
    logits = (torch.randn(groups, 48, generator=generator) * spread).requires_grad_()
    targets = torch.rand(groups, 48, generator=generator) * (torch.arange(48) % 5 > 0)
    expected, errors = -(logits.double().log_softmax(0) * targets).sum(), logits.detach().numpy().copy()
    cross_entropy(errors, targets.numpy())
    assert_close(torch.from_numpy(errors), torch.autograd.grad(expected, logits)[0], rtol=0, atol=2e-6)


CLOUDS = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "grid": lambda rng, shape: rng.integers(-3, 4, shape),
    "line": lambda rng, shape: np.sort(rng.normal(size=shape[0]))[:, None] * np.ones(shape),
    "heavy tails": lambda rng, shape: rng.standard_cauchy(shape) ** 3,
    "one point": lambda rng, shape: np.ones(shape),
}


@pytest.mark.parametrize("cloud", CLOUDS)
@pytest.mark.parametrize("rows", [1, 16, 17, 31, 33, 256, 257, 4097])
def test_the_tree_finds_the_same_neighbours_as_scipys(cloud, rows):
    rng = np.random.default_rng(rows)
    width, count = rng.integers(2, 9), min(rows, 32)
    points, new = (CLOUDS[cloud](rng, (size, width)).astype(np.float32) for size in (rows, 100))
    distances, nearest = _in_a_tree(points, count)(new)
    np.testing.assert_allclose(distances, KDTree(points).query(new, np.arange(1, count + 1))[0], rtol=1e-5)
    np.testing.assert_allclose(distances, np.linalg.norm(points[nearest] - new[:, None], axis=2), rtol=1e-5)
    assert all(len(set(own)) == count for own in nearest)


def test_the_tree_refuses_what_it_cannot_order():
    finite, wild = np.zeros((40, 2)), np.full((40, 2), np.nan)
    for points, new in ((wild, finite), (finite, wild)):
        with pytest.raises(ValueError, match="NaN"):
            _in_a_tree(points, 32)(new)


@pytest.mark.parametrize("cloud", ["normal", "grid"])
def test_the_leaves_of_a_single_column_do_not_overlap(cloud):
    x, order = CLOUDS[cloud](np.random.default_rng(0), (992, 1)).astype("f"), np.arange(992, dtype=np.int32)
    arrange(x, order)
    assert np.array_equal(np.sort(x[order].reshape(-1, 16)).ravel(), np.sort(x[:, 0]))


@pytest.mark.parametrize("kind", [np.uint8, np.float32, np.float64])
@pytest.mark.parametrize(("rows", "width"), [(0, 2), (1, 1), (500, 1), (500, 3), (2000, 7), (50, 300)])
def test_distinct_rows_are_those_of_numpy_in_order_of_appearance(kind, rows, width):
    rng = np.random.default_rng(width)
    x = rng.integers(3, size=(width, 1 + rows // 2)).astype(kind)[:, rng.integers(1 + rows // 2, size=rows)].T
    first, number = distinct_rows(x)
    assert np.array_equal(first, np.sort(np.unique(x, axis=0, return_index=True)[1]))
    assert np.array_equal(x[first[number]], x)


@pytest.mark.parametrize("draws", [1, 2, 37])
def test_running_totals_are_sums_of_the_kept_rows_up_to_each_step(draws):
    rng = np.random.default_rng(draws)
    kinds, step, weights = rng.integers(6, size=300), rng.integers(9, size=300), rng.random((300, draws), "f")
    is_kept = (rng.random(300) < 0.7) & (step < 8)
    found = _running_totals(kinds, step, np.flatnonzero(is_kept), 3, weights)
    assert found.shape == (2, 3, 8, draws)
    for right, group, last in np.ndindex(2, 3, 8):
        expected = weights[is_kept & (kinds == 2 * group + right) & (step <= last)].sum(0, np.float64)
        np.testing.assert_allclose(found[right, group, last], expected, rtol=1e-6)

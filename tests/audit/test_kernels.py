"""The audit's searches and sums beside scipy and numpy."""

import numpy as np
import pytest
from scipy.spatial import KDTree

from fairfront_train.audit.attackers.nearest import _in_a_tree
from fairfront_train.audit.exposure import _running_totals
from fairfront_train.audit.kernels.hashing import number_rows
from fairfront_train.audit.kernels.neighbours import arrange
from fairfront_train.audit.problem import distinct_rows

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


def test_rows_that_meet_in_a_full_table_stay_apart():
    x, found = np.arange(200, dtype=np.uint32).reshape(100, 2), np.empty((2, 100), np.int64)
    assert number_rows(x, np.zeros(101, np.int32), found) == 100
    assert (found == np.arange(100)).all()


@pytest.mark.parametrize("draws", [1, 2, 37])
def test_running_totals_are_sums_of_the_kept_rows_up_to_each_step(draws):
    rng = np.random.default_rng(draws)
    kinds, step, weights = rng.integers(6, size=300), rng.integers(9, size=300), rng.random((300, draws), "f")
    is_kept = (rng.random(300) < 0.7) & (step < 8)
    found = _running_totals(kinds, step, np.flatnonzero(is_kept), 3, weights)
    assert found.shape == (2, 3, 8, draws)
    for right, group, last in np.ndindex(2, 3, 8):
        expected = weights[is_kept & (kinds == 2 * group + right) & (step <= last)].sum(0, np.float64)
        np.testing.assert_allclose(found[right, group, last], expected)

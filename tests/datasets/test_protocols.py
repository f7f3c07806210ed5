import numpy as np
import pandas as pd
import pytest

from fairfront.api.data import inspect
from fairfront.reporting.terminal.data import describe
from fairfront.spec.schema import build_spec
from fairfront_train.datasets.labels.annotations import read_with_roles
from fairfront_train.datasets.labels.rows import assign_rows
from fairfront_train.datasets.splitting.splits import DEV, TEST, TRAIN
from fairfront_train.errors import InputError
from tests.support.tables import load_frame, spec_for, warning


def cells(sizes, seed=0):
    """Shuffled rows with these label × group counts. Class c1 is the positive one of two."""
    random = np.random.default_rng(seed)
    labels, groups = np.divmod(
        random.permutation(np.repeat(range(np.size(sizes)), np.ravel(sizes))), len(sizes[0])
    )
    return pd.DataFrame(
        {
            "x": random.random(len(labels)),
            "hired": [f"c{n}" for n in labels],
            "sex": [f"g{n}" for n in groups],
        }
    )


def assign(frame, seed=0, **keys):
    spec = spec_for("", **keys)
    return assign_rows(*read_with_roles(frame, spec), spec, seed)


def counts(assignment, split):
    return assignment.cell_counts(assignment.rows(split))


@pytest.mark.parametrize("seed", range(24))
def test_properties_of_any_protocol(seed):
    random = np.random.default_rng(seed)
    shape = (2, 2) if seed % 2 else tuple(random.integers(2, 5, 2))
    frame = cells(random.integers(150, 400, shape), seed)
    frame.loc[random.random(len(frame)) < 0.03, "sex"] = None
    frame["person"] = random.integers(0, len(frame) // 3, len(frame))
    frame["part"] = np.array(["train", "train", "train", "dev", "test"])[frame["person"] % 5]
    keys = ({"group_by": "person"} if seed % 3 == 0 else {}) | ({"split": "part"} if seed % 4 < 2 else {})
    skew = round(random.uniform(0.05, 0.95), 2)
    balanced = assign(frame, seed, skew=0.5, **keys)
    largest = assign(frame, seed, skew=skew, **keys)
    size = int(random.integers(40, len(largest.rows(TRAIN))))
    smaller = assign(frame, seed, skew=skew, train_rows=size, balanced_attacker=True, **keys)

    assert np.ptp(counts(balanced, TRAIN)) <= 1
    for assignment in (largest, smaller):
        for split in (DEV, TEST):
            assert np.array_equal(assignment.rows(split), balanced.rows(split))
            assert np.ptp(counts(assignment, split)) == 0
        assert (assignment.groups[assignment.kept] >= 0).all()
        assert len(assignment.kept) + sum(assignment.dropped.values()) == len(frame)
        train = counts(assignment, TRAIN)
        assert np.ptp(train.sum(axis=1)) <= 1
        labels, groups = np.indices(shape)
        weights = np.where((labels - (shape[0] == 2) - groups) % min(shape) == 0, skew, 1 - skew)
        expected = weights / weights.sum(axis=1, keepdims=True) * train.sum(axis=1, keepdims=True)
        assert np.abs(train - expected).max() < 1
    assert len(smaller.rows(TRAIN)) == size
    with pytest.raises(InputError, match=f"train_rows: {len(largest.rows(TRAIN))}`"):
        assign(frame, seed, skew=skew, train_rows=len(largest.rows(TRAIN)) + 1, **keys)

    spare = [] if smaller.spare_rows is None else [smaller.spare_rows]
    for rows in (smaller.attack_rows, *spare):
        assert np.ptp(smaller.cell_counts(rows)) == 0
        assert smaller.cell_counts(rows).sum() == len(set(rows)) > 0
    assert not set(smaller.kept).intersection(*spare or [[]])
    learnt_from = np.concatenate([smaller.rows(TRAIN), smaller.attack_rows, *spare])
    units = frame["person"].to_numpy() if "group_by" in keys else np.arange(len(frame))
    sides = [set(units[rows]) for rows in (learnt_from, smaller.rows(DEV), smaller.rows(TEST))]
    assert sum(map(len, sides)) == len(set.union(*sides))
    if "split" in keys:
        for name, rows in (("train", learnt_from), ("dev", smaller.rows(DEV)), ("test", smaller.rows(TEST))):
            assert set(frame["part"].iloc[rows]) == {name}


def test_the_large_cells_are_the_positive_class_with_the_first_group():
    frame = cells([[500, 500], [500, 500]])
    assert counts(assign(frame, skew=0.8, train_rows=100), TRAIN).tolist() == [[10, 40], [40, 10]]
    assert counts(assign(frame, skew="20/80", train_rows=100), TRAIN).tolist() == [[40, 10], [10, 40]]
    assert counts(assign(frame, skew=0.8, train_rows=100, positive="c0"), TRAIN).tolist() == [
        [40, 10],
        [10, 40],
    ]
    assert counts(assign(frame, skew=1, train_rows=100), TRAIN).tolist() == [[0, 50], [50, 0]]


def test_rows_that_dev_and_test_do_not_need_may_train():
    assignment = assign(cells([[100, 1000], [1000, 100]]), skew=1)
    assert counts(assignment, TEST).tolist() == [[15, 15], [15, 15]]
    assert counts(assignment, TRAIN).tolist() == [[0, 970], [970, 0]]


def test_train_does_not_depend_on_given_test_rows():
    train, test = cells([[200, 300], [300, 200]]).assign(part="train"), cells([[40, 50], [60, 70]])
    keys = {"skew": 0.7, "train_rows": 200, "balanced_attacker": True, "split": "part"}
    one, other = (assign(pd.concat([train, test[:n].assign(part="test")]), **keys) for n in (220, 90))
    for split in (TRAIN, DEV):
        assert np.array_equal(one.rows(split), other.rows(split))
    assert np.array_equal(one.attack_rows, other.attack_rows)


def test_train_rows_alone_samples_train_and_touches_nothing_else():
    frame = cells([[1400, 400], [190, 10]])
    whole, sample = assign(frame), assign(frame, train_rows=140)
    for split in (DEV, TEST):
        assert np.array_equal(whole.rows(split), sample.rows(split))
    assert set(assign(frame, train_rows=50).rows(TRAIN)) < set(sample.rows(TRAIN)) < set(whole.rows(TRAIN))
    assert len(sample.rows(TRAIN)) == 140
    assert np.abs(counts(sample, TRAIN) - counts(whole, TRAIN) / 10).max() < 2
    assert counts(sample, TRAIN).min() == 1


def test_attackers_get_balanced_rows_of_a_train_split_that_came_skewed():
    held = [cells([[30, 30], [30, 30]]).assign(part=name) for name in ("dev", "test")]
    frame = pd.concat([cells([[50, 200], [200, 50]]).assign(part="train"), *held], ignore_index=True)
    loaded = load_frame(frame, split="part", balanced_attacker=True)
    dataset = loaded.dataset
    assert (len(dataset.train), len(dataset.dev), dataset.spare) == (500, 120, None)
    assert np.bincount(2 * dataset.attack.labels + dataset.attack.groups).tolist() == [50] * 4
    assert warning(loaded, "200 rows", "may miss leakage")
    assert len(load_frame(frame, split="part", skew=0.8).dataset.train) == 500


def test_inspect_shows_the_cells_of_train():
    summary = inspect(
        cells([[500, 500], [500, 500]]), label="hired", protected="sex", skew="80/20", train_rows=100
    )
    assert summary["protocol"]["train"] == {"c0": {"g0": 10, "g1": 40}, "c1": {"g0": 40, "g1": 10}}
    assert summary["dropped"] == {"not needed in train": 1300}
    assert "c1 × g0 40, c1 × g1 10 (skew 0.8; at most 874 rows)" in describe(summary)


@pytest.mark.parametrize("written", [0.8, "0.8", "80/20", "80 / 20", "4:1", "80%", "40/10/10/40"])
def test_spellings_of_a_skew_are_one_spec(written):
    assert build_spec("t.csv", {"label": "y", "protected": "z", "skew": written}).to_json()["skew"] == 0.8


@pytest.mark.parametrize("written", [80, -0.1, "0/0", "high", "", "nan", "inf/1", "40/10/40/10", "1/2/3"])
def test_a_skew_that_is_no_ratio_is_refused(written):
    with pytest.raises(InputError, match="such as 80/20"):
        build_spec("t.csv", {"label": "y", "protected": "z", "skew": written})


def test_an_empty_cell_is_named():
    with pytest.raises(InputError, match="no dev row is both 'c0' and 'g1', and `skew` needs"):
        assign(cells([[100, 0], [100, 100]]), skew=0.5)


@pytest.mark.parametrize("rows", [0, 3])
def test_too_few_train_rows_are_refused(rows):
    with pytest.raises(InputError, match="`train_rows` is"):
        assign(cells([[100, 100], [100, 100]]), skew=0.5, train_rows=rows)

import json

import numpy as np
import pandas as pd
import pytest

from fairfront_train.datasets.dataset import UNKNOWN
from fairfront_train.datasets.splitting.splits import DEV, TEST, TRAIN, stratified_group_split
from fairfront_train.errors import InputError
from tests.support.tables import assert_same_study, cycle, load, load_frame, people, warning, write

SHARES = {DEV: 0.15, TEST: 0.15}
PARTS = ["train"] * 80 + ["dev"] * 20 + ["test"] * 20


@pytest.mark.parametrize("seed", range(20))
def test_every_cell_is_split_in_proportion(seed):
    random = np.random.default_rng(seed)
    cells = random.choice(12, 2000, p=random.dirichlet(np.full(12, 0.4)))
    splits = stratified_group_split(cells, None, SHARES, seed)
    for cell in np.unique(cells):
        counts = np.bincount(splits[cells == cell], minlength=3)
        assert counts[TRAIN] > 0
        assert counts.sum() < 3 or counts.min() > 0
        assert np.abs(counts[1:] - 0.15 * counts.sum()).max() <= 2


@pytest.mark.parametrize("seed", range(20))
def test_a_person_stays_in_one_split(seed):
    random = np.random.default_rng(seed)
    persons = random.zipf(1.3, 3000) % 600
    splits = stratified_group_split(random.integers(2, size=3000) * 2 + persons % 2, persons, SHARES, seed)
    assert pd.Series(splits).groupby(persons).nunique().max() == 1
    assert np.abs(np.bincount(splits) / 3000 - [0.7, 0.15, 0.15]).max() < 0.07


def test_the_seed_decides_the_split():
    first, again, other = (load_frame(people(), seed=seed).dataset.test.rows.tolist() for seed in (1, 1, 2))
    assert first == again != other


def test_roles_are_never_inputs_and_long_ids_stay_apart():
    frame = people(part=PARTS, who=[str(10**18 + row // 2) for row in range(120)])
    loaded = load_frame(frame, split="part", group_by="who")
    assert list(loaded.summary["features"]) == ["age", "pay", "job"]
    assert loaded.dataset.dev.rows.tolist() == list(range(80, 100))
    assert np.bincount(loaded.dataset.train.persons).tolist() == [2] * 40


def test_a_person_in_two_given_splits_is_refused():
    with pytest.raises(InputError, match="'who' '0' is in both train and dev"):
        load_frame(people(part=PARTS, who=cycle(*range(80))), split="part", group_by="who")


def test_files_for_each_split_are_a_split_column(tmp_path):
    frame = people()
    frame[80:100].to_parquet(tmp_path / "dev.parquet")
    files = {
        "test": write(tmp_path / "test.csv", frame[100:].assign(hired=frame.hired + ".").iloc[:, ::-1]),
        "train": write(tmp_path / "train.csv", frame[:80]),
        "validation": tmp_path / "dev.parquet",
    }
    assert_same_study(load(files), load_frame(frame.assign(part=PARTS), split="part"))
    write(files["test"], frame[100:].drop(columns="pay"))
    with pytest.raises(InputError, match=r"test\.csv has no column 'pay'"):
        load(files)


def test_a_missing_dev_split_comes_out_of_train():
    loaded = load_frame(people(part=["Training"] * 100 + ["TEST"] * 20), split="part")
    assert loaded.summary["splits"] == {"train": 85, "dev": 15, "test": 20}
    assert loaded.dataset.test.rows.min() == 100


def test_an_unknown_split_is_refused():
    with pytest.raises(InputError, match=r"row 120: 'part' \(`split`\) holds 'tets'"):
        load_frame(people(part=[*PARTS[:-1], "tets"]), split="part")


@pytest.mark.parametrize("parts", [PARTS, ["train"] * 100 + ["test"] * 20])
def test_nothing_the_search_sees_depends_on_test_rows(parts):
    frame = people(part=parts, who=[f"p{row:03}" for row in range(120)], rare=["x"] * 100 + ["y"] * 20)
    changed = frame.copy()
    changed.loc[100:, ["age", "pay", "job", "hired", "rare"]] = [999, np.nan, "astronaut", "YES", "z"]
    changed.loc[110:, ["sex", "who"]] = ["Another", "a"]
    one, other = (load_frame(table, split="part", group_by="who") for table in (frame, changed))
    assert one.dataset.schema == other.dataset.schema
    assert json.dumps(one.preprocessor.to_json()) == json.dumps(other.preprocessor.to_json())
    for split in ("train", "dev"):
        for name, array in vars(getattr(one.dataset, split)).items():
            np.testing.assert_array_equal(array, getattr(getattr(other.dataset, split), name))
    assert warning(other, "10 dev or test rows are in groups", "no train row")


def test_inputs_are_standardised_by_train_alone():
    frame = people(part=PARTS)
    frame.loc[80:, "pay"] += 50_000
    dataset = load_frame(frame, split="part", features=["pay"]).dataset
    expected = (frame.pay - frame.pay[:80].mean()) / frame.pay[:80].std(ddof=0)
    np.testing.assert_allclose(dataset.dev.features[:, 0], expected[80:100], rtol=1e-5)


def test_a_class_that_train_lacks_is_refused_not_dropped():
    with pytest.raises(InputError, match="row 120: the class 'maybe' of 'hired' is in no train row"):
        load_frame(people(part=PARTS, hired=[*cycle("no", "yes", rows=119), "maybe"]), split="part")


def test_a_row_lacking_one_protected_column_keeps_the_other():
    loaded = load_frame(people(race=cycle("a", "b", None)), protected=["sex", "race"])
    train = loaded.dataset.train
    assert loaded.dataset.schema.groups == ["Female & a", "Female & b", "Male & a", "Male & b"]
    assert (train.groups == UNKNOWN).tolist() == (train.rows % 3 == 2).tolist()
    assert train.attributes[:, 0].tolist() == (train.rows % 2).tolist()


def test_nine_tenths_of_the_attribute_may_be_missing(tmp_path):
    frame = people(1000, sex=["f", "m"] * 50 + [None] * 900)
    loaded = load(write(tmp_path / "t.csv", frame))
    assert loaded.summary["rows"] == 1000
    assert warning(loaded, "900 rows (90.0%) have no protected group")
    assert set(loaded.dataset.dev.groups) == {UNKNOWN, 0, 1}


def test_eight_rows_of_four_classes_are_described_but_not_trained_on(tmp_path):
    frame = people(8, hired=list("aabbccdd"))
    assert load_frame(frame).summary["counts"]["a"] == {"Female": 1, "Male": 1}
    with pytest.raises(InputError, match="Too few rows"):
        load(write(tmp_path / "t.csv", frame))


def test_28_numbered_classes_are_classes(tmp_path):
    loaded = load(write(tmp_path / "t.csv", people(560, hired=np.arange(560) // 20)))
    assert loaded.preprocessor.label_values == list(range(28))
    assert len(set(loaded.dataset.dev.labels)) == 28


def test_small_and_absent_cells_are_reported_with_their_counts():
    frame = people(part=PARTS)
    frame.loc[:3, "sex"] = "Other"
    loaded = load_frame(frame, split="part")
    assert warning(loaded, "No dev row is in the group 'Other'")
    assert warning(loaded, "no × Other (dev 0, test 0)", "yes × Male (dev 5, test 5)")
    assert not load_frame(people(1000)).summary["warnings"]


def test_duplicates_across_splits_are_counted():
    frame = people(part=PARTS)
    frame.iloc[100:104, :5] = frame.iloc[:4, :5]
    assert warning(load_frame(frame, split="part"), "Duplicate rows across splits: 4 test rows (20.0%)")

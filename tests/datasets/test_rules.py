"""Codes, identifiers, signs and years, under the latest reading rules and under the first."""

import sys

import numpy as np
import pandas as pd
import pytest
import yaml

from fairfront_train.datasets.cells.rules import FIRST
from fairfront_train.datasets.labels.annotations import read_annotations
from fairfront_train.datasets.load import prepare
from fairfront_train.datasets.memory import snapshot
from fairfront_train.datasets.preprocessor import Preprocessor
from fairfront_train.errors import InputError
from tests.support.tables import assert_same_study, cycle, load, load_frame, people, spec_for, warning


def both(frame, **keys):
    return load_frame(frame, **keys), prepare(frame, spec_for("", **keys), seed=0, rules=FIRST)


def test_declared_codes_stay_distinct():
    codes = ["041", "41", "715.9", "715.90"]
    frame = people(job=cycle(*codes), sex=np.repeat(codes, 30), hired=cycle(*codes, "41"))
    now, first = both(frame, categorical=["job", "sex", "hired"])
    assert now.preprocessor.features[1].categories == now.dataset.schema.groups == codes
    assert now.preprocessor.label_values == codes
    assert first.preprocessor.features[1].categories == ["41", "715.9"]
    assert len(first.dataset.schema.groups) == len(first.dataset.schema.classes) == 2


def test_a_setting_names_a_code_by_its_spelling():
    frame = people(hired=cycle("1.1", "1.1", "1.10", "1.10"))
    assert load_frame(frame, categorical=["hired"], positive="1.1").summary["positive"] == "1.1"
    with pytest.raises(InputError, match="Put the code in quotes"):
        load_frame(frame, categorical=["hired"], positive=1.1)


def test_ids_always_stay_distinct():
    now, first = both(people(who=[f"{row // 2:0{1 + 3 * (row % 2)}}" for row in range(120)]), group_by="who")
    splits = [(one.dataset.train, one.dataset.dev, one.dataset.test) for one in (now, first)]
    assert [sum(len(set(split.persons)) for split in three) for three in splits] == [120, 60]
    assert warning(now, "60 ids in 'who'")


@pytest.mark.parametrize("name", ["member_nbr", "ClientNo", "Account Number", "MRN"])
def test_a_record_number_is_left_out(name):
    now, first = both(people(**{name: 70_000 + np.arange(120) // 3 * 977}, visit_num=np.arange(120) % 40))
    assert (now.summary["left_out"], first.summary["left_out"]) == ({name: "identifier"}, {})
    assert warning(now, f"`group_by: {name}`")


@pytest.mark.parametrize("classes", [("+", "-"), ("ER+", "ER-")])
def test_plus_is_the_positive_class(classes):
    assert tuple(one.summary["positive"] for one in both(people(hired=np.repeat(classes, 60)))) == classes


def test_births_with_two_digit_years_are_in_the_past():
    days = pd.date_range("1938-03-20", periods=120, freq="170D")
    short = load_frame(people(dob=days.strftime("%d/%m/%y")))
    assert_same_study(short, load_frame(people(dob=days)))
    assert warning(short, "'dob' has two-digit years")


@pytest.mark.parametrize(
    ("column", "setting"),
    [
        ({"area": cycle("00501", "02134", "90210")}, "`categorical: [area]`"),
        ({"postcode": cycle(2000, 3141, 6011)}, "`categorical: [postcode]`"),
        ({"age": cycle(*range(20, 40), -1)}, "`missing: {age: [-1]}`"),
        ({"age": cycle(*range(20, 40), 998, 999)}, "`missing: {age: [998, 999]}`"),
    ],
)
def test_numbers_that_may_be_no_quantities_name_their_setting(column, setting):
    assert warning(load_frame(people(**column)), setting)
    assert not warning(load_frame(people()), "set `")


def test_pandas_objects_are_aligned_by_index(tmp_path):
    frame = people()
    mixed = frame.sample(frac=1, random_state=0)
    keys = snapshot(tmp_path, mixed.drop(columns="sex"), label="hired", protected=frame.sex)
    assert_same_study(load(**keys), load_frame(mixed))
    saved = np.load(snapshot(tmp_path, np.eye(120), label=frame.hired, protected=mixed.sex)["data"])
    assert saved["sex"].tolist() == frame.sex.tolist()


def test_a_protected_column_in_the_index_is_read(tmp_path):
    indexed = people().set_index("sex")
    assert_same_study(
        load(**snapshot(tmp_path, indexed, label="hired", protected="sex")), load_frame(people())
    )
    assert read_annotations(indexed, protected="sex").group_names == ["Female", "Male"]


@pytest.mark.parametrize("suffix", ["dta", "feather", "sav", "xpt"])
def test_statistical_formats(suffix, tmp_path):
    frame, path = people(kids=cycle(0, 1, 2)), tmp_path / f"t.{suffix}"
    if suffix == "dta":
        frame.astype({"sex": "category"}).to_stata(path, write_index=False)
    elif suffix == "feather":
        frame.set_index("sex").to_feather(path)
    else:
        writer = pytest.importorskip("pyreadstat")
        if suffix == "sav":
            writer.write_sav(frame, path)
        else:
            writer.write_xport(frame, path, file_format_version=5)
    assert_same_study(load(path), load_frame(frame))
    path.write_bytes(path.read_bytes()[:90])
    with pytest.raises(InputError, match="cannot be read as"):
        load(path)


def test_spss_without_its_reader_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    (tmp_path / "t.sav").write_bytes(b"$FL2")
    with pytest.raises(InputError, match=r'pip install "\.\[spss\]"'):
        load(tmp_path / "t.sav")


def test_class_labels_are_their_names(monkeypatch):
    client = pytest.importorskip("datasets")
    part = client.Dataset.from_pandas(people(sex=cycle(0, 1, -1)))
    part = part.cast_column("sex", client.ClassLabel(names=["woman", "man"]))
    monkeypatch.setattr(client, "load_dataset", lambda *_: {"train": part})
    now, first = both("hf:owner/people")
    assert (now.dataset.schema.groups, sum(now.summary["no_group"].values())) == (["man", "woman"], 40)
    assert first.dataset.schema.groups == ["-1", "0", "1"]


@pytest.mark.parametrize(
    ("keys", "setting"),
    [
        ({"label": "pay", "cut": {"pay": 40_000}}, "{pay: [9999999]}"),
        ({"protected": "age", "cut": {"age": 30}}, "{age: [-9]}"),
        ({"protected": "race"}, "{race: ['99']}"),
        ({"split_by_time": "year"}, "{year: [9999]}"),
    ],
)
def test_a_fill_value_in_any_role_draws_a_warning_until_it_is_declared(keys, setting):
    frame = people(
        age=cycle(*range(20, 42), -9), race=cycle(1, 2, 3, 1, 99), year=cycle(*range(2001, 2020), 9999)
    )
    frame.loc[:9, "pay"] = 9_999_999
    assert warning(load_frame(frame, **keys), f"`missing: {setting}`")
    assert not warning(load_frame(frame, **keys, missing=yaml.safe_load(setting)), setting)


def test_missing_codes_can_be_for_one_column():
    frame = people(age=cycle(*range(20, 40), -9), debt=cycle(*range(-10, 9)), job=cycle("a", "b", "x"))
    loaded = load_frame(frame, missing={"AGE": -9, "*": ["x"]})
    assert_same_study(loaded, load_frame(frame.replace({"age": {-9: np.nan}, "job": {"x": None}})))
    stored = Preprocessor.from_json(loaded.preprocessor.to_json())
    np.testing.assert_array_equal(
        stored.transform(frame)[loaded.dataset.dev.rows], loaded.dataset.dev.features
    )
    with pytest.raises(InputError, match=r"no column 'aeg' \(`missing`\)"):
        load_frame(frame, missing={"aeg": [-9]})

"""What cells mean, and which columns become inputs."""

import json

import numpy as np
import pandas as pd
import pytest

from fairfront_train.datasets.cells.quantities import Notation, read_dates, read_numbers
from fairfront_train.datasets.cells.table import from_frame
from fairfront_train.datasets.spec import ReadOptions
from fairfront_train.errors import InputError
from tests.support.tables import cycle, load, load_frame, people, warning, write

NAN = float("nan")


def column(cells):
    return from_frame(pd.DataFrame({"x": cells}))


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["1,234.5", "1,000", "7"], [1234.5, 1000, 7]),
        (["1.234,5", "1.000", "7"], [1234.5, 1000, 7]),
        (["0,125", "1,250"], [0.125, 1.25]),
        (["1 234,5", "1\xa0000", "1'000"], [1234.5, 1000, 1000]),
        (["12,34,567", "1,000"], [1234567, 1000]),
        (["−3", "(4)", "5-", "+6", "１２"], [-3, -4, -5, 6, 12]),
        (["$1,200.50", "-$3", "$-4"], [1200.5, -3, -4]),
        (["12%", "3.5 %"], [12, 3.5]),
        (["36 months", "60 months"], [36, 60]),
        (["5 kg", "5 lb", "5"], [NAN, NAN, 5]),
        (["1e-3", "2,5E2", "-inf", ".5"], [0.001, 250, -np.inf, 0.5]),
        (["n/a", "NULL", "#DIV/0!", "?", "", "-", "1"], [NAN] * 6 + [1]),
        (["1_0", "1.2.3", "10-20", "1st", "1"], [NAN] * 4 + [1]),
    ],
)
def test_numbers(cells, numbers):
    read = read_numbers(column(cells), "x", ReadOptions(), Notation())
    np.testing.assert_array_equal(read.values, numbers)
    assert read.ambiguity is None


@pytest.mark.parametrize(
    "cells",
    [
        ["1970-01-31", "1970-02-01"],
        ["31/01/1970", "01/02/1970"],
        ["1/31/1970", "2/1/1970"],
        ["31 Jan 1970", "February 1, 1970"],
        ["1970/01/31", "1970-02-01T05:30:00+05:30"],
        pd.to_datetime(["1970-01-31", "1970-02-01"]).tz_localize("UTC").tz_convert("Asia/Tokyo"),
    ],
)
def test_dates_are_days(cells):
    assert read_dates(column(cells), "x", ReadOptions(), Notation()).values.tolist() == [30, 31]


@pytest.mark.parametrize(
    ("cells", "setting", "values", "medians"),
    [
        (("1,250", "2,500", "900"), "decimal", (".", ","), (1250, 2.5)),
        (("1.250", "2.500", "900"), "decimal", (".", ","), (2.5, 1250)),
        (("01/02/1970", "01/03/1970", "01/04/1970"), "day_first", (True, False), (59, 2)),
    ],
)
def test_two_readings_are_never_guessed(cells, setting, values, medians, tmp_path):
    path = write(tmp_path / "t.csv", people(pay=cycle(*cells)).to_csv(index=False, sep=";"))
    with pytest.raises(InputError, match=rf"t\.csv, line 2: '{cells[0]}' in 'pay' may .*`{setting}: "):
        load(path)
    for value, median in zip(values, medians, strict=True):
        assert load(path, **{setting: value}).preprocessor.features[-1].median == median


@pytest.mark.parametrize(
    ("cells", "groups", "without"),
    [
        (("Male", "Male", "male ", "MALE.", "Ｍale", "Female"), ["Female", "Male"], 0),
        (("1", "1", "1.0", "2", 2.0, 2), ["1", "2"], 0),
        ((10, 9, 2), ["2", "9", "10"], 0),
        (("f", "m", "?", "", None, NAN), ["f", "m"], 80),
        (("f", "m", "NA"), ["f", "m"], 40),
        (("1", "2", "None"), ["1", "2"], 40),
        (("US", "DE", "NA"), ["DE", "NA", "US"], 0),
        (("Islam", "Shinto", "None"), ["Islam", "None", "Shinto"], 0),
    ],
)
def test_groups(cells, groups, without):
    loaded = load_frame(people(sex=cycle(*cells)))
    assert loaded.dataset.schema.groups == groups
    assert loaded.summary["rows"] == 120
    assert sum(loaded.summary["no_group"].values()) == without


def test_a_doubtful_missing_value_is_shown_and_can_be_overruled():
    frame = people(sex=cycle("f", "m", "NA"))
    assert warning(load_frame(frame), "'NA' in 'sex' is taken as missing")
    assert load_frame(frame, categorical=["sex"]).dataset.schema.groups == ["f", "m", "NA"]


@pytest.mark.parametrize(
    ("classes", "positive"),
    [
        (("<=50K", ">50K"), ">50K"),
        ((1, 0), 1),
        ((1.0, -1.0), 1.0),
        ((True, False), True),
        (("1", "0"), "1"),
        (("hired", "not hired"), "hired"),
        (("approved", "denied"), "approved"),
    ],
)
def test_the_positive_class_and_its_python_value(classes, positive):
    loaded = load_frame(people(hired=np.repeat(classes, 60)))
    value = loaded.preprocessor.label_values[loaded.dataset.schema.positive]
    assert (value, type(value), loaded.summary["positive"]) == (positive, type(positive), str(positive))


def test_cut_merge_select_and_positive():
    frame = people(hired=cycle(3.5, 10, 17.25, 9.99, 1, 20, 12))
    loaded = load_frame(
        frame,
        protected=["age", "job"],
        cut={"hired": 10, "age": [60, 25]},
        merge={"job": {"care": ["NURSE"], "other": ["clerk", "pilot"]}},
        select={"sex": ["female"]},
        positive="<10",
    )
    schema, train = loaded.dataset.schema, loaded.dataset.train
    assert schema.attributes == {"age": ["<25", "25 to <60", ">=60"], "job": ["other", "care"]}
    assert (loaded.summary["positive"], loaded.summary["dropped"]) == ("<10", {"sex not selected": 60})
    rows = frame.iloc[train.rows]
    assert train.labels.tolist() == (rows.hired >= 10).tolist()
    ages = pd.cut(rows.age, [0, 25, 60, 99], right=False, labels=schema.attributes["age"])
    jobs = np.where(rows.job == "nurse", "care", "other")
    assert [schema.groups[group] for group in train.groups] == [
        f"{a} & {j}" for a, j in zip(ages, jobs, strict=True)
    ]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"protected": "age"}, r"'age' looks continuous.*`cut: \{age: \[\d+"),
        ({"probes": ["pay"]}, "'pay' looks continuous"),
        ({"protected": "hired"}, "named twice"),
        ({"positive": "yess"}, "Did you mean 'yes'"),
        ({"label": "job", "positive": "nurse"}, "two classes"),
        ({"cut": {"sex": 1}}, "`cut` needs numbers"),
        ({"cut": {"pay": 1}}, "'pay' is not"),
        ({"merge": {"sex": {"x": ["Mael"]}}}, "Did you mean 'Male'"),
        ({"select": {"sex": ["Male"]}}, "one group, 'Male'"),
        ({"select": {"hired": ["no"]}}, "one class, 'no'"),
        ({"features": ["age", "sex"]}, "never an input"),
        ({"drop": ["agee"]}, "Did you mean 'age'"),
        ({"dev_fraction": 0.9}, "add up to less than 1"),
    ],
)
def test_a_wrong_setting_is_refused_with_its_fix(keys, message):
    with pytest.raises(InputError, match=message):
        load_frame(people(), **keys)


def test_kinds_of_column():
    random = np.random.default_rng(0)
    frame = people(
        row=np.arange(120),
        patient_id=np.arange(120) // 2 * 977,
        email=[f"p{number}@example.org" for number in range(120)],
        region_id=cycle(1, 2, 3),
        amount_paid=random.choice(10**6, 120, replace=False),
        zone=cycle(7, 8, 9),
        children=cycle("0", "1", "2", "3+", "1"),
        note=[f"came to see us about matter {number}" for number in range(120)],
        same=1,
        void=None,
        part=cycle("train", "test", "train"),
    )
    loaded = load_frame(frame, categorical=["zone"], drop=["pay"])
    assert loaded.summary["features"] == {
        **dict.fromkeys(["age", "region_id", "amount_paid"], "numeric"),
        **dict.fromkeys(["job", "zone", "children"], "categorical"),
        "note": "text",
    }
    assert loaded.summary["left_out"] == {
        **dict.fromkeys(["row", "patient_id", "email"], "identifier"),
        "pay": "named in `drop`",
        "note": "free text",
        "same": "constant",
        "void": "empty",
        "part": "names splits",
    }
    assert warning(loaded, "`group_by: patient_id`")
    assert list(load_frame(frame, features=["row", "job"]).summary["features"]) == ["job", "row"]
    assert "example.org" not in json.dumps([loaded.summary, loaded.preprocessor.to_json()])


def test_a_slip_among_numbers_is_missing_and_reported_by_line(tmp_path):
    frame = people().astype({"age": object})
    frame.loc[7, "age"] = "about 40"
    loaded = load(write(tmp_path / "t.csv", frame))
    assert loaded.summary["features"]["age"] == "numeric"
    assert warning(loaded, "'age'", "t.csv, line 9", "count as missing")


def test_a_declared_missing_value_is_no_number():
    loaded = load_frame(people(age=cycle(20, 30, 40, -999)), missing=[-999], features=["age"])
    train = loaded.dataset.train
    assert loaded.preprocessor.features[0].lowest == 20
    assert train.features[:, 1].tolist() == (train.rows % 4 == 3).tolist()


def test_wild_columns_give_tame_inputs():
    random = np.random.default_rng(0)
    bulk = random.normal(size=6000)
    frame = people(
        6000,
        outlier=np.where(np.arange(6000) % 500, bulk, 1e300),
        infinite=np.where(np.arange(6000) % 50, bulk, -np.inf),
        tail=np.exp(4 * bulk),
        tiny=bulk * 1e-200,
        shop=[f"s{number}" for number in random.integers(2000, size=6000)],
    )
    for name in ("outlier", "infinite", "tail", "tiny"):
        inputs = load_frame(frame, features=[name]).dataset.train.features
        assert np.abs(inputs).max() <= 10
        assert np.subtract(*np.quantile(inputs, [0.75, 0.25])) > 0.05
    assert load_frame(frame, features=["shop"]).preprocessor.width == 201


def test_near_copies_are_reported_and_other_columns_are_not():
    frame = people(600, title=cycle("Ms", "Mr", rows=600), shop=[f"s{row // 3}" for row in range(600)])
    frame["offer"] = (frame.hired == "yes") * 100 + frame.pay / 1000
    frame.loc[:5, "title"] = "Dr"
    found = warning(load_frame(frame), "nearly a copy")
    assert [text.split(" (")[0] for text in found] == [
        "'offer' is nearly a copy of the label 'hired'",
        "'title' is nearly a copy of the protected 'sex'",
    ]

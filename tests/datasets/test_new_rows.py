"""New rows mean what the study's rows meant, or a warning names the column."""

import io
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from fairfront_train.datasets.preprocessor import Preprocessor
from fairfront_train.errors import InputError, InputWarning
from tests.support.tables import cycle, load, load_frame, people, write

pytestmark = pytest.mark.filterwarnings("error::fairfront_train.errors.InputWarning")
LATER_FIELDS = {"unit", "last_year", "codes", "missing_share", "rare_share", "rules", "empty_texts"}


def members(rows, seed):
    random = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "plan": random.choice(["None", "Total", "Dental"], rows),
            "rent": random.integers(600, 4000, rows),
            "load": [f"{share}%" for share in random.integers(8, 95, rows)],
            "since": pd.Timestamp("1945-01-01") + pd.to_timedelta(random.integers(0, 20_000, rows), "D"),
            "smokes": random.random(rows) < 0.5,
        }
    )


@pytest.fixture(scope="module", params=["new", "first release"])
def model(request):
    frame = members(240, 0).assign(sex=cycle("f", "m", rows=240), hired=cycle(0, 0, 1, 1, rows=240))
    saved = load_frame(frame).preprocessor.to_json()
    if request.param == "first release":
        for entry in (saved, *saved["features"]):
            for key in LATER_FIELDS:
                entry.pop(key, None)
    return Preprocessor.from_json(saved)


def read(model, data):
    with warnings.catch_warnings(record=True, action="always") as caught:
        return model.transform(data), " ".join(str(one.message) for one in caught)


FORMS = {
    "rent": [int, float, "{:,}".format, "${:,.2f}".format, lambda rent: f"{rent:,}".replace(",", ".")],
    "load": [
        str,
        lambda text: int(text[:-1]),
        lambda text: int(text[:-1]) / 100,
        lambda text: text[:-1] + " %",
    ],
    "since": [f"{{:{form}}}".format for form in ("%Y-%m-%d", "%m/%d/%y", "%d.%m.%y", "%d-%b-%y", "%d/%m/%Y")],
    "smokes": [bool, int, float, lambda yes: "NY"[yes], lambda yes: ("no", "yes")[yes]],
    "plan": [str, str.upper],
}


@pytest.mark.parametrize("seed", range(20))
def test_any_ordinary_form_gives_the_same_inputs_or_names_the_column(model, seed, tmp_path):
    random = np.random.default_rng(seed)
    rows = members(int(random.choice([1, 3, 12])), seed + 1)
    rows.loc[0, "since"] = pd.Timestamp("1957-08-23")
    forms = {name: [forms[random.integers(len(forms))]] * len(rows) for name, forms in FORMS.items()}
    saved = pd.DataFrame(
        {
            name: [form(cell) for form, cell in zip(forms[name], rows[name].tolist(), strict=True)]
            for name in FORMS
        }
    )
    separator = random.choice([",", ";", "\t"])
    text = saved.to_csv(index=False, sep=separator)
    path = write(tmp_path / "new.csv", text.encode(random.choice(["utf-8-sig", "utf-16", "cp1252"])))
    expected = model.transform(rows)
    for data in (path, saved, pd.read_csv(io.StringIO(text), sep=separator)):
        inputs, said = read(model, data)
        start = 0
        for feature in model.features:
            own = slice(start, start := start + feature.width)
            assert np.allclose(inputs[:, own], expected[:, own], atol=1e-6) or repr(feature.name) in said


def test_spellings_are_matched_without_a_warning(model, tmp_path):
    plain = "plan;rent;load;since;smokes\nDental;2300;40%;1952-04-17;True\nTotal;870;9%;1991-01-02;False\n"
    other = "plan;rent;load;since;smokes\nDental;2.300;40;04/17/52;1\nTotal;870;9;01/02/91;0\n"
    inputs = [model.transform(write(tmp_path / "new.csv", text), strict=True) for text in (plain, other)]
    assert len(inputs[0]) == 2
    np.testing.assert_array_equal(*inputs)


def test_ordinary_rows_draw_no_warning(model):
    assert read(model, members(3000, 5))[1] == ""


@pytest.mark.parametrize(
    ("column", "cell", "what"),
    [
        ("plan", "Optical", "holds a category that train never had"),
        ("smokes", None, "is missing"),
        ("rent", np.nan, "is missing"),
        ("rent", 250_000, "is far outside"),
        ("rent", 2.3, "is far outside"),
        ("since", "2190-01-01", "is far outside"),
    ],
)
def test_surprises_are_counted_on_every_call_or_refused(model, column, cell, what):
    rows = members(9, 3).astype({column: object})
    rows.loc[[2, 5], column] = cell
    with warnings.catch_warnings(record=True, action="default") as caught:
        for _ in range(2):
            model.transform(rows)
    assert [(one.category, one.filename) for one in caught] == [(InputWarning, __file__)] * 2
    with pytest.raises(InputError, match=f"In 2 of 9 rows, '{column}' {what}.*row 3"):
        model.transform(rows, strict=True)


def test_a_dead_column_is_noticed_though_train_had_gaps():
    frame = people(age=cycle(20, 30, 40, 50, None))
    model = load_frame(frame).preprocessor
    assert read(model, frame)[1] == ""
    assert "In 120 of 120 rows, 'age' is missing" in read(model, frame.assign(age=None))[1]


def test_units_are_converted_or_named():
    frame = people(share=cycle(0.12, 0.4, 0.85), mass=cycle("60 kg", "72 kg", "95 kg"))
    model = load_frame(frame).preprocessor
    percents = frame.assign(share=cycle("12%", "40%", "85%"))
    np.testing.assert_allclose(model.transform(percents), model.transform(frame))
    assert "'mass' is in 'lb' and train was in 'kg'" in read(model, frame.assign(mass="99 lb"))[1]


def test_a_category_that_pandas_drops_is_restored_with_a_warning(model):
    rows = members(12, 2)
    inputs, said = read(model, pd.read_csv(io.StringIO(rows.to_csv(index=False))))
    np.testing.assert_array_equal(inputs, model.transform(rows))
    assert "'plan' is missing, and is read as the category 'none'" in said


@pytest.mark.parametrize(("line", "reason"), [(",,,,", "empty row"), ("Totals,9000,,,", "row of totals")])
def test_a_skipped_row_is_reported_by_line(model, line, reason, tmp_path):
    inputs, said = read(model, write(tmp_path / "new.csv", members(4, 1).to_csv(index=False) + line))
    assert (len(inputs), said) == (4, f"new.csv: skipped line 6 ({reason}).")


def test_an_empty_cell_of_a_single_column_is_reported(tmp_path):
    model = load_frame(people(), features=["age"]).preprocessor
    assert "skipped line 3 (empty row)" in read(model, write(tmp_path / "new.csv", "age\n30\n\n41\n"))[1]


@pytest.mark.parametrize(
    ("encoding", "jobs"),
    [("cp1251", ("врач", "повар")), ("iso2022_jp", ("医者", "教師")), ("utf-16-le", ("врач", "chef"))],
)
def test_new_rows_need_not_share_the_encoding_of_the_study(encoding, jobs, tmp_path):
    frame = people(job=cycle(*jobs, jobs[0]))
    text = frame.to_csv(index=False)
    model = load(write(tmp_path / "t.csv", text.encode(encoding)), encoding=encoding).preprocessor
    for saved_in in (encoding, "utf-8", "utf-8-sig", "utf-16"):
        inputs = model.transform(write(tmp_path / "new.csv", text.encode(saved_in)))
        np.testing.assert_array_equal(inputs, model.transform(frame))


def test_codes_that_became_numbers_are_matched_unless_two_are_alike():
    frame = people(ward=cycle("007", "12", "4.1", "4.10", "007"))
    model = load_frame(frame, categorical=["ward"]).preprocessor
    np.testing.assert_array_equal(model.transform(frame[:2].assign(ward=[7, 12])), model.transform(frame[:2]))
    assert "'ward' is a number that stands for several" in read(model, frame.assign(ward=4.1))[1]


def test_the_rules_of_a_later_release_are_refused(model):
    with pytest.raises(InputError, match="later fairfront"):
        Preprocessor.from_json(replace(model, rules=replace(model.rules, version=99)).to_json())


def test_a_text_in_a_guessed_encoding_is_named(tmp_path):
    model = load_frame(people(job=cycle("très bien", "pas mal", "nul")), text="job").preprocessor
    path = write(tmp_path / "new.csv", "age,pay,job\n30,50000,хорошо\n".encode("cp1251"))
    assert "the letters in 'job' may be wrong" in read(model, path)[1]

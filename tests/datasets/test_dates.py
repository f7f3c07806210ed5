"""A date in any form keeps its place in time, or is refused with the setting that reads it."""

import re

import numpy as np
import pandas as pd
import pytest

from fairfront.reporting.terminal.data import describe
from fairfront_train.datasets.cells.rules import Rules
from fairfront_train.datasets.load import prepare
from fairfront_train.datasets.preprocessor import Preprocessor
from fairfront_train.errors import InputError, InputWarning
from tests.support.tables import assert_same_study, load, load_frame, people, spec_for, warning, write

DAYS = pd.Timestamp("2019-03-01") + pd.to_timedelta(np.random.default_rng(0).integers(1200, size=120), "D")
WEEKS, MONTHS, QUARTERS = (DAYS.to_period(period).to_timestamp() for period in "WMQ")


def by_time(times, **keys):
    return load_frame(people(t=times), split_by_time="t", **keys)


@pytest.mark.parametrize(
    ("times", "written"),
    [
        *((DAYS, DAYS.strftime(form)) for form in ("%d%b%Y", "%d%b%Y:%H:%M:%S", "%d/%m/%y", "%m-%d-%y")),
        *((MONTHS, DAYS.strftime(form)) for form in ("%m/%Y", "%Y/%m", "%m-%Y", "%b%Y", "%YM%m")),
        *((QUARTERS, DAYS.to_period("Q").strftime(form)) for form in ("%YQ%q", "%Y-Q%q", "Q%q %Y")),
    ],
)
def test_a_form_with_one_reading_is_read(times, written):
    assert by_time(written).summary["times"] == by_time(times).summary["times"]
    assert_same_study(load_frame(people(t=written)), load_frame(people(t=times)))


@pytest.mark.parametrize(
    ("times", "form", "kind"),
    [
        *((MONTHS, form, str) for form in ("%m%Y", "%m.%Y", "%m%y", "%y-%m-%d", "%b-%y")),
        *((DAYS, form, str) for form in ("%m%d%Y", "%d%m%Y", "%m%d%y", "%d%m%y", "%y-%m-%d", "%y/%m/%d")),
        (MONTHS, "%m%Y", int),
        (MONTHS, "%m.%Y", float),
        (DAYS, "%m%d%Y", float),
    ],
)
def test_an_ambiguous_form_is_refused_with_the_format_that_reads_it(times, form, kind):
    written = times.strftime(form).map(kind)
    with pytest.raises(InputError, match=f'date_format: .*"{re.escape(form)}"'):
        by_time(written)
    for setting in (form, {"T": form}):
        assert by_time(written, date_format=setting).summary["times"] == by_time(times).summary["times"]


def test_months_without_their_zero_and_weeks():
    for mark in ("", "."):
        with pytest.raises(InputError, match=f'"%Y{mark}%m"'):
            by_time([f"{day.year}{mark}{day.month}" for day in DAYS])
    weeks = by_time(DAYS.strftime("%G-W%V"), date_format="%G-W%V")
    assert weeks.summary["times"] == by_time(WEEKS).summary["times"]


@pytest.mark.parametrize(
    "numbers",
    [
        *(DAYS.strftime(form) for form in ("%Y", "%Y%m", "%Y%m%d", "%y%m%d", "%y%m", "%Y.%m")),
        (DAYS - pd.DateOffset(years=12)).strftime("%Y%m"),
        *((DAYS - DAYS.min()).days + first for first in (0, 100, 41_000)),
        DAYS.astype("datetime64[s]").astype(int),
        DAYS.year + DAYS.day_of_year / 367,
    ],
)
def test_numbers_that_rise_with_time_need_no_setting(numbers):
    dataset, order = by_time(numbers).dataset, np.asarray(numbers, float)
    assert order[dataset.train.rows].max() < order[dataset.dev.rows].min()


def test_numbers_stay_numbers_if_the_user_or_a_stored_study_says_so():
    written = DAYS.strftime("%m%Y")
    stored = prepare(people(t=written), spec_for("", split_by_time="t"), seed=0, rules=Rules(2))
    assert_same_study(stored, by_time(written, numeric=["t"]))
    assert stored.summary["times"]["train"][0] == "12020"
    stored = prepare(people(t=DAYS.strftime("%m/%Y")), spec_for(""), seed=0, rules=Rules(2))
    assert stored.summary["features"]["t"] == "categorical"


def test_each_splits_first_and_last_time_is_shown():
    loaded = by_time(DAYS)
    train = DAYS[loaded.dataset.train.rows]
    assert f"train {DAYS.min():%Y-%m-%d} to {train.max():%Y-%m-%d}, dev" in describe(loaded.summary)
    assert loaded.summary["times"]["test"][1] == f"{DAYS.max():%Y-%m-%d}"


def test_a_feature_and_later_rows_follow_the_format():
    frame, dated = people(t=MONTHS.strftime("%m%Y")), people(t=MONTHS)
    assert warning(load_frame(frame), 'date_format: {t: "%m%Y"}')
    loaded = load_frame(frame, date_format={"t": "%m%Y"})
    assert_same_study(loaded, load_frame(dated))
    model = Preprocessor.from_json(loaded.preprocessor.to_json())
    for rows in (frame, frame.astype({"t": int}), dated, dated.astype({"t": str})):
        np.testing.assert_array_equal(model.transform(rows, strict=True), model.transform(dated))


def test_a_format_places_two_digit_years_as_other_dates_do():
    births = DAYS - pd.DateOffset(years=65)
    short = load_frame(people(born=births.strftime("%y.%m.%d")), date_format="%y.%m.%d")
    assert_same_study(short, load_frame(people(born=births)))


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("MMYYYY", "codes of strftime"),
        ("%Y%Q", "bad directive"),
        ({"when": "%m%Y"}, "no column 'when'"),
        ({"t": "%d%m%Y"}, "line 2: .* Correct the cell or `date_format`"),
    ],
)
def test_a_wrong_format_is_refused(setting, message, tmp_path):
    with pytest.raises(InputError, match=message):
        load(write(tmp_path / "t.csv", people(t=DAYS.strftime("%b-%y"))), date_format=setting)


def test_new_dates_may_be_counted_from_1970():
    frame = people(t=DAYS)
    model = load_frame(frame).preprocessor
    for unit in ("s", "ms", "ns"):
        counted = frame.assign(t=DAYS.as_unit(unit).astype(int))
        np.testing.assert_allclose(model.transform(counted, strict=True), model.transform(frame), atol=1e-6)
    with pytest.raises(InputError, match="Write dates as in 2024-01-31"):
        model.transform(frame.assign(t=45_000))
    births = people(t=DAYS - pd.to_timedelta(np.arange(120) * 200, "D"))
    model = load_frame(births).preprocessor
    with pytest.warns(InputWarning, match="read as milliseconds"):
        read = model.transform(births.assign(t=births.t.dt.as_unit("ms").astype(int)))
    np.testing.assert_allclose(read, model.transform(births), atol=1e-6)


def test_a_date_can_be_declared_missing_whatever_its_type():
    times = pd.Series(DAYS).mask(np.arange(120) < 9, pd.Timestamp("1900-01-01"))
    for written in (times, times.astype(str)):
        assert warning(by_time(written), "`missing: {t: ['1900-01-01")
        assert by_time(written, missing={"t": ["1900-01-01"]}).summary["dropped"] == {"no time": 9}

import numpy as np
import pandas as pd
import pytest

from fairfront_train.datasets.load import prepare
from fairfront_train.datasets.spec import DataSpec
from fairfront_train.errors import InputError
from tests.support.small import table
from tests.support.tables import warning

RNG = np.random.default_rng(0)
DAYS = pd.Timestamp("2023-01-01") + pd.to_timedelta(RNG.integers(400, size=600), "D")
FRAME = table().drop(columns="part").assign(w=RNG.uniform(100, 900, 600), day=DAYS)


def load(frame=FRAME, **keys):
    return prepare(frame, DataSpec(**{"data": "", "label": "hired", "protected": "sex"} | keys), seed=0)


def splits(loaded):
    return loaded.dataset.train, loaded.dataset.dev, loaded.dataset.test


def test_weights_follow_their_rows_and_are_no_input():
    frame = FRAME.assign(w=FRAME.w.mask(FRAME.index < 7, 0))
    loaded = load(frame, weight="W")
    assert loaded.summary["dropped"] == {"weight 0": 7}
    shares = frame.groupby("hired").w.sum() / frame.w.sum()
    assert loaded.summary["weighted_shares"] == pytest.approx(shares.tolist())
    assert "w" not in loaded.summary["features"]
    for split in splits(loaded):
        own = frame.w.to_numpy()[split.rows]
        assert split.weights == pytest.approx(own / own.mean(), rel=1e-6)
    assert load(frame.assign(w=frame.w**2), weight="w").fingerprint != loaded.fingerprint


@pytest.mark.parametrize(
    ("value", "message"),
    [(-1, "is -1"), (None, "is missing"), (np.inf, "is inf"), ("x", "no number"), (1e-20, "at most")],
)
def test_a_wrong_weight_is_refused(value, message):
    with pytest.raises(InputError, match=message):
        load(FRAME.assign(w=[value, *FRAME.w[1:]]), weight="w")


@pytest.mark.parametrize("written", [DAYS, DAYS.strftime("%d/%m/%Y"), DAYS.year * 100 + DAYS.month])
def test_later_rows_are_held_out(written):
    loaded = load(FRAME.assign(day=written), split_by_time="day")
    train, dev, test = (DAYS[split.rows] for split in splits(loaded))
    assert train.max() < dev.min() and dev.max() < test.min()
    assert [len(dev), len(test)] == pytest.approx([90, 90], abs=25)
    assert "day" not in loaded.summary["features"]


def test_a_person_is_not_scored_on_rows_after_those_that_trained():
    frame = FRAME.assign(person=RNG.integers(1500, size=600), day=FRAME.day.mask(FRAME.index < 3))
    loaded = load(frame, split_by_time="day", group_by="person")
    train, dev, test = (frame.iloc[split.rows] for split in splits(loaded))
    assert train.day.max() < dev.day.min() and dev.day.max() < test.day.min()
    assert sum(part.person.nunique() for part in (train, dev, test)) == frame.person[3:].nunique()
    assert list(loaded.summary["dropped"]) == ["no time", "person is in an earlier split"]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"split_by_time": "town"}, "needs dates or numbers"),
        ({"split_by_time": "year"}, "three different times"),
        ({"split_by_time": "day", "split": "town"}, "not both"),
        ({"weight": "w", "skew": 0.5}, "undo the balance"),
        ({"weight": "w", "features": ["w"]}, "never an input"),
        ({"threshold": 0.3, "select_rate": 0.3}, "not both"),
        ({"select_rate": 30}, "write 0.3"),
        ({"threshold": 1}, "below 1"),
        ({"select_rate": 0.3, "label": "town"}, "two classes, and 'town' has 3"),
    ],
)
def test_keys_that_cannot_work_are_refused(keys, message):
    with pytest.raises(InputError, match=message):
        load(FRAME.assign(year=DAYS.year), **keys)


def test_a_class_or_group_that_goes_with_dropped_rows_is_named():
    with pytest.raises(InputError, match=r"Every row whose 'hired' is 'no' is dropped \(weight 0\)"):
        load(FRAME.assign(w=1 * (FRAME.hired != "no")), weight="w")
    town = FRAME.town[0]
    unlabelled = FRAME.assign(hired=FRAME.hired.mask(FRAME.town == town))
    assert warning(load(unlabelled, protected="town"), f"whose 'town' is {town!r} is dropped (no label)")
    others = {"town": list(set(FRAME.town) - {town})}
    assert not warning(load(protected="town", select=others), "is dropped")

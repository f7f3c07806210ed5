"""Awkward data goes through a whole trial and its audit, or is refused with the cause."""

import numpy as np
import pytest

import fairfront
from fairfront import InputError
from fairfront.store.record import load
from fairfront_train.targets.classes.metrics import METRICS
from tests.support import small
from tests.support.attackers import brief_attackers

ENSEMBLE = {"k": 2, "lambda_diff": 0.1, "lambda_mmd": 1.0, "normalization": "whiten", "reweight": "balance"}


def audited(tmp_path, data, settings=(), **keys):
    space = small.SPACE | ENSEMBLE | dict(settings) | {"baselines": {}}
    folder = small.create(tmp_path, data, space=space, trials=1, **keys).folder
    with brief_attackers(every=True):
        small.work_through(folder)
    (trial,) = load(folder).trials
    assert (trial.failure, trial.one_class) == (None, False)
    for name, value in [*trial.dev.items(), *trial.test.items()]:
        assert METRICS[name].unit.low <= value <= METRICS[name].unit.high
    return trial


def test_28_classes_at_batch_16(tmp_path):
    data = small.table(1500)
    data["hired"] = [
        f"job {rank * 28 // 1500}" for rank in data["skill"].rank(method="first").astype(int) - 1
    ]
    assert audited(tmp_path, data, {"batch_size": 16, "adversary_sees_label": True}).test["accuracy"] > 3 / 28


def test_a_last_batch_of_one_row_and_a_group_absent_from_most_batches(tmp_path):
    data = small.table()
    data.loc[::25, "sex"] = "Other"
    batch_size = int((data["part"] == "train").sum() - 1) // 18
    assert (data["part"] == "train").sum() % batch_size == 1
    assert set(audited(tmp_path, data, {"batch_size": batch_size}).test_scores.by_group) == {
        "Female",
        "Male",
        "Other",
    }


def test_a_group_absent_from_dev(tmp_path):
    data = small.table()
    data.loc[(data["part"] != "dev") & (data["town"] == "east"), "sex"] = "Other"
    trial = audited(tmp_path, data)
    assert (len(trial.dev_scores.by_group), len(trial.test_scores.by_group)) == (2, 3)
    assert "Other" in " ".join(load(tmp_path / "out").data["warnings"])


def test_rows_without_the_attribute_still_train_the_task(tmp_path):
    data = small.table(3000)
    data.loc[data.index % 10 > 0, "sex"] = None
    # Only rows with no attribute show what this town means.
    in_west = data.index % 10 == 5
    data.loc[in_west, ["town", "hired", "skill"]] = ["west", "yes", -2.0]
    audited(tmp_path, data, {"lambda_adv": 0.1, "epochs": 10})
    fairfront.export(tmp_path / "out", out=tmp_path / "model")
    assert np.mean(fairfront.load_model(tmp_path / "model").predict(data[in_west]) == "yes") > 0.9


def test_several_protected_columns_are_scored_together_and_apart(tmp_path):
    scores = audited(tmp_path, small.table(1500), protected=["sex", "town"]).test_scores
    assert (len(scores.by_group), set(scores.by_attribute)) == (6, {"sex", "town"})


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (small.table(8).assign(hired=list("abcdabcd")), "rows"),
        (small.table().assign(hired="yes"), "hired"),
        (small.table().assign(sex="Male"), "sex"),
    ],
)
def test_too_little_to_study_is_refused_before_anything_starts(tmp_path, data, message):
    with pytest.raises(InputError, match=message):
        fairfront.run(small.write_spec(tmp_path, data, split=None))
    assert not (tmp_path / "out").exists()

"""Each study has a table of metrics of its own: its target's, and then its user's."""

from dataclasses import replace

import pytest

import fairfront
from fairfront.findings.ranking import Obstacle, rank
from fairfront.spec.data import load_study_data
from fairfront.spec.schema import build_spec
from fairfront.store.record import load
from fairfront_train.errors import InputError
from fairfront_train.metrics import LOSS, Metric
from fairfront_train.targets import TARGETS
from fairfront_train.targets.classes import Classes
from tests.support import small
from tests.support.made_up import outcome, play

CODE = "def fn(labels, decisions, probabilities, groups, weights):\n    return weights.mean()\n"
PROFITS = [2.0, 9.0, -3.0]


def own_keys(folder, name, direction="maximize"):
    folder.mkdir(exist_ok=True)
    (folder / "mine.py").write_text(CODE)
    return {"metrics": {name: {direction: "mine:fn"}}, "objectives": [name]}


def played(folder, **keys):
    record = small.create(folder, trials=3, **keys)
    play(record, lambda task: outcome(profit=PROFITS[task.number]))
    return record.folder


@pytest.fixture(scope="module")
def studies(tmp_path_factory):
    root = tmp_path_factory.mktemp("studies")
    return [played(root / way, **own_keys(root / way, "profit", way)) for way in ("maximize", "minimize")]


def test_two_studies_rank_a_metric_of_one_name_in_opposite_directions(studies, tmp_path):
    up, down = map(load, studies)
    assert (up.recommended.dev["profit"], down.recommended.dev["profit"]) == (9, -3)
    assert [fairfront.status(folder)["front"] for folder in studies] == [[1], [2]]
    assert rank({"up": up, "down": replace(down, fingerprint=up.fingerprint)}).obstacle is Obstacle.OBJECTIVES
    assert fairfront.compare(*studies, out=tmp_path / "both.html").objectives == [
        "accuracy",
        "gap",
        "leakage",
    ]


def test_a_users_metric_is_unknown_to_another_study(studies, tmp_path):
    assert "profit" in load(studies[0]).metrics
    other = small.create(tmp_path, trials=1)
    play(other)
    assert "profit" not in other.results().metrics
    assert '"profit"' not in fairfront.report(other.folder).read_text()
    with pytest.raises(InputError, match="no metric 'profit'"):
        fairfront.export(other.folder, where="profit>0", out=tmp_path / "model")
    with pytest.raises(InputError, match="no metric 'profit'"):
        build_spec(small.write_spec(tmp_path, objectives=["profit"]), {})


def test_a_stored_study_keeps_its_own_metric_when_a_release_takes_the_name(studies, monkeypatch):
    monkeypatch.setitem(Classes.metrics, "profit", Metric("profit", "profit", "minimize", LOSS, len))
    assert load(studies[0]).recommended.dev["profit"] == 9


@pytest.fixture
def numbers(monkeypatch):
    """A second target, which the data of these tests does not have."""
    table = {"rmse": Metric("rmse", "RMSE", "minimize", LOSS, len)}
    monkeypatch.setitem(TARGETS, "numbers", type("Numbers", (Classes,), {"metrics": table})())


def test_another_targets_metric_is_refused_once_the_data_is_read(numbers, tmp_path):
    spec = build_spec(small.write_spec(tmp_path, objectives=["rmse"], constraints=["rmse<3"]), {})
    with pytest.raises(InputError, match="rmse is a metric of a number"):
        load_study_data(spec, quiet=True)


def test_a_users_metric_may_have_a_name_from_another_target_but_not_from_its_own(numbers, tmp_path):
    spec = build_spec(small.write_spec(tmp_path, **own_keys(tmp_path, "rmse")), {})
    assert [own.name for own in load_study_data(spec, quiet=True).dataset.schema.own_metrics] == ["rmse"]
    spec = build_spec(small.write_spec(tmp_path, **own_keys(tmp_path, "gap")), {})
    with pytest.raises(InputError, match="one of fairfront's metrics"):
        load_study_data(spec, quiet=True)

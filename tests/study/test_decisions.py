"""A study's decision and its bounds on one protected column, from the spec to the card."""

import json
from dataclasses import replace

import numpy as np
import pytest

import fairfront
from fairfront.core.pareto import Constraint
from fairfront.findings import doubts
from fairfront.reporting.tables.frames import front_frame
from fairfront.reporting.wording.summary import summary_sentences
from fairfront.search.searcher import Searcher
from fairfront.spec.schema import validate
from fairfront.spec.space import build_space
from fairfront.store.record import StudyRecord
from tests.support import small
from tests.support.attackers import brief_attackers
from tests.support.metrics import constraints_of

ROWS = small.table(900).rename(columns={"sex": "Sex"})


@pytest.fixture(scope="module")
def record(tmp_path_factory):
    keys = {"protected": ["sex", "town"], "select_rate": 0.3, "constraints": ["sex.dp_gap<=0.9"], "trials": 4}
    # Dead ReLUs would tie many rows, and the trial would miss the rate.
    keys["space"] = small.SPACE | {"activation": "tanh"}
    with brief_attackers():
        folder = small.create(tmp_path_factory.mktemp("decided"), ROWS, **keys).folder
        small.work_through(folder)
    return StudyRecord.open(folder)


def gaps(results):
    return [trial.dev_scores.by_attribute["Sex"]["dp_gap"] for trial in results.trials]


def test_a_constraint_names_a_protected_column_however_it_is_spelt():
    columns = ["Race and ethnicity", "age.band"]
    assert constraints_of("race_and_ethnicity.gap<2% and age.band.leakage<=.6, auc>0.7", columns) == [
        Constraint("gap", "<", 0.02, "Race and ethnicity"),
        Constraint("leakage", "<=", 0.6, "age.band"),
        Constraint("auc", ">", 0.7),
    ]
    assert constraints_of("sex.gap<2%", ["SEX"]) == constraints_of("gap<2%")
    with pytest.raises(fairfront.InputError, match="names no protected column"):
        validate(small.keys(data="rows.csv", constraints=["town.gap<0.1"]))


def test_a_bound_on_one_column_decides_the_front_and_steers_the_search(record):
    results = record.results()
    assert len(results.eligible) == 4
    bound = Constraint("dp_gap", "<", max(gaps(results)), "Sex")
    kept = [trial.number for trial in replace(results, constraints=[bound]).eligible]
    assert kept == [number for number, gap in enumerate(gaps(results)) if gap < bound.bound] != []

    searcher = Searcher(build_space(record.metadata.space), results.goals, [bound], 0, results.skill)
    history = [replace(each, plan=replace(each.plan, baseline=None)) for each in record.trial_records()]
    seen = [each.violations[str(bound)] for each in searcher._observations(history)]
    assert seen == pytest.approx([gap - bound.bound for gap in gaps(results)], abs=1e-9)


def test_an_export_takes_a_bound_on_one_column(record, tmp_path):
    results = record.results()
    fairest = int(np.argmin(gaps(results)))
    where = f"sex.dp_gap<={gaps(results)[fairest] + 1e-9}"
    with brief_attackers():
        fairfront.export(record.folder, where=where, out=tmp_path / "model")
    assert json.loads((tmp_path / "model" / "model.json").read_text())["trial"] == fairest


def test_the_table_and_the_summary_give_the_decision_and_the_groups(record):
    results = record.results()
    row, scores = front_frame(results).iloc[0], results.front[0].test_scores
    assert row["test_auc_high[Sex: Male]"] == scores.by_attribute_group["Sex"]["Male"]["auc_high"]
    assert row["test_rate:yes[Male & east]"] == scores.by_group["Male & east"]["rate:yes"]
    summary = " ".join(summary_sentences(results))
    assert "for 30% of dev rows" in summary and "its Sex.dp_gap is" in summary


def test_a_model_whose_ties_miss_the_rate_does_not_take_the_front(record):
    results = record.results()

    def tied(trial):
        return replace(trial, dev_scores=replace(trial.dev_scores, selection_rate=0.02))

    best = results.recommended
    one = replace(results, trials=[tied(t) if t is best else t for t in results.trials])
    assert np.setdiff1d(range(4), [trial.number for trial in one.eligible]).tolist() == [best.number]
    assert replace(one, spec=one.spec | {"select_rate": 0.04}).misses_rate(one.trials[best.number])
    # Out of their folds, the rows are not those that the cut was fixed on.
    assert not replace(one, spec=one.spec | {"select_rate": 0.04, "folds": 5}).misses_rate(
        one.trials[best.number]
    )
    every = replace(results, trials=list(map(tied, results.trials)))
    missed = doubts.MissedRate(0.3, every.recommended.test_scores.selection_rate)
    assert missed in doubts.doubts(every, every.recommended)

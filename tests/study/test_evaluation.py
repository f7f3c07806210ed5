import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from fairlearn import metrics as fair
from sklearn import metrics as outside

import fairfront
from fairfront.findings.drift import by_key, movements
from tests.support import small
from tests.support.attackers import brief_attackers
from tests.support.in_process_cli import exit_status
from tests.support.metrics import TABLE

FORMAT_1 = Path(__file__).parents[1] / "fixtures" / "format-1"


def applicants(seed, rows=900):
    rng, frame = np.random.default_rng(seed + 100), small.table(rows, seed)
    return frame.assign(
        sex=frame.sex.mask((frame.sex == "Male") & (rng.random(rows) < 0.1), "M"),
        Age=rng.integers(18, 70, rows),
        w=rng.uniform(1, 9, rows).round(2),
    )


LATER = applicants(1)
SCORED = LATER.assign(
    sex=LATER.sex.replace("M", "Male"), risk=1 / (1 + np.exp(-2 * LATER.skill - LATER.height + 1))
)
BY_SCORES = {"scores": "risk", "label": "hired", "protected": "sex"}


@pytest.fixture(autouse=True)
def _brief():
    with brief_attackers():
        yield


@pytest.fixture(scope="module")
def lender(tmp_path_factory):
    """The folder of a study, `out`, and its `model`."""
    folder = tmp_path_factory.mktemp("lender")
    keys = {"protected": ["sex", "age"], "cut": {"age": 40}, "merge": {"sex": {"Male": ["M"]}}, "trials": 3}
    with brief_attackers():
        record = small.create(folder, applicants(0), select_rate=0.3, weight="w", **keys)
        small.work_through(record.folder)
    fairfront.export(record.folder, out=folder / "model")
    return folder


def expected(y, chosen, chances, groups, w):
    by_group = {"sensitive_features": groups, "sample_weight": w}
    return {
        "accuracy": outside.accuracy_score(y, chosen, sample_weight=w),
        "balanced_accuracy": outside.balanced_accuracy_score(y, chosen, sample_weight=w),
        "macro_f1": outside.f1_score(y, chosen, average="macro", sample_weight=w),
        "auc": outside.roc_auc_score(y, chances, sample_weight=w),
        "brier": outside.brier_score_loss(y, chances, sample_weight=w),
        "log_loss": outside.log_loss(y, chances, sample_weight=w),
        "dp_gap": fair.demographic_parity_difference(y, chosen, **by_group),
        "impact_ratio": fair.demographic_parity_ratio(y, chosen, **by_group),
        "fpr_gap": fair.false_positive_rate_difference(y, chosen, **by_group),
        "fnr_gap": fair.false_negative_rate_difference(y, chosen, **by_group),
        "eo_gap": fair.equalized_odds_difference(y, chosen, **by_group),
    }


def test_weighted_scores_agree_with_scikit_learn_and_fairlearn():
    found = fairfront.evaluate(SCORED, **BY_SCORES, threshold=0.7, weight="w")
    wanted = expected(SCORED.hired == "yes", SCORED.risk >= 0.7, SCORED.risk, SCORED.sex, SCORED.w)
    assert {name: found.metrics[name] for name in wanted} == pytest.approx(wanted, abs=1e-5)
    assert found.intervals.keys() == found.metrics.keys()
    assert found.intervals["leakage"][0] > found.leakage_chance
    assert (found.card, found.warnings) == (None, [])


def test_points_are_cut_at_a_rate_and_have_no_probabilities():
    points = SCORED.assign(risk=300 + 500 * SCORED.risk)
    found = fairfront.evaluate(points, **BY_SCORES, select_rate=0.2)
    assert found.selection_rate == pytest.approx(0.2)
    assert "brier" not in found.metrics
    same = fairfront.evaluate(points, **BY_SCORES, threshold=np.sort(points.risk)[720])
    assert same.metrics == found.metrics


def test_attackers_and_their_scores_follow_the_weights():
    # The heavy rows show the group one way, and the many light rows show it the other way.
    heavy, male = SCORED.index % 3 == 0, SCORED.sex == "Male"
    rows = SCORED.assign(risk=0.2 + 0.5 * (male == heavy) + SCORED.w / 100, w=np.where(heavy, 18, 1))
    plain, weighted = (fairfront.evaluate(rows, **BY_SCORES, weight=w).metrics for w in (None, "w"))
    assert (plain["leakage"], weighted["leakage"]) == pytest.approx((2 / 3, 0.9), abs=0.03)


def test_ties_and_reversed_scores_are_told():
    tied = SCORED.assign(risk=(SCORED.risk < 0.5).astype(int))
    reversed_, ties = fairfront.evaluate(tied, **BY_SCORES, select_rate=0.1).warnings
    assert "they fall" in reversed_ and "Equal scores" in ties


def test_a_model_brings_its_label_groups_weights_and_decision(lender):
    found = fairfront.evaluate(LATER.rename(columns=str.upper), model=lender / "model")
    model, groups = fairfront.load_model(lender / "model"), pd.concat([SCORED.sex, LATER.Age >= 40], axis=1)
    outputs = LATER.hired == "yes", model.predict(LATER) == "yes", model.predict_proba(LATER)[:, 1]
    wanted = expected(*outputs, groups, LATER.w)
    assert {name: found.metrics[name] for name in wanted} == pytest.approx(wanted, abs=1e-5)
    alone = expected(*outputs, groups.sex, LATER.w)
    assert found.by_attribute["sex"]["impact_ratio"] == pytest.approx(alone["impact_ratio"], abs=1e-5)
    assert list(found.by_attribute_group["Age"]) == ["<40", ">=40"]
    assert found.selection_rate == pytest.approx(0.3, abs=0.08)


def test_the_studys_own_test_rows_give_the_cards_figures(lender):
    found = fairfront.evaluate(applicants(0).query("part == 'test'"), model=lender / "model")
    for name in ("accuracy", "auc", "gap", "impact_ratio", "ece"):
        assert found.metrics[name] == pytest.approx(found.card["metrics"][name], abs=1e-5)
    assert found.moved == {}


def test_a_monitoring_job_fails_when_a_figure_moves(lender, tmp_path, capsys):
    women = LATER.sex == "Female"
    LATER.assign(skill=LATER.skill - 3 * women).to_csv(tmp_path / "later.csv", index=False)
    command = ("evaluate", tmp_path / "later.csv", "--model", lender / "model", "--require", "accuracy>=0.1")
    assert exit_status(*command) == 0
    printed = capsys.readouterr().out
    assert "Card, test" in printed and "sex: Female" in printed and "Met: accuracy>=0.1" in printed
    assert exit_status(*command, "--require", "SEX.impact_ratio>=0.8", "--json") == 3
    out, err = capsys.readouterr()
    found = json.loads(out)
    assert [each["met"] for each in found["requirements"]] == [True, False]
    assert found["moved"]["sex.leakage"] == "worse"
    assert "Age.dp_gap" not in found["moved"]
    assert "Not met: sex.impact_ratio>=0.8" in err


@pytest.mark.parametrize(
    ("name", "value", "verdict"), [("auc", 0.84, None), ("auc", 0.86, "better"), ("gap", 0.86, "worse")]
)
def test_a_move_must_pass_the_noise_of_both_samples(name, value, verdict):
    def figures(value, below, above):
        return {
            "metrics": {name: value},
            "intervals": {name: [value - below, value + above]},
            "by_attribute": {},
        }

    before, after = by_key(figures(0.8, 0.3, 0.03), TABLE), by_key(figures(value, 0.04, 0.1), TABLE)
    assert movements(before, after).get(name) == verdict


def test_new_groups_count_and_what_is_missing_is_told(lender):
    rows = SCORED.assign(
        sex=SCORED.sex.mask(SCORED.index < 70, "X"), hired=SCORED.hired.mask(SCORED.index > 894)
    )
    found = fairfront.evaluate(rows.drop(columns="w"), model=lender / "model")
    assert (found.rows, found.by_attribute_group["sex"]["X"]["rows"]) == (895, 70)
    for words in ("5 (no label)", "'X' in the study", "all rows count equally"):
        assert words in " ".join(found.warnings)


def test_a_model_of_format_1_is_evaluated():
    found = fairfront.evaluate(FORMAT_1 / "data.csv", model=FORMAT_1 / "model")
    frame = pd.read_csv(FORMAT_1 / "data.csv")
    predictions = fairfront.load_model(FORMAT_1 / "model").predict(frame)
    assert found.metrics["accuracy"] == pytest.approx(np.mean(predictions == frame.hired))
    assert found.card["metrics"]["accuracy"] == pytest.approx(0.659, abs=1e-3)


@pytest.mark.parametrize(
    ("changes", "keys", "message"),
    [
        ({}, {"scores": None}, "Give either"),
        ({}, {"label": None}, "needs `label`"),
        ({}, {"label": "town"}, "two classes"),
        ({}, {"scores": "town"}, "needs a number"),
        ({}, {"scores": "w", "weight": "w"}, "named twice"),
        ({}, {"scores": "skill"}, "no natural cut"),
        ({}, {"threshold": np.nan}, "finite"),
        ({}, {"scores": "skill", "threshold": 0, "require": "brier<0.2"}, "no probabilities"),
        ({}, {"require": "town.gap<0.2"}, "no protected column"),
        ({}, {"require": "sex.brier<0.2"}, "not measured for one"),
        ({}, {"require": "leakage_bound<0.6"}, "only in a study"),
        ({}, {"trials": 3}, "no setting 'trials'"),
        ({"risk": SCORED.risk.mask(SCORED.index == 3)}, {}, "no finite score"),
        ({"sex": "Male"}, {}, "two groups"),
        ({"sex": None}, {}, "two groups"),
        ({"hired": "no"}, {}, "one class"),
        ({"hired": None}, {}, "no rows to evaluate"),
    ],
)
def test_what_cannot_be_evaluated_is_refused(changes, keys, message):
    with pytest.raises(fairfront.InputError, match=message):
        fairfront.evaluate(SCORED.assign(**changes), **BY_SCORES | keys)


@pytest.mark.parametrize(
    ("rows", "keys", "message"),
    [
        (LATER, {"threshold": 0.3}, "comes from the model"),
        (LATER.drop(columns="hired"), {}, "'hired'"),
        (LATER.drop(columns="sex"), {}, "'sex'"),
        (LATER.replace({"hired": {"no": "later"}}), {}, "no class of the model"),
    ],
)
def test_rows_that_do_not_suit_the_model_are_refused(lender, rows, keys, message):
    with pytest.raises(fairfront.InputError, match=message):
        fairfront.evaluate(rows, model=lender / "model", **keys)

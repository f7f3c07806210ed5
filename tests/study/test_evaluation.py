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
        "average_precision": outside.average_precision_score(y, chances, sample_weight=w),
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
    assert (found.rows, found.by_attribute_group["sex"]["X"]["rows"]) == (900, 70)
    for words in ("5 rows have no label", "'X' in the study", "all rows count equally"):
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
        ({}, {"protected": None}, "needs `protected`"),
        ({}, {"label": "town"}, "two classes"),
        ({}, {"scores": "town"}, "needs a number"),
        ({}, {"scores": "w", "weight": "w"}, "named twice"),
        ({}, {"scores": "skill"}, "no natural cut"),
        ({}, {"threshold": np.nan}, "finite"),
        ({}, {"require": "town.gap<0.2"}, "no protected column"),
        ({}, {"require": "sex.brier<0.2"}, "not measured for one"),
        ({}, {"require": "leakage_bound<0.6"}, "only in a study"),
        ({}, {"trials": 3}, "no setting 'trials'"),
        ({"risk": SCORED.risk.mask(SCORED.index == 3)}, {}, "no finite score"),
        ({"sex": "Male"}, {}, "two groups"),
        ({"sex": None}, {}, "two groups"),
        ({"hired": "maybe"}, {}, "one class"),
        ({"w": 0}, {"weight": "w"}, "no rows to evaluate"),
    ],
)
def test_what_cannot_be_evaluated_is_refused(changes, keys, message):
    with pytest.raises(fairfront.InputError, match=message):
        fairfront.evaluate(SCORED.assign(**changes), **BY_SCORES | keys)


@pytest.mark.parametrize(
    ("rows", "keys", "message"),
    [
        (LATER, {"threshold": 0.3}, "comes from the model"),
        (LATER.drop(columns="sex"), {}, "'sex'"),
        (LATER.replace({"hired": {"no": "later"}}), {}, "no class of the model"),
    ],
)
def test_rows_that_do_not_suit_the_model_are_refused(lender, rows, keys, message):
    with pytest.raises(fairfront.InputError, match=message):
        fairfront.evaluate(rows, model=lender / "model", **keys)


def outside_figures(rows):
    """Every metric of predictions that the rows define, by scikit-learn and fairlearn."""
    known = rows[rows.y.notna()]
    y, chosen, p, w = known.y == 1, known.chosen, known.p, {"sample_weight": known.w}

    def by_group(metric, part):
        part = part[part.g.notna()]
        return [metric(own.y == 1, own.chosen, sample_weight=own.w) for _, own in part.groupby("g")]

    rates, found = by_group(fair.selection_rate, rows), {}
    found |= {"dp_gap": np.ptp(rates)} | ({"impact_ratio": min(rates) / max(rates)} if max(rates) else {})
    if not len(known):
        return found
    bins = known.assign(excess=(p - y) * known.w).groupby((known.exact * 15 // 100).clip(upper=14)).excess
    found |= {
        "accuracy": outside.accuracy_score(y, chosen, **w),
        "precision": outside.precision_score(y, chosen, zero_division=np.nan, **w),
        "recall": outside.recall_score(y, chosen, **w),
        "brier": outside.brier_score_loss(y, p, pos_label=True, **w),
        "log_loss": outside.log_loss(y, p, labels=[False, True], **w),
        "ece": bins.sum().abs().sum() / known.w.sum(),
        "worst_group_accuracy": min(by_group(outside.accuracy_score, known)),
    }
    if y.nunique() > 1:
        found |= {
            "balanced_accuracy": outside.balanced_accuracy_score(y, chosen, **w),
            "macro_f1": outside.f1_score(y, chosen, average="macro", **w),
            "auc": outside.roc_auc_score(y, p, **w),
            "average_precision": outside.average_precision_score(y, p, **w),
        }
    tpr, tnr = (
        np.ptp(own) if len(own := by_group(metric, part)) > 1 else np.nan
        for metric, part in ((fair.true_positive_rate, known[y]), (fair.true_negative_rate, known[~y]))
    )
    found |= {"tpr_gap": tpr, "fnr_gap": tpr, "tnr_gap": tnr, "fpr_gap": tnr}
    found |= {"eo_gap": np.maximum(tpr, tnr), "gap": np.hypot(tpr, tnr) / 2**0.5}
    return {name: value for name, value in found.items() if not np.isnan(value)}


@pytest.mark.parametrize("seed", range(24))
def test_every_metric_agrees_with_scikit_learn_and_fairlearn_on_awkward_tables(seed):
    rng, size = np.random.default_rng(seed), 150
    exact = rng.integers(0, 100 // (step := rng.choice([1, 10, 50])) + 1, size) * step
    rows = pd.DataFrame(
        {"exact": exact, "p": exact / 100, "g": rng.choice(list("abc")[: 2 + seed % 2], size)}
    )
    threshold = 1.5 if seed % 11 == 10 else rng.choice([0.3, 0.5, 0.7])
    rows = rows.assign(y=1.0 * (rng.random(size) < 0.2 + 0.6 * rows.p), chosen=rows.p >= threshold)
    rows["w"] = rng.integers(1, 40, size) / 10 if seed % 3 else 1.0
    rows["y"] = rows.y.mask((rows.g == "a") & (seed % 5 < 2), seed % 5)
    unlabelled = [rng.random(size) < 0.3, rows.g == "b", rows.p < 0.5, rows.p < 0, rows.p < 0, rows.p >= 0]
    rows = rows.assign(y=rows.y.mask(unlabelled[seed // 4]), g=rows.g.mask(rng.random(size) < 0.05))
    stored = rows.astype(dict.fromkeys(["p", "w"], np.float32 if rng.random() < 0.5 else float))
    wanted = outside_figures(rows)
    bounds = [f"{name}{sign}{value:.17g}" for name, value in wanted.items() for sign in ("<=", ">=", "<")]
    found = fairfront.evaluate(
        stored, scores="p", label="y", protected="g", weight="w", threshold=threshold, require=bounds
    )
    ours = {name: value for name, value in found.metrics.items() if TABLE[name].needs == "predictions"}
    assert ours == pytest.approx(wanted, abs=1e-12)
    assert found.selection_rate == pytest.approx(np.average(rows.chosen, weights=rows.w), abs=1e-12)
    assert found.unjudged.keys() >= {name for name in TABLE if TABLE[name].needs == "predictions"} - set(ours)
    met = [each for name in wanted for each in (name not in found.unjudged,) * 2 + (False,)]
    assert [verdict["met"] for verdict in found.requirements] == met
    assert found.metrics["leakage"] >= found.leakage_chance
    json.dumps(vars(found), allow_nan=False)


def test_the_label_alone_stands_beside_chance():
    found, shares = (
        fairfront.evaluate(SCORED, **BY_SCORES),
        pd.crosstab(SCORED.hired, SCORED.sex, normalize=1),
    )
    assert found.leakage_label == pytest.approx(shares.max(axis=1).mean(), abs=0.01)
    assert fairfront.evaluate(SCORED, scores="risk", protected="sex").leakage_label is None


def test_outcomes_of_only_the_approved_hide_no_gap(tmp_path, capsys):
    approved = SCORED.risk >= 0.5
    rows, rates = SCORED.assign(hired=SCORED.hired.where(approved)), approved.groupby(SCORED.sex).mean()
    rows.to_csv(tmp_path / "t.csv", index=False)
    command = ["evaluate", tmp_path / "t.csv", "--scores", "risk", "--protected", "sex", "--require"]
    for label in ([], ["--label", "hired"], ["--label", "hired", "--set", "select={hired: ['yes', 'no']}"]):
        assert exit_status(*command, "impact_ratio>=0.8,tpr_gap<=0.5", *label) == 3
        said = capsys.readouterr().err
        assert f"Not met: impact_ratio>=0.8, at {rates.min() / rates.max():.4f}" in said
        assert f"judged, since {'only rows that are predicted' if label else 'no row has a label'}" in said


@pytest.mark.parametrize(
    ("changes", "keys", "bound", "reason"),
    [
        ({}, {"scores": "skill", "threshold": 0}, "brier<2", "no probabilities"),
        ({}, {"threshold": 2}, "dp_gap<=1", "the same decision"),
        ({"hired": SCORED.hired.mask(SCORED.town == "east", "no")}, {}, "tpr_gap<=1", "'east' has the label"),
        (
            {"hired": SCORED.hired.mask(SCORED.town == "east")},
            {},
            "worst_group_accuracy>0",
            "'east' has a label",
        ),
    ],
)
def test_scores_meet_no_requirement_that_cannot_be_judged(changes, keys, bound, reason):
    keys = BY_SCORES | {"protected": "town"} | keys
    judged, unjudged = fairfront.evaluate(
        SCORED.assign(**changes), **keys, require=["auc>0", bound]
    ).requirements
    assert judged["met"] and not unjudged["met"] and reason in unjudged["reason"]


@pytest.mark.parametrize(
    ("rows", "judged", "unjudged", "reason"),
    [
        (LATER.drop(columns="hired"), "sex.dp_gap<=1", "accuracy>=0", "no row has a label"),
        (LATER.assign(hired="no"), "accuracy>=0", "auc>=0", "no row has the label 'yes'"),
        (LATER[LATER.Age < 40], "sex.dp_gap<=1", "dp_gap<=1", "the model's group '>=40'"),
        (LATER[LATER.Age < 40], "auc>=0", "age.impact_ratio>=0", "the model's group '>=40'"),
        (LATER[(LATER.Age < 40) | (LATER.sex == "Female")], "age.gap<=1", "leakage<=1", "'Male & >=40'"),
        (LATER.assign(skill=None, height=None, town=None), None, "auc>=0.5", "the same scores"),
    ],
)
def test_a_model_meets_no_requirement_that_cannot_be_judged(
    lender, rows, judged, unjudged, reason, tmp_path, capsys
):
    rows.to_csv(tmp_path / "t.csv", index=False)
    bounds = ",".join(filter(None, [judged, unjudged]))
    assert exit_status("evaluate", tmp_path / "t.csv", "--model", lender / "model", "--require", bounds) == 3
    out, err = capsys.readouterr()
    assert ("Met: " in out) == bool(judged) and reason in err.partition("cannot be judged")[2]


def test_float32_is_cut_as_it_was_written():
    tenths = SCORED.assign(risk=SCORED.risk.round(1), skill=(SCORED.w / 10).round(1))
    keys = BY_SCORES | {"protected": "skill", "cut": {"skill": 0.7}, "threshold": 0.7}
    single = tenths.astype({"risk": np.float32, "skill": np.float32})
    plain, *others = (
        fairfront.evaluate(rows, **keys) for rows in (tenths, single, single.astype({"risk": float}))
    )
    assert others == [plain] * 2

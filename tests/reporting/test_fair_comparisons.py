"""Reference models, bounds, each column's leakage and failures, wherever they are shown."""

import io
from dataclasses import asdict, replace

import pytest
from rich.console import Console

from fairfront.api import export as export_api
from fairfront.api.queries import Study
from fairfront.core import confirmation
from fairfront.core.pareto import parse_constraints
from fairfront.core.results import CONTROL, FAIR_TREES, ReferenceModel
from fairfront.core.tasks import Outcome
from fairfront.exporting.model_card import model_card
from fairfront.exporting.verdict import export_warnings, verdict_lines
from fairfront.reporting import display, json_output
from fairfront.reporting.figures.plots import front_figure
from fairfront.reporting.report.page import render_report
from fairfront.reporting.tables import front as tables
from fairfront.reporting.terminal import front as terminal_tables
from fairfront.reporting.terminal.closing import closing_lines
from fairfront.reporting.wording.leakage import BOUND_GAPS
from fairfront.reporting.wording.summary import contrasts, summary_sentences
from tests.support.results import COLUMNS, LONG_METHOD, compared_results, paired_scores, synthetic_results

RETRY = "fairfront resume /studies/census --retry-failed"


def summary(results):
    return " ".join(summary_sentences(results))


def terminal(table):
    console = Console(file=io.StringIO(), width=100)
    console.print(table)
    return " ".join(console.file.getvalue().split())


def with_model(results, **changes):
    return replace(results, trials=[results.trials[0], replace(results.trials[1], **changes)])


def test_removal_is_credited_only_with_what_it_adds_and_winning_trees_are_told():
    text = summary(compared_results())
    assert "removal lowers gap by 5.0 points (4.0 to 6.0), lowers leakage by 9.0 points (8.0 to 10.0)" in text
    assert "does not clearly change accuracy" in text
    assert "The narrow h and the inputs alone lower leakage by 18.0 points (16.0 to 20.0)." in text
    assert "27.0" not in text
    assert "fair rule beat it on accuracy by 1.5 points (0.5 to 2.5), lose on leakage by 13.0" in text
    assert "That is their score's leakage." in text


def test_a_run_ends_with_under_half_the_words_of_the_summary():
    results = compared_results()
    assert 2 * len(" ".join(closing_lines(results)).split()) < len(summary(results).split())


def test_with_no_control_removal_gets_no_credit():
    results = replace(compared_results(), reference_models=[])
    assert "27.0 points (26.0 to 28.0) lower. With no control, the gain cannot be" in summary(results)
    assert "It uses no removal" in summary(with_model(results, params={"k": 0}))


def test_a_verdict_is_paired_although_the_two_intervals_overlap():
    results = with_model(compared_results(), test_scores=paired_scores(0.835, 0.095, 0.57, spread=0.005))
    assert [c.verdict for c in contrasts(results)] == ["worse", "no clear difference", "better"]


def test_reference_models_stand_beside_the_trials_and_never_among_them():
    results = compared_results()
    study = Study(results)
    assert [(m["name"], m["matched_to"]) for m in study.reference_models][1:] == [
        (FAIR_TREES, 1),
        (CONTROL, 1),
    ]
    assert study.status["reference_models"][1]["test"]["accuracy"] == 0.875
    assert len(study.trials) == 2 and len(study.front) == len(tables.front_frame(results)) == 1
    text = terminal(terminal_tables.front_table(results))
    assert "boosted trees + fair rule 87.5 / 87.5" in text and "1 fresh seed " in text
    assert "86.0 / 86.0 3.0 / 3.0 57.0 / 57.0 58.9 recommended" in text
    for table in (tables.front_markdown(results), tables.front_latex(results), render_report(results)):
        assert "control: trial 1, no removal" in table and "58.9" in table and "side knowledge" in table


def test_the_figure_names_the_reference_models_and_draws_the_shuffled_gap():
    for axes in front_figure(compared_results(), ("gap", "accuracy")).axes:
        places = {text.get_text(): tuple(text.xy) for text in axes.texts}
        assert places[FAIR_TREES] == pytest.approx((3, 87.5))
        assert places["shuffled groups"][0] == pytest.approx(2)


def test_a_bound_is_told_with_its_gaps():
    results = compared_results()
    card = model_card(results, results.recommended)
    assert "passes 58.9%" in card and BOUND_GAPS in card and "lower bound" not in card
    assert "| `leakage_bound` |  | 58.9 |" in card
    assert "lower bound" in model_card(results, results.baseline)
    assert list(tables.front_frame(results).test_leakage_bound) == [0.589]


@pytest.mark.parametrize(
    ("params", "words"),
    [
        ({"table_encoder": "trees", "teacher": True}, "It estimates the protected attribute"),
        ({"teacher": True}, "only taught it"),
        ({"calibrate": True}, "are calibrated on dev rows"),
        ({}, "are not calibrated"),
        ({}, "need not be the most probable class"),
    ],
)
def test_the_card_says_how_the_model_predicts(params, words):
    results = with_model(compared_results(), params=params)
    assert words in model_card(results, results.trials[1])


@pytest.mark.parametrize("calibrated", [False, True])
def test_a_reweighted_model_that_is_not_calibrated_is_warned_of(calibrated):
    results = with_model(compared_results(), params={"reweight": "balance", "calibrate": calibrated})
    assert bool(export_warnings(results, results.trials[1], None)) != calibrated
    assert ("far from the true rates" in model_card(results, results.trials[1])) != calibrated


@pytest.mark.parametrize(("ece", "doubted"), [(0.06, False), (0.2, True)])
def test_a_clearly_high_calibration_error_is_a_doubt(ece, doubted):
    results = with_model(compared_results(), test_scores=paired_scores(0.86, 0.03, 0.57, ece=ece))
    assert ("calibration error" in " ".join(confirmation.doubts(results.trials[1], results))) == doubted


@pytest.mark.parametrize("share", [0, 0.03])
def test_exposed_rows_are_told(share):
    results = with_model(compared_results(), test_scores=paired_scores(0.86, 0.03, 0.57, exposed=share))
    for text in (summary(results), model_card(results, results.trials[1])):
        assert ("with high precision" in text) == ("3.0% (1.0 to 5.0) of test rows" in text) == bool(share)


def test_a_column_that_alone_breaks_a_limit_is_named(monkeypatch):
    results = compared_results(columns=True)
    trial, breach = results.recommended, "sex alone breaks leakage<=0.6 on test, at 76.0%"
    said = " ".join(verdict_lines(results, trial, "leakage<=0.6"))
    assert "not for each column alone" in said and "chance is 25.0%" in said
    assert export_warnings(results, trial, "leakage<=0.8") == []
    assert "sex leaks 76.0% (chance 50.0%)" in model_card(results, trial)
    assert json_output.trials_json(results)[1]["by_attribute"] == {"dev": COLUMNS}

    monkeypatch.setattr(export_api, "export_trial", lambda *_, **__: (results, trial, None))
    with pytest.warns(UserWarning, match=breach):
        point = export_api.export("study", out="model", where="leakage<=0.6")
    assert (point["by_attribute"]["test"], point["leakage_chance"]["test"]) == (COLUMNS, 0.25)

    limited = replace(results, constraints=parse_constraints("leakage<=0.6"))
    assert breach in summary(limited) and breach in confirmation.doubts(trial, limited)[0]
    with pytest.warns(UserWarning, match=breach):
        Study(limited)


@pytest.mark.parametrize(
    ("key", "task"),
    [
        ("audit-0-0", "audit of trial 0"),
        ("retrain-1-0", "fresh seed 1 of trial 1"),
        ("references-0-0", "reference lines"),
        ("control-1-0", "control of trial 1"),
    ],
)
def test_a_failed_check_is_told_with_its_retry(key, task):
    results = compared_results()
    results = replace(results, spec=results.spec | {"confirm_seeds": 1, "reference_models": True})
    audit = Outcome({split: asdict(results.trials[1].test_scores) for split in ("dev", "test")})
    stale = Outcome(failure="It was matched to another trial.")
    done = {"audit-1-0": audit, "control-0-0": stale, key: Outcome(failure="No <memory>")}
    results = confirmation.applied(results, done)
    status = json_output.status_json(results)
    assert (status["state"], status["failures"]) == ("finished", [{"task": task, "reason": "No <memory>"}])
    page = render_report(results)
    assert "No <memory>" not in page
    for text in (terminal_tables.status_text(results, remote=False), summary(results), page):
        assert f"The {task} failed" in text and RETRY in text


def test_a_failed_baseline_and_reference_model_are_told():
    results = compared_results()
    failed = replace(results.trials[0], state="failed", failure="Diverged", dev_scores=None, test_scores=None)
    models = [ReferenceModel(CONTROL, 1, "Diverged")]
    results = replace(results, trials=[failed, results.trials[1]], reference_models=models)
    assert "The no-adversary baseline failed: Diverged" in terminal_tables.status_text(results, remote=False)
    assert f"Retry what failed: {RETRY}" in terminal(terminal_tables.front_table(results))
    assert "no removal, failed" in tables.front_markdown(results)


def test_many_long_method_names_never_share_a_named_style():
    results = synthetic_results(40, objectives=["accuracy"])
    results = replace(
        results, trials=[replace(t, method=f"{LONG_METHOD} {t.number}") for t in results.trials]
    )
    legend = display.legend_styles(display.method_styles(results))
    assert len(set(legend.values())) == len(legend) == 9
    assert {"other methods", results.recommended.method} <= set(legend)

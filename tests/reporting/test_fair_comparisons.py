"""Reference models, bounds, each column's leakage and failures, wherever they are shown."""

import io
from dataclasses import asdict, replace

import pytest
from markdown_it import MarkdownIt
from rich.console import Console

from fairfront.api import export as export_api
from fairfront.api.queries import Study
from fairfront.core import confirmation
from fairfront.core.methods import FAIR_TREES
from fairfront.core.results import CONTROL, ReferenceModel
from fairfront.core.tasks import Outcome
from fairfront.exporting.model_card import model_card
from fairfront.findings.cautions import Flag
from fairfront.findings.doubts import ColumnBreach, doubts
from fairfront.findings.export import LimitOnTest, export_verdict
from fairfront.reporting import charts, json_output
from fairfront.reporting.figures.plots import front_figure
from fairfront.reporting.report.page import render_report
from fairfront.reporting.tables import frames, paper
from fairfront.reporting.terminal import front as terminal_tables
from fairfront.reporting.terminal.closing import closing_lines
from fairfront.reporting.terminal.export import export_warnings, verdict_lines
from fairfront.reporting.terminal.status import status_text
from fairfront.reporting.wording.leakage import BOUND_GAPS
from fairfront.reporting.wording.summary import summary_sentences
from tests.support.metrics import constraints_of, metrics
from tests.support.results import (
    COLUMNS,
    LONG_METHOD,
    compared_results,
    synthetic_results,
    with_model,
)

RETRY = "fairfront resume /studies/census --retry-failed"


def summary(results):
    return " ".join(summary_sentences(results))


def terminal(table):
    console = Console(file=io.StringIO(), width=100)
    console.print(table)
    return " ".join(console.file.getvalue().split())


def test_a_run_ends_with_under_half_the_words_of_the_summary():
    results = compared_results()
    assert 2 * len(" ".join(closing_lines(results)).split()) < len(summary(results).split())


def test_reference_models_stand_beside_the_trials_and_never_among_them():
    results = compared_results()
    study = Study(results)
    assert [(m["name"], m["matched_to"]) for m in study.reference_models][1:] == [
        (FAIR_TREES, 1),
        (CONTROL, 1),
    ]
    assert study.status["reference_models"][1]["test"]["accuracy"] == 0.875
    assert len(study.trials) == 2 and len(study.front) == len(frames.front_frame(results)) == 1
    text = terminal(terminal_tables.FrontTable(results))
    assert "boosted trees + fair rule 87.5 / 87.5" in text and "1 fresh seed " in text
    assert "86.0 / 86.0 3.0 / 3.0 57.0 / 57.0 58.9 recommended" in text
    for table in (paper.front_markdown(results), paper.front_latex(results), render_report(results)):
        assert "control: trial 1, no removal" in table and "58.9" in table and "side knowledge" in table


def test_the_figure_names_the_reference_models_and_draws_the_shuffled_gap():
    for axes in front_figure(compared_results(), metrics("gap", "accuracy")).axes:
        places = {text.get_text(): tuple(text.xy) for text in axes.texts}
        assert places[FAIR_TREES] == pytest.approx((3, 87.5))
        assert places["shuffled groups"][0] == pytest.approx(2)


def test_a_bound_is_told_with_its_gaps():
    results = compared_results()
    card = model_card(results, results.recommended)
    assert "passes 58.9%" in card and BOUND_GAPS in card and "upper bound" in card
    assert "| `leakage_bound` |  | 58.9 |" in card
    unbounded = model_card(results, results.baseline)
    assert "lower bound" in unbounded and "upper bound" not in unbounded
    assert list(frames.front_frame(results).test_leakage_bound) == [0.589]


@pytest.mark.parametrize(
    ("params", "words"),
    [
        ({"table_encoder": "trees", "teacher": True}, "It holds an estimator of the protected attribute"),
        ({"teacher": True}, "taught it in training"),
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
    assert export_verdict(results, results.trials[1]).warnings == [Flag.UNCALIBRATED] * (not calibrated)


def test_a_column_that_alone_breaks_a_limit_is_named(monkeypatch):
    results = compared_results(columns=True)
    trial, breach = results.recommended, "sex alone breaks leakage<=0.6 on test, at 76.0%"
    (limit,) = constraints_of("leakage<=0.6")
    found = ColumnBreach(limit, "sex", "test", 0.76, 0.5)
    verdict = export_verdict(results, trial, [limit])
    assert (verdict.warnings, verdict.limits) == ([found], [LimitOnTest(limit, 0.57, True, False)])
    said = " ".join(verdict_lines(results, trial, "leakage<=0.6"))
    assert "not for each column alone" in said and "chance is 25.0%" in said
    assert export_warnings(results, trial, "leakage<=0.8") == []
    assert "sex leaks 76.0% (chance 50.0%)" in model_card(results, trial)
    assert json_output.trials_json(results)[1]["by_attribute"] == {"dev": COLUMNS}

    monkeypatch.setattr(export_api, "export_trial", lambda *_, **__: (results, trial, None))
    with pytest.warns(UserWarning, match=breach):
        point = export_api.export("study", out="model", where="leakage<=0.6")
    assert (point["by_attribute"]["test"], point["leakage_chance"]["test"]) == (COLUMNS, 0.25)

    limited = replace(results, constraints=constraints_of("leakage<=0.6"))
    assert breach in summary(limited) and doubts(limited, trial) == [found]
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
    for text in (status_text(results, remote=False), summary(results), page):
        assert f"The {task} failed" in text and RETRY in text


def test_a_failed_baseline_and_reference_model_are_told():
    results = compared_results()
    failed = replace(results.trials[0], state="failed", failure="Diverged", dev_scores=None, test_scores=None)
    models = [ReferenceModel(CONTROL, 1, "Diverged")]
    results = replace(results, trials=[failed, results.trials[1]], reference_models=models)
    assert "The no-adversary baseline failed: Diverged" in status_text(results, remote=False)
    assert f"Retry what failed: {RETRY}" in terminal(terminal_tables.FrontTable(results))
    assert "no removal, failed" in paper.front_markdown(results)


def test_many_long_method_names_never_share_a_named_style():
    results = synthetic_results(40, objectives=["accuracy"])
    results = replace(
        results, trials=[replace(t, method=f"{LONG_METHOD} {t.number}") for t in results.trials]
    )
    legend = charts.legend_styles(charts.method_styles(results))
    assert len(set(legend.values())) == len(legend) == 9
    assert {"other methods", results.recommended.method} <= set(legend)


def test_the_card_shows_a_key_as_code_and_any_other_backtick_as_text():
    results = compared_results()
    warnings = ["Set `trials: [a_b]` or `seed`.", "The column '`seed`' is `odd`, as is `seed: <b>`."]
    card = model_card(replace(results, data=results.data | {"warnings": warnings}), results.recommended)
    page = MarkdownIt().render(card)
    assert "Set <code>trials: [a_b]</code> or <code>seed</code>." in page
    assert "The column '`seed`' is `odd`, as is `seed: &lt;b&gt;`." in page

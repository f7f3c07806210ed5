"""How a run ends: the front's table and a few lines, in a terminal and in a notebook."""

import base64
import io
from dataclasses import replace

import pytest
from bs4 import BeautifulSoup
from rich.console import Console

from fairfront.api.queries import Study
from fairfront.core.pareto import parse_constraints
from fairfront.core.results import FAIR_TREES, INCUMBENT, ReferenceModel
from fairfront.reporting.terminal.closing import closing_lines
from fairfront.reporting.terminal.front import front_table
from fairfront.reporting.wording.summary import summary_sentences
from tests.support.results import HOSTILE, LONG_METHOD, compared_results, paired_scores, synthetic_results


def with_model(**changes):
    results = compared_results()
    return replace(results, trials=[results.trials[0], replace(results.trials[1], **changes)])


def printed(results, width):
    console = Console(file=io.StringIO(), width=width)
    console.print(front_table(results))
    return [line.split() for line in console.file.getvalue().splitlines()]


def test_a_run_ends_with_a_few_short_lines():
    assert closing_lines(compared_results()) == [
        f"Trial 1 ({LONG_METHOD}) is recommended.",
        "Test accuracy 86.0% (84.0 to 88.0), gap 3.0% (1.0 to 5.0), leakage 57.0% (55.0 to 59.0).",
        "Against no adversary: better accuracy, gap and leakage.",
        "Against boosted trees + fair rule: worse accuracy; better leakage. That is their score's leakage.",
        "Against itself with no removal: better gap and leakage.",
        "! It still leaks. Measured leakage is a lower bound.",
    ]


def beside_incumbent(selects):
    ours = replace(paired_scores(0.86, 0.03, 0.57, auc=0.7), selection_rate=0.3)
    theirs = replace(paired_scores(0.86, 0.1, 0.57, 0.01, auc=0.8), selection_rate=selects)
    results = with_model(test_scores=ours)
    incumbent = ReferenceModel(INCUMBENT, None, None, theirs, theirs)
    return replace(results, spec=results.spec | {"incumbent": "score"}, reference_models=[incumbent])


def test_the_incumbent_is_compared_on_auc_too():
    results = beside_incumbent(0.31)
    assert "Against the incumbent: worse AUC; better gap." in closing_lines(results)
    summary = " ".join(summary_sentences(results))
    assert "The incumbent, score, has test accuracy 86.0%, gap 10.0%, leakage 57.0% and AUC 80.0%." in summary
    assert "It beats trial 1 on AUC by 10.0 points" in summary and "loses on gap by 7.0 points" in summary


ONE_CLASS = replace(paired_scores(0.5, 0, 0.5), one_class=True)
FLATTERING = {
    "It was lucky.": with_model(doubts=["It was lucky."]),
    "expect test figures to be worse": with_model(test_scores=None),
    "Only the quick attackers": synthetic_results(6, state="running"),
    "was interrupted": synthetic_results(6, state="interrupted"),
    "Accuracy says little": with_model(test_scores=paired_scores(0.77, 0.03, 0.57)),
    "with high precision": with_model(test_scores=paired_scores(0.86, 0.03, 0.57, exposed=0.03)),
    "one training run": with_model(retrained=[]),
    "cannot be credited to removal": replace(compared_results(), reference_models=[]),
    "predicts one class only": replace(
        compared_results(), reference_models=[ReferenceModel(FAIR_TREES, 1, None, ONE_CLASS, ONE_CLASS)]
    ),
    "sex alone breaks": replace(
        compared_results(columns=True), constraints=parse_constraints("leakage<=0.6")
    ),
    "none is recommended": replace(compared_results(), constraints=parse_constraints("accuracy>=0.99")),
    "It selects 20.0% of test rows and trial 1 selects 30.0%": beside_incumbent(0.2),
    "1 of 9 trials failed": synthetic_results(9),
}


@pytest.mark.parametrize("words", FLATTERING)
def test_what_guards_against_a_flattering_reading_is_said_at_the_end_and_in_the_report(words):
    for tell in (closing_lines, summary_sentences):
        assert words in " ".join(tell(FLATTERING[words]))
        assert words not in " ".join(tell(compared_results()))


@pytest.mark.parametrize(("width", "tables"), [(80, 2), (200, 1)])
def test_the_table_shows_chance_and_only_the_settings_that_differ(width, tables):
    results = synthetic_results(12)
    same = [replace(trial, params=trial.params | {"epochs": 9, "normalise": "x"}) for trial in results.trials]
    results = replace(results, trials=same)
    lines = printed(results, width)
    headings = [line for line in lines if line[:1] == ["Trial"]]
    assert len(headings) == tables
    assert {"k", "lambda_adv", "hidden"} <= set(headings[-1]) and not {"epochs", "normalise"} & {
        *headings[-1]
    }
    best = results.recommended
    row = [line for line in lines if line[:1] == [str(best.number)]][-1]
    assert f"{best.params['lambda_adv']:.3g}" in row
    assert ["chance", "76.0", "50.0"] in lines


def test_a_notebook_shows_the_table_and_a_chart_and_users_text_as_text():
    results = synthetic_results(9, hostile=True)
    named = [replace(t, method=HOSTILE["protected"], doubts=[HOSTILE["label"]]) for t in results.trials]
    page = BeautifulSoup(Study(replace(results, trials=named))._repr_html_(), "html.parser")
    assert not page.select("script, svg, a, b, [onerror], [onload]")
    assert page.h4.text == HOSTILE["name"].replace("\x1b", "\\x1b")
    assert HOSTILE["label"] in page.p.text
    numbers = [row.td.text.split()[0] for row in page.tbody if HOSTILE["protected"] in row.text]
    assert set(numbers) == {str(trial.number) for trial in [results.baseline, *results.front]}
    (image,) = page.select("img")
    assert base64.b64decode(image["src"].partition(",")[2]).startswith(b"\x89PNG")


def test_a_notebook_shows_a_study_that_has_no_model_yet():
    assert "No trial is complete" in Study(synthetic_results(1, state="running"))._repr_html_()

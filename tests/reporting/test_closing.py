"""How a run ends: the front's table and a few lines, in a terminal and in a notebook."""

import base64
import io
from dataclasses import replace

import pytest
from bs4 import BeautifulSoup
from rich.console import Console

from fairfront.api.queries import Study
from fairfront.reporting.terminal.closing import closing_lines
from fairfront.reporting.terminal.front import FrontTable
from tests.support.results import (
    HOSTILE,
    LONG_METHOD,
    compared_results,
    synthetic_results,
    with_failed_seed,
)


def printed(results, width):
    console = Console(file=io.StringIO(), width=width)
    console.print(FrontTable(results))
    return [line.split() for line in console.file.getvalue().splitlines()]


def test_a_run_ends_with_a_few_short_lines():
    assert closing_lines(compared_results()) == [
        f"Trial 1 ({LONG_METHOD}) is recommended.",
        "It has test accuracy 86.0% (84.0 to 88.0), gap 3.0% (1.0 to 5.0) and leakage 57.0% (55.0 to 59.0).",
        "Against the best plain model (boosted trees), it is worse on accuracy by 1.7 points (0.7 to 2.7), "
        "but better on gap by 5.0 points (4.0 to 6.0) and leakage by 15.0 points (14.0 to 16.0). "
        "Fairness cost 1.7 points (0.7 to 2.7) of accuracy.",
        "Against its own settings with no removal, it is better on gap and leakage. "
        "The adversary makes it better on gap and leakage.",
        "Against boosted trees with a fair rule, it is worse on accuracy, but better on leakage. "
        "The trees may leak much less if they give out decisions and no scores.",
        "! It holds no separate estimator of the protected attribute.",
        "! Its decisions may follow the group that its inputs suggest, which was not measured.",
        "! It still leaks. Measured leakage is a lower bound, since a stronger attacker could find more.",
    ]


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
    assert ["chance", "76.0", "50.0"] in lines and ["label", "alone", "60.4", "/", "60.4"] in lines


def test_a_notebook_shows_the_table_and_a_chart_and_users_text_as_text():
    results = synthetic_results(9, hostile=True)
    named = [replace(t, method=HOSTILE["protected"]) for t in results.trials]
    doubted = with_failed_seed(replace(results, trials=named), results.recommended, HOSTILE["label"])
    page = BeautifulSoup(Study(doubted)._repr_html_(), "html.parser")
    assert not page.select("script, svg, a, b, [onerror], [onload]")
    assert page.h4.text == HOSTILE["name"].replace("\x1b", "\\x1b")
    assert HOSTILE["label"] in page.p.text
    numbers = [row.td.text.split()[0] for row in page.tbody if HOSTILE["protected"] in row.text]
    assert set(numbers) == {str(trial.number) for trial in [results.baseline, *results.front]}
    (image,) = page.select("img")
    assert base64.b64decode(image["src"].partition(",")[2]).startswith(b"\x89PNG")


def test_a_notebook_shows_a_study_that_has_no_model_yet():
    assert "No trial is complete" in Study(synthetic_results(1, state="running"))._repr_html_()

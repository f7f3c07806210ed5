import json
import math
import re
import subprocess
import sys
from dataclasses import replace

import pytest

from fairfront.findings.search import Trend, attackers_lead, late_gain
from fairfront.reporting.report.page import render_report, write_report
from fairfront.reporting.report.payload import report_payload
from tests.support.results import synthetic_results


def with_trials(results, change):
    return replace(results, trials=[change(trial) for trial in results.trials])


def payload_of(page):
    return json.loads(re.search(r'id="payload">(.*?)</script>', page).group(1))


def test_a_thousand_trials_with_many_groups_stay_under_8_mb():
    groups = {f"group {g}": {"rows": 9, **{f"recall:class {c}": 0.5 for c in range(20)}} for g in range(10)}
    results = with_trials(
        synthetic_results(1000, epochs=60),
        lambda t: replace(t, dev_scores=t.dev_scores and replace(t.dev_scores, by_group=groups)),
    )
    page = render_report(results)
    trials = payload_of(page)["trials"]
    assert len(page.encode()) < 8_000_000
    assert sum(trial["dev"] is not None for trial in trials) == len(results.usable)
    assert all("details" in trial for trial in trials if trial["front"] or trial["baseline"])


def test_long_curves_are_thinned_to_their_true_epochs():
    epochs = [float(epoch) for epoch in range(1, 101)]
    results = with_trials(synthetic_results(1), lambda trial: replace(trial, curves={"epoch": epochs}))
    curve = report_payload(results)["trials"][0]["details"]["curves"]["epoch"]
    assert curve["values"] == list(range(curve["first"], 101, curve["step"]))
    assert curve["values"][-1] == 100 and len(curve["values"]) <= 40


def test_a_figure_is_rounded_once():
    results = synthetic_results(1)
    results.trials[0].test["gap"] = 0.0844999
    assert report_payload(results)["trials"][0]["details"]["test"]["metrics"]["gap"] == 8.4


def test_diverged_curves_and_undecodable_names_are_written(tmp_path):
    results = with_trials(
        synthetic_results(2), lambda t: replace(t, curves={"loss": [1.0, math.inf, math.nan]})
    )
    page = write_report(replace(results, name="caf\udce9"), tmp_path / "report.html").read_text("utf-8")
    assert payload_of(page)["trials"][0]["details"]["curves"]["loss"]["values"] == [1.0, None, None]
    assert "<h1>caf\\udce9</h1>" in page
    assert [path.name for path in tmp_path.iterdir()] == ["report.html"]


def test_the_page_tells_failures_counts_and_warnings():
    results = synthetic_results(40)
    page = render_report(results)
    assert f"Trials 7, 30 failed.</b> {results.trials[7].failure}" in page
    assert "4,100 <small>30.6%</small>" in page
    assert results.data["warnings"][0] in page


@pytest.mark.parametrize(
    ("accuracies", "trend", "words"),
    [
        ([0.5 + i / 100 for i in range(7)], Trend.TOO_FEW, "too few"),
        ([0.5 + i / 100 for i in range(40)], Trend.RISING, "rising"),
        ([0.5] + [0.9 + i / 1e5 for i in range(39)], Trend.LEVELLING, "levelling"),
        ([0.9 - i / 100 for i in range(40)], Trend.FLAT, "added no"),
    ],
)
def test_the_page_says_whether_more_trials_would_help(accuracies, trend, words):
    results = synthetic_results(len(accuracies), state="running", objectives=["accuracy"])
    for trial, accuracy in zip(results.trials, accuracies, strict=True):
        trial.dev["accuracy"] = accuracy
    assert late_gain(results).trend is trend
    assert words in render_report(results)


def test_the_page_counts_the_adversaries_that_an_attacker_beat():
    results = synthetic_results(3, state="running")
    results.trials[1].dev.update(leakage=0.7, adversary_accuracy=0.6)
    lead = attackers_lead(results)
    assert (lead.points, lead.fooled, lead.median) == (1, 1, pytest.approx(0.1))
    assert "In 1 of 1 trial" in render_report(results)


def test_rendering_imports_nothing_heavy():
    script = (
        "import sys; from tests.support.results import synthetic_results;"
        "from fairfront.reporting.report.page import render_report; render_report(synthetic_results());"
        "print(sorted({'torch', 'matplotlib', 'pandas', 'mlflow', 'ray'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "[]\n"


def test_the_page_names_the_encoder_and_the_protocol_as_text():
    results = synthetic_results(4)
    text, protocol = {"encoder": "<i>model", "fine_tune": False}, {"skew": 0.8, "attack_rows": 100}
    page = render_report(replace(results, data=results.data | {"text": text, "protocol": protocol}))
    assert "<dd>&lt;i&gt;model, frozen</dd>" in page and "skew of 0.8" in page


def test_every_method_of_the_papers_has_a_look_of_its_own():
    methods = ["random", "fixed encoder", "INLP", "LEACE", "no adversary", "single adversary", "ensemble"]
    results = with_trials(synthetic_results(7), lambda trial: replace(trial, method=methods[trial.number]))
    styles = report_payload(results)["styles"].values()
    assert (
        len({style["colour"] for style in styles}) == len({style["plotly_symbol"] for style in styles}) == 7
    )

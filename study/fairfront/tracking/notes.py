"""The Markdown descriptions of the experiment and its runs."""

from collections.abc import Mapping
from textwrap import shorten

from fairfront.credentials import redact
from fairfront.reporting.display import METRIC_NAMES, percent
from fairfront.reporting.summary import summary_sentences
from fairfront.reporting.tables import front_markdown, markdown_text
from fairfront.results import Results, Trial
from fairfront_train.scores import Scores

# MLflow allows a tag 8,000 characters.
_LONGEST_NOTE = 7800
_LONGEST_TEXT = 600
_HEADLINE = ("accuracy", "gap", "leakage")


def experiment_note(summary_path: str) -> str:
    return f"A fairfront study. The [summary run]({summary_path}) holds its front and its report."


def trial_note(trial: Trial) -> str:
    if trial.state == "failed":
        return f"This trial failed: {_literal(trial.failure or 'no reason was recorded')}"
    if trial.state == "pruned":
        return "This trial was stopped early, and has no model."
    if trial.one_class:
        return "This model predicts one class for every row, so it stays off the front."
    table = ["| %, with 95% interval | Dev | Test |", "| --- | --- | --- |"] + [
        f"| {METRIC_NAMES[name]} | {_score(trial.dev_scores, name)} | {_score(trial.test_scores, name)} |"
        for name in _HEADLINE
    ]
    parts = [
        "\n".join(table) if trial.test_scores else "",
        *(f"**Doubt:** {_literal(doubt)}" for doubt in trial.doubts),
        f"`fairfront export DIR --trial {trial.number} --out MODEL`",
    ]
    return "\n\n".join(part for part in parts if part)


def summary_note(results: Results, links: Mapping[int, str], charts_path: str) -> str:
    """The findings, and as much of the front as a tag can hold."""
    opening = ""
    for sentence in map(_literal, summary_sentences(results)):
        if len(opening) + len(sentence) < _LONGEST_NOTE // 2:
            opening += sentence + " "
    opening += f"\n\n[Pareto charts]({charts_path}) · The full report is `report.html`, under Artifacts."
    if not results.recommended:
        return opening
    table, legend, *_ = front_markdown(results, lambda trial: links[trial.number]).split("\n\n")
    lines = table.split("\n")
    kept_links = [f"({links[trial.number]})" for trial in (results.recommended, results.baseline) if trial]
    spare = [line for line in lines[2:] if not any(link in line for link in kept_links)]
    excess, left_out = len(opening) + len(table) + len(legend) - _LONGEST_NOTE, 0
    while excess > 0 and spare:
        excess -= len(spare[-1]) + 1
        lines.remove(spare.pop())
        left_out += 1
    closing = [f"{left_out} more are in the charts and in `front.csv`."] if left_out else []
    return "\n\n".join([opening, "\n".join(lines), *closing, legend.strip()])


def _literal(text: str) -> str:
    return markdown_text(shorten(redact(text), _LONGEST_TEXT, placeholder=" …"))


def _score(scores: Scores | None, name: str) -> str:
    if scores is None or name not in scores.metrics:
        return "–"
    interval = "–".join(map(percent, scores.intervals.get(name, [])))
    return percent(scores.metrics[name]) + (f" ({interval})" if interval else "")

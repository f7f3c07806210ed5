"""The Markdown descriptions of the experiment and its runs."""

from collections.abc import Mapping
from textwrap import shorten

from fairfront.core.results import Model, ReferenceModel, Results, Trial
from fairfront.reporting.display import BOUND, Split, headline_metrics, interval_text, scores_on
from fairfront.reporting.tables.front import REFERENCE_MEANING, front_markdown, shown_trials
from fairfront.reporting.tables.writer import markdown_text
from fairfront.reporting.wording.leakage import BOUND_MEANING
from fairfront.reporting.wording.repeats import numbers_text, plus_minus
from fairfront.reporting.wording.summary import summary_sentences
from fairfront.system.credentials import redact
from fairfront.tracking.links import VIEW_NAMES, run_path, view_path
from fairfront_train.targets.classes.metrics import METRICS

# MLflow allows a tag 8,000 characters.
_LONGEST_NOTE = 7800
_LONGEST_TEXT = 600
_RUNS_PLOTTED = 100
_RETRY = "`fairfront resume DIR --retry-failed`"
_PAD = "\u2003\u200b|"


def experiment_note(results: Results, experiment: str, summary: str) -> str:
    key = "Orange: recommended. Blue: the front. Green: no adversary. Grey: dominated."
    key += " Black: reference models." * bool(results.reference_models)
    if len(shown_trials(results)) + len(results.reference_models) > _RUNS_PLOTTED:
        key = f"**At first only {_RUNS_PLOTTED} runs are plotted; the front has {len(results.front)}.** {key}"
    findings, report = run_path(experiment, summary), run_path(experiment, summary, "report.html")
    return f"{_chart_links(experiment)} · [Findings]({findings}) · [Report]({report}) · {key}"


def trial_note(trial: Trial, experiment: str, *, interrupted: bool = False) -> str:
    stopped = "The study stopped while this trial ran. `fairfront resume DIR` goes on with it."
    return f"{stopped if interrupted else _trial_text(trial)}\n\nCharts: {_chart_links(experiment)}"


def reference_note(model: ReferenceModel, experiment: str) -> str:
    return f"{_reference_text(model)}\n\nCharts: {_chart_links(experiment)}"


def _chart_links(experiment: str) -> str:
    return " · ".join(f"[{name}]({view_path(experiment, view)})" for view, name in VIEW_NAMES.items())


def _trial_text(trial: Trial) -> str:
    if trial.state == "running":
        return "This trial is running. Its curves grow under Model metrics, and its scores come when it ends."
    if trial.state == "failed":
        return f"This trial failed: {_literal(trial.failure or 'no reason was recorded')}\n\n{_RETRY}"
    if trial.state == "pruned":
        return "This trial was stopped early, and has no model."
    if trial.one_class:
        subject = "Under some seed, this setting" if trial.repeats else "This model"
        return f"{subject} predicts one class for every row, so it stays off the front."
    # A chart's tooltip shows the first hundred characters or so, as plain text.
    parts = [
        _scores(trial, "test"),
        _scores(trial, "dev"),
        f"These are means over trials {numbers_text(trial)}. The model is trial {trial.number}'s."
        * bool(trial.repeats),
        BOUND_MEANING * (BOUND in trial.test),
        *(f"**Doubt:** {_literal(doubt)}" for doubt in trial.doubts),
        f"`fairfront export DIR --trial {trial.number} --out MODEL`",
    ]
    return "\n\n".join(part for part in parts if part)


def _reference_text(model: ReferenceModel) -> str:
    if model.failure is not None:
        return f"This reference model failed: {_literal(model.failure)}\n\n{_RETRY}"
    parts = [
        _scores(model, "test"),
        _scores(model, "dev"),
        BOUND_MEANING * (BOUND in model.test),
        f"A reference model is no trial, and cannot be exported. {REFERENCE_MEANING}",
    ]
    return "\n\n".join(part for part in parts if part)


def summary_note(results: Results, links: Mapping[int, str], experiment: str) -> str:
    """The findings, and as much of the front as a tag can hold."""
    opening = ""
    for sentence in map(_literal, summary_sentences(results)):
        if len(opening) + len(sentence) < _LONGEST_NOTE // 2:
            opening += f"- {sentence}\n"
    opening += f"\nCharts: {_chart_links(experiment)}. The full report is `report.html`, under Artifacts."
    if not results.recommended:
        return opening
    table, legend, *_ = front_markdown(results, lambda trial: links[trial.number]).split("\n\n")
    table = _padded(table)
    lines = table.split("\n")
    kept_links = [f"({links[trial.number]})" for trial in (results.recommended, results.baseline) if trial]
    trial_lines = lines[2 : len(lines) - len(results.reference_models)]
    spare = [line for line in trial_lines if not any(link in line for link in kept_links)]
    excess, left_out = len(opening) + len(table) + len(legend) - _LONGEST_NOTE, 0
    while excess > 0 and spare:
        excess -= len(spare[-1]) + 1
        lines.remove(spare.pop())
        left_out += 1
    closing = [f"{left_out} more are in the charts and in `front.csv`."] if left_out else []
    return "\n\n".join([opening, "\n".join(lines), *closing, legend.strip()])


def _padded(table: str) -> str:
    """MLflow draws a table's cells with no space between them."""
    header, rule, *rows = table.split("\n")
    return "\n".join([header.replace(" |", _PAD), rule, *(row.replace(" |", _PAD) for row in rows)])


def _literal(text: str) -> str:
    return markdown_text(shorten(redact(text), _LONGEST_TEXT, placeholder=" …"))


def _scores(model: Model, split: Split) -> str:
    if (scores := scores_on(model, split)) is None:
        return ""
    figures = []
    for name in filter(scores.metrics.__contains__, [*headline_metrics([]), BOUND]):
        interval = interval_text(name, scores.intervals.get(name, []))
        value = METRICS[name].unit.text(scores.metrics[name]) + plus_minus(model, split, name)
        figures.append(f"{name} {value}" + (f" ({interval})" if interval else ""))
    return f"{split.capitalize()} rows: {', '.join(figures)}."

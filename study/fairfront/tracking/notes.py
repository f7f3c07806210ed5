"""The Markdown descriptions of the experiment and its runs."""

from collections.abc import Mapping
from dataclasses import dataclass
from textwrap import shorten
from typing import Self

from fairfront.core.results import BOUND, SPLITS, Model, ReferenceModel, Results, Trial
from fairfront.findings.measurements import measured
from fairfront.reporting.formats import named, numbers_text
from fairfront.reporting.running import shown_curves
from fairfront.reporting.tables.paper import front_markdown
from fairfront.reporting.tables.writer import markdown_text
from fairfront.reporting.wording.cautions import doubt_sentences
from fairfront.reporting.wording.comparisons import REFERENCE_MEANING
from fairfront.reporting.wording.leakage import BOUND_MEANING
from fairfront.reporting.wording.summary import summary_sentences
from fairfront.system.commands import command, resume_command
from fairfront.system.credentials import redact
from fairfront.system.terminal import printable
from fairfront.tracking.links import VIEW_NAMES, run_path, view_path
from fairfront_train.metrics import Metric

# MLflow allows a tag 8,000 characters.
_LONGEST_NOTE = 7800
_LONGEST_TEXT = 600
_RUNS_PLOTTED = 100
_UNSCORED = {
    "running": "This trial is running. Its curves grow under Model metrics, and it is scored when it ends.",
    "pruned": "This trial was stopped early, and has no model.",
}
_PAD = "\u2003\u200b|"


@dataclass(frozen=True)
class Context:
    """What a run's description needs besides its model. A run is written again only when either changes."""

    experiment: str
    metrics: list[Metric]
    doubts: list[str]
    curves: list[str]
    folder: str
    tags: Mapping[str, str]

    @classmethod
    def of(cls, results: Results, model: Model, experiment: str) -> Self:
        doubts = doubt_sentences(results, model) if isinstance(model, Trial) else []
        return cls(
            experiment,
            [*results.headline, *filter(None, [results.metrics.get(BOUND)])],
            doubts,
            leading_curves(results),
            results.folder,
            results.spec.get("tags", {}),
        )


def leading_curves(results: Results) -> list[str]:
    return [*shown_curves(results), "dev_adversary_accuracy"]


def experiment_note(results: Results, experiment: str, summary: str) -> str:
    key = "Orange: recommended. Blue: the front. Green: no adversary. Grey: dominated."
    key += " Black: reference models." * bool(results.reference_models)
    if len(results.shown) + len(results.reference_models) > _RUNS_PLOTTED:
        key = f"**At first only {_RUNS_PLOTTED} runs are plotted; the front has {len(results.front)}.** {key}"
    findings, report = run_path(experiment, summary), run_path(experiment, summary, "report.html")
    return f"{_chart_links(experiment)} · [Findings]({findings}) · [Report]({report}) · {key}"


def run_note(model: Model, context: Context, *, interrupted: bool = False) -> str:
    stopped = ["The study stopped while this trial ran. To go on:", _code(resume_command(context.folder))]
    first, *rest = filter(None, stopped if interrupted else _paragraphs(model, context))
    # MLflow folds all but the first lines away.
    return "\n\n".join([f"{first} {_chart_links(context.experiment)}", *rest])


def _code(text: str) -> str:
    """As an indented block, in which no character of a folder's name is markup."""
    return "    " + printable(text).replace("\n", " ")


def _chart_links(experiment: str) -> str:
    return " · ".join(f"[{name}]({view_path(experiment, view)})" for view, name in VIEW_NAMES.items())


def _paragraphs(model: Model, context: Context) -> list[str]:
    if model.failure is not None:
        noun = "trial" if isinstance(model, Trial) else "reference model"
        return [
            f"This {noun} failed: {_literal(model.failure)}",
            _code(resume_command(context.folder, retry_failed=True)),
        ]
    # A chart's tooltip shows the first hundred characters or so, as plain text.
    found = {split: measured(model, split, context.metrics) for split in reversed(SPLITS)}
    parts = [
        f"{split.capitalize()} rows: {named(own, interval=True)}." for split, own in found.items() if own
    ]
    parts.append(BOUND_MEANING * (BOUND in model.test))
    if isinstance(model, ReferenceModel):
        return [*parts, f"A reference model is no trial, and cannot be exported. {REFERENCE_MEANING}"]
    if model.state in _UNSCORED:
        return [_UNSCORED[model.state]]
    if model.one_class:
        subject = "Under some seed, this setting" if model.repeats else "This model"
        return [f"{subject} predicts one class for every row, so it stays off the front."]
    means = f"These are means over trials {numbers_text(model)}. The model is trial {model.number}'s."
    parts += [means * bool(model.repeats), *(f"**Doubt:** {_literal(doubt)}" for doubt in context.doubts)]
    return [*parts, _code(command("export", context.folder, "--trial", str(model.number), "--out", "MODEL"))]


def summary_note(results: Results, links: Mapping[int, str], experiment: str) -> str:
    """The findings, and as much of the front as a tag can hold."""
    opening = f"Charts: {_chart_links(experiment)}. The full report is `report.html`, under Artifacts.\n\n"
    for sentence in map(_literal, summary_sentences(results)):
        if len(opening) + len(sentence) < _LONGEST_NOTE // 2:
            opening += f"- {sentence}\n"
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

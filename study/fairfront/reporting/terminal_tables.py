"""A study's status, trials and front, as text and tables for the terminal."""

from collections.abc import Sequence

import rich.table

from fairfront.core.results import Model, ReferenceModel, Results, Trial
from fairfront.reporting.display import (
    BOUND,
    command,
    counted,
    headline_metrics,
    number,
    percent,
    percent_exceptions,
    reference_title,
    retrained_spread,
)
from fairfront.reporting.failures import failure_lines, retry_command
from fairfront.reporting.json_output import status_json
from fairfront.reporting.leakage_notes import BOUND_MEANING
from fairfront.reporting.table import Column, Row, Table
from fairfront.system.terminal import printable

_KNOBS = ("k", "lambda_adv", "width")


def status_text(results: Results, *, remote: bool) -> str:
    status = status_json(results)
    unfinished = "running" if results.state == "running" else "to be resumed"
    pruned = f"{status['pruned']} pruned, " if status["pruned"] else ""
    lines = [
        f"{results.name}: {results.state}{', with failures' * bool(results.failures)}",
        f"{status['complete']} complete, {pruned}{status['failed']} failed "
        f"and {status['running']} {unfinished}, of {results.trials_wanted} trials",
    ]
    if results.recommended:
        lines.append(f"{len(results.front)} on the front; trial {results.recommended.number} is recommended")
    lines += failure_lines(results, remote=remote)
    if results.state == "interrupted":
        lines.append(
            "Submit it again to go on." if remote else f"Go on with: {command('resume', results.folder)}"
        )
    return printable("\n".join(lines))


def trials_table(results: Results) -> rich.table.Table:
    metrics = headline_metrics(results.objectives)
    columns = _columns(["Trial", "State", "Method"], [*_KNOBS, *metrics], "Note")
    rows = []
    on_front = {trial.number for trial in results.front}
    for trial in results.trials:
        figures = [number(name, trial.dev[name]) if name in trial.dev else "" for name in metrics]
        note = trial.failure or ("predicts one class" if trial.one_class else "")
        note = note or (pruning_note(trial) if trial.state == "pruned" else "")
        note = note or ("front" if trial.number in on_front else "")
        rows.append(Row([str(trial.number), trial.state, trial.method, *_knobs(trial), *figures, note]))
    caption = f"Dev rows, in percent{percent_exceptions(metrics)}."
    if any(trial.state == "failed" for trial in results.trials):
        caption += f"\nRetry what failed: {retry_command(results)}"
    return Table(columns, rows, caption).terminal()


def pruning_note(trial: Trial) -> str:
    return f"stopped after {counted(max(map(len, trial.curves.values()), default=0), 'epoch')}"


def front_table(results: Results, most_rows: int | None = None) -> rich.table.Table:
    """The front beside the no-adversary baseline, and the reference models under it."""
    shown = results.front[:most_rows]
    if results.baseline and all(trial is not results.baseline for trial in shown):
        shown = [results.baseline, *shown]
    return points_table(results, shown, results.reference_models)


def points_table(
    results: Results, trials: list[Trial], references: Sequence[ReferenceModel] = ()
) -> rich.table.Table:
    metrics = headline_metrics(results.objectives)
    bounded = any(BOUND in trial.test for trial in trials)
    shown = metrics + [BOUND] * bounded
    rows = []
    for trial in trials:
        role = (
            "recommended" if trial is results.recommended else "baseline" if trial is results.baseline else ""
        )
        style = "bold" if trial is results.recommended else None
        name = f"{trial.number}{' !' * bool(trial.doubts)}"
        rows.append(Row([name, trial.method, *_figures(trial, shown), role], style))
        if trial.retrained:
            spreads = [str(retrained_spread(trial, name) or "") for name in metrics] + [""] * bounded
            rows.append(Row(["", f"  {counted(len(trial.retrained), 'fresh seed')}", *spreads, ""], "dim"))
        if trial is results.recommended or len(trials) == 1:
            rows += _column_rows(trial, shown)
    for model in references:
        role = "reference" if model.failure is None else "failed"
        rows.append(Row(["", reference_title(model), *_figures(model, shown), role], "italic"))
    caption = f"Percent{percent_exceptions(metrics)}, "
    caption += "dev / test." if any(trial.test for trial in trials) else "on dev rows."
    caption += f" A leakage of {percent(results.leakage_chance('dev'))} is chance."
    if any(trial.doubts for trial in trials):
        caption += " ! does not hold up: see the report."
    caption += f" {BOUND_MEANING}" * bounded
    if any(model.failure is not None for model in references):
        caption += f"\nRetry what failed: {retry_command(results)}"
    columns = _columns(["Trial", "Method"], metrics + ["bound"] * bounded, "")
    return Table(columns, rows, caption).terminal()


def _figures(model: Model, metrics: list[str]) -> list[str]:
    return [" / ".join(number(m, s[m]) for s in (model.dev, model.test) if m in s) for m in metrics]


def _column_rows(trial: Trial, metrics: list[str]) -> list[Row]:
    """Each of several protected columns alone."""
    splits = [scores.by_attribute for scores in (trial.dev_scores, trial.test_scores) if scores]
    rows = []
    for column, first in (splits[0] if splits else {}).items():
        alone = [split.get(column, {}) for split in splits]
        figures = [" / ".join(number(m, s[m]) for s in alone if m in s) for m in metrics]
        rows.append(Row(["", f"  {column} alone", *figures, f"chance {percent(first['leakage_chance'])}"]))
    return rows


def _columns(names: list[str], figures: list[str], note: str) -> list[Column]:
    return [*map(Column, names), *(Column(name, figures=True) for name in figures), Column(note)]


def _knobs(trial: Trial) -> list[str]:
    return [f"{trial.params[name]:.4g}" if name in trial.params else "" for name in _KNOBS]

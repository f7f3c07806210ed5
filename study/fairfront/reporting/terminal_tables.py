"""A study's status, trials and front, as text and tables for the terminal."""

import shlex
from pathlib import Path

import rich.table

from fairfront.core.results import Results, Trial
from fairfront.reporting.display import (
    counted,
    headline_metrics,
    number,
    percent_exceptions,
    retrained_spread,
)
from fairfront.reporting.json_output import status_json
from fairfront.reporting.table import Column, Row, Table
from fairfront.system.terminal import printable

_KNOBS = ("k", "lambda_adv", "width")


def command(name: str, folder: str | Path, *arguments: str) -> str:
    """A command on this study that can be pasted into a shell."""
    return printable(shlex.join(["fairfront", name, str(folder), *arguments]))


def status_text(results: Results, *, remote: bool) -> str:
    status = status_json(results)
    unfinished = "running" if results.state == "running" else "to be resumed"
    pruned = f"{status['pruned']} pruned, " if status["pruned"] else ""
    lines = [
        f"{results.name}: {results.state}",
        f"{status['complete']} complete, {pruned}{status['failed']} failed "
        f"and {status['running']} {unfinished}, of {results.trials_wanted} trials",
    ]
    if results.recommended:
        lines.append(f"{len(results.front)} on the front; trial {results.recommended.number} is recommended")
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
    return Table(columns, rows, f"Dev rows, in percent{percent_exceptions(metrics)}.").terminal()


def pruning_note(trial: Trial) -> str:
    return f"stopped after {counted(max(map(len, trial.curves.values()), default=0), 'epoch')}"


def front_table(results: Results, most_rows: int | None = None) -> rich.table.Table:
    """The front beside the no-adversary baseline."""
    shown = results.front[:most_rows]
    if results.baseline and all(trial is not results.baseline for trial in shown):
        shown = [results.baseline, *shown]
    return points_table(results, shown)


def points_table(results: Results, trials: list[Trial]) -> rich.table.Table:
    metrics = headline_metrics(results.objectives)
    caption = f"Percent{percent_exceptions(metrics)}, "
    caption += "dev / test." if any(trial.test for trial in trials) else "on dev rows."
    if any(trial.doubts for trial in trials):
        caption += " ! does not hold up: see the report."
    rows = []
    for trial in trials:
        figures = [
            " / ".join(number(name, s[name]) for s in (trial.dev, trial.test) if s) for name in metrics
        ]
        role = (
            "recommended" if trial is results.recommended else "baseline" if trial is results.baseline else ""
        )
        style = "bold" if trial is results.recommended else None
        rows.append(Row([f"{trial.number}{' !' * bool(trial.doubts)}", trial.method, *figures, role], style))
        if trial.retrained:
            spreads = [str(retrained_spread(trial, name)) for name in metrics]
            rows.append(Row(["", f"  {len(trial.retrained)} fresh seeds", *spreads, ""], "dim"))
    return Table(_columns(["Trial", "Method"], metrics, ""), rows, caption).terminal()


def _columns(names: list[str], figures: list[str], note: str) -> list[Column]:
    return [*map(Column, names), *(Column(name, figures=True) for name in figures), Column(note)]


def _knobs(trial: Trial) -> list[str]:
    return [f"{trial.params[name]:.4g}" if name in trial.params else "" for name in _KNOBS]

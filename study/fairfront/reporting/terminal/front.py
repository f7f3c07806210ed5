"""A study's status, trials and front, as text and tables for the terminal."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import rich.table
from rich.console import Console, ConsoleOptions, RenderResult

from fairfront.core.results import Model, ReferenceModel, Results, Trial
from fairfront.reporting.display import (
    BOUND,
    SHUFFLED,
    Split,
    chart_references,
    counted,
    headline_metrics,
    number,
    percent,
    percent_exceptions,
    reference_title,
    retrained_spread,
)
from fairfront.reporting.json_output import status_json
from fairfront.reporting.running import running_lines, running_trials
from fairfront.reporting.tables.writer import Column, Row, Table
from fairfront.reporting.terminal.plan import change_lines
from fairfront.reporting.wording.failures import failure_lines
from fairfront.reporting.wording.repeats import figure, numbers_text, subject
from fairfront.system.commands import command, resume_command
from fairfront.system.terminal import printable

_KNOBS = ("k", "lambda_adv", "width")
_MOST_SETTINGS = 6
_NARROWEST_METHOD = 30


def status_text(results: Results, *, remote: bool) -> str:
    status = status_json(results)
    unfinished = "running" if results.state == "running" else "to be resumed"
    pruned = f"{status['pruned']} pruned, " if status["pruned"] else ""
    lines = [
        f"{results.name}: {results.state}{', with failures' * bool(results.failures)}",
        f"{status['complete']} complete, {pruned}{status['failed']} failed "
        f"and {status['running']} {unfinished}, of {results.trials_wanted} trials",
        *running_lines(results),
    ]
    if results.recommended:
        lines.append(f"{len(results.front)} on the front; {subject(results.recommended)} is recommended")
    lines += [line for change in results.changes for line in change_lines(change)]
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
    on_front = {number for point in results.front for number in point.repeats or [point.number]}
    progress = {trial.number: trial.progress for trial in running_trials(results)}
    for trial in results.trials:
        figures = [number(name, trial.dev[name]) if name in trial.dev else "" for name in metrics]
        note = trial.failure or ("predicts one class" if trial.one_class else "")
        note = note or (pruning_note(trial) if trial.state == "pruned" else "")
        note = note or ("front" if trial.number in on_front else progress.get(trial.number, ""))
        rows.append(
            Row([str(trial.number), trial.state, trial.method, *_values(trial, _KNOBS), *figures, note])
        )
        if (point := results.point_of(trial.number)).spread and trial.number == point.repeats[-1]:
            means = [figure(point, "dev", name) for name in metrics]
            rows.append(Row([numbers_text(point), "mean", "", *[""] * len(_KNOBS), *means, ""], "bold"))
    caption = f"{'Out-of-fold' if results.folds else 'Dev'} rows, in percent{percent_exceptions(metrics)}."
    if any(trial.state == "failed" for trial in results.trials):
        caption += f"\nRetry what failed: {resume_command(results.folder, retry_failed=True)}"
    return Table(columns, rows, caption).terminal()


def pruning_note(trial: Trial) -> str:
    return f"stopped after {counted(max(map(len, trial.curves.values()), default=0), 'epoch')}"


@dataclass(frozen=True)
class FrontTable:
    """The front beside the no-adversary baseline, and under it the reference models and chance."""

    results: Results
    most_rows: int | None = None

    @property
    def trials(self) -> list[Trial]:
        shown, baseline = self.results.front[: self.most_rows], self.results.baseline
        return [baseline, *shown] if baseline and all(trial is not baseline for trial in shown) else shown

    def whole(self) -> Table:
        """With a column for each setting in which the trials differ."""
        names, note = self._settings()
        table = _points(self.results, self.trials, self.results.reference_models, names)
        return replace(table, caption=f"{note} {table.caption}".strip())

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        whole = self.whole()
        wrappable = max(0, max(len(line[1]) for line in whole.lines()) - _NARROWEST_METHOD)
        if max(map(len, whole.text())) - wrappable <= options.max_width:
            yield whole.terminal()
            return
        yield _points(self.results, self.trials, self.results.reference_models).terminal()
        names, note = self._settings()
        if names and self.most_rows is None:
            rows = [Row([numbers_text(trial), *_values(trial, names), ""]) for trial in self.trials]
            yield Table(_columns(["Trial"], names, ""), rows, note).terminal(wrap_figures=True)

    def _settings(self) -> tuple[list[str], str]:
        """Those to show, and a note on the rest."""
        # The baseline differs from a searched trial in nearly all, so it counts only beside a lone one.
        searched = [trial for trial in self.trials if trial is not self.results.baseline]
        compared = [self.results.settings(t) for t in (searched if len(searched) > 1 else self.trials)]
        named = dict.fromkeys([*_KNOBS, *(name for trial in searched for name in trial.params)])
        differing = [name for name in named if len({repr(each.get(name)) for each in compared}) > 1]
        note = f"The report has all {len(differing)} settings that differ."
        return differing[:_MOST_SETTINGS], note * (len(differing) > _MOST_SETTINGS)


def front_table(results: Results, most_rows: int | None = None) -> FrontTable:
    """A terminal that is too narrow for the settings gets them in a second table."""
    return FrontTable(results, most_rows)


def points_table(results: Results, trials: list[Trial]) -> rich.table.Table:
    return _points(results, trials).terminal()


def _points(
    results: Results,
    trials: list[Trial],
    references: Sequence[ReferenceModel] = (),
    settings: Sequence[str] = (),
) -> Table:
    metrics = headline_metrics(results.objectives)
    bounded = any(BOUND in trial.test for trial in trials)
    shown, unset = metrics + [BOUND] * bounded, [""] * len(settings)
    splits: list[Split] = ["dev", "test"] if any(trial.test for trial in trials) else ["dev"]
    rows = []
    for trial in trials:
        role = (
            "recommended" if trial is results.recommended else "baseline" if trial is results.baseline else ""
        )
        style = "bold" if trial is results.recommended else None
        name = f"{numbers_text(trial)}{' !' * bool(trial.doubts)}"
        rows.append(
            Row([name, trial.method, *_values(trial, settings), *_figures(trial, shown), role], style)
        )
        rows += _spread_rows(trial, shown, unset)
        if trial.retrained:
            spreads = [str(retrained_spread(trial, name) or "") for name in metrics] + [""] * bounded
            seeds = counted(len(trial.retrained), "fresh seed")
            rows.append(Row(["", f"  {seeds}", *unset, *spreads, ""], "dim"))
        if trial is results.recommended or len(trials) == 1:
            rows += [Row(["", title, *unset, *rest]) for title, *rest in _column_rows(trial, shown)]
    for model in references:
        role = "reference" if model.failure is None else "failed"
        rows.append(Row(["", reference_title(model), *unset, *_figures(model, shown), role], "italic"))
        rows += _spread_rows(model, shown, unset)
    rows.append(Row(["", "chance", *unset, *(_chance(results, name, splits) for name in shown), ""], "dim"))
    dev = "out-of-fold" if results.folds else "dev"
    rows_used = f"{dev} / test" if "test" in splits else f"on {dev} rows"
    caption = f"Percent{percent_exceptions(metrics)}, {rows_used}."
    if any(trial.repeats for trial in trials):
        caption += f" Means over {results.repeats} seeds, with their standard deviation below."
    if any(trial.doubts for trial in trials):
        caption += " ! does not hold up: see the report."
    caption += " The bound has 95% confidence, and limits that the report lists." * bounded
    if any(model.failure is not None for model in references):
        caption += f"\nRetry what failed: {resume_command(results.folder, retry_failed=True)}"
    return Table(
        _columns(["Trial", "Method"], [*settings, *metrics, *["bound"] * bounded], ""), rows, caption
    )


def _chance(results: Results, metric: str, splits: list[Split]) -> str:
    """What needs no model: the commonest class, a guess at the group, or the gap between shuffled groups."""
    fixed = {"accuracy": results.commonest_share, "balanced_accuracy": 1 / results.classes, "auc": 0.5}
    if metric in fixed:
        return number(metric, fixed[metric])
    if metric == "leakage":
        return number(metric, results.leakage_chance(splits[-1]))
    lines = [chart_references(results)[split] for split in splits]
    return " / ".join(number(metric, line[SHUFFLED + metric]) for line in lines if SHUFFLED + metric in line)


def _figures(model: Model, metrics: list[str]) -> list[str]:
    return [" / ".join(number(m, s[m]) for s in (model.dev, model.test) if m in s) for m in metrics]


def _spread_rows(model: Model, metrics: list[str], unset: list[str]) -> list[Row]:
    """In a row of their own, since beside the means they would not fit a terminal."""
    if not model.spread:
        return []
    spreads = [" / ".join(f"±{number(m, s[m])}" for s in model.spread.values() if m in s) for m in metrics]
    return [Row(["", f"  over {len(model.repeats)} seeds", *unset, *spreads, ""], "dim")]


def _column_rows(trial: Trial, metrics: list[str]) -> list[list[str]]:
    """Each of several protected columns alone."""
    splits = [scores.by_attribute for scores in (trial.dev_scores, trial.test_scores) if scores]
    rows = []
    for column, first in (splits[0] if splits else {}).items():
        alone = [split.get(column, {}) for split in splits]
        figures = [" / ".join(number(m, s[m]) for s in alone if m in s) for m in metrics]
        chance = f"chance {percent(first['leakage_chance'])}" if "leakage_chance" in first else ""
        rows.append([f"  {column} alone", *figures, chance])
    return rows


def _columns(names: list[str], figures: list[str], note: str) -> list[Column]:
    return [*map(Column, names), *(Column(name, figures=True) for name in figures), Column(note)]


def _values(trial: Trial, names: Sequence[str]) -> list[str]:
    """A setting that the trial left at its default stays blank."""
    values = (trial.params.get(name, "") for name in names)
    return [f"{value:.3g}" if isinstance(value, float) else str(value) for value in values]

"""A study's trials and its front, as tables for the terminal."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import rich.table
from rich.console import Console, ConsoleOptions, RenderResult

from fairfront.core.results import BOUND, Model, ReferenceModel, Results, Split, Trial
from fairfront.findings.doubts import doubts
from fairfront.findings.measurements import Measurement, measured, retrained
from fairfront.reporting.charts import SHUFFLED, chart_references
from fairfront.reporting.formats import (
    cell,
    counted,
    numbers_text,
    percent,
    percent_exceptions,
    reference_title,
)
from fairfront.reporting.running import running_trials
from fairfront.reporting.tables.writer import Column, Row, Table
from fairfront.reporting.wording.failures import retry_line
from fairfront_train.metrics import Metric

_MOST_SETTINGS = 6
_NARROWEST_METHOD = 30


def _knobs(results: Results) -> tuple[str, ...]:
    return ("k", "lambda_adv", "width") if results.has_label else ("k", "lambda_adv", "rounds", "rank")


def trials_table(results: Results) -> rich.table.Table:
    metrics, knobs = results.headline, _knobs(results)
    columns = _columns(["Trial", "State", "Method"], [*knobs, *(each.name for each in metrics)], "Note")
    rows = []
    on_front = {number for point in results.front for number in point.repeats or [point.number]}
    progress = {trial.number: trial.progress for trial in running_trials(results)}
    for trial in results.trials:
        figures = _figures([trial.dev], metrics)
        note = trial.failure or ("predicts one class" if trial.one_class else "")
        note = note or (pruning_note(trial) if trial.state == "pruned" else "")
        note = note or ("front" if trial.number in on_front else progress.get(trial.number, ""))
        rows.append(
            Row([str(trial.number), trial.state, trial.method, *_values(trial, knobs), *figures, note])
        )
        if (point := results.point_of(trial.number)).spread and trial.number == point.repeats[-1]:
            means = _cells(measured(point, "dev", metrics), metrics)
            rows.append(Row([numbers_text(point), "mean", "", *[""] * len(knobs), *means, ""], "bold"))
    caption = f"{'Out-of-fold' if results.folds else 'Dev'} rows, in percent{percent_exceptions(metrics)}."
    if any(trial.state == "failed" for trial in results.trials):
        caption += f"\n{retry_line(results)}"
    return Table(columns, rows, caption).terminal()


def pruning_note(trial: Trial) -> str:
    return f"stopped after {counted(max(map(len, trial.curves.values()), default=0), 'epoch')}"


@dataclass(frozen=True)
class FrontTable:
    """The front beside the baselines, and under it the reference models and chance.

    A terminal that is too narrow for the settings gets them in a second table.
    """

    results: Results
    most_rows: int | None = None

    @property
    def trials(self) -> list[Trial]:
        front = self.results.front
        return [*self.results.shown[len(front) :], *front[: self.most_rows]]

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
        # A baseline differs from a searched trial in nearly all, so it counts only beside a lone one.
        searched = [trial for trial in self.trials if not trial.baseline]
        compared = [self.results.settings(t) for t in (searched if len(searched) > 1 else self.trials)]
        named = dict.fromkeys([*_knobs(self.results), *(name for trial in searched for name in trial.params)])
        differing = [name for name in named if len({repr(each.get(name)) for each in compared}) > 1]
        note = f"The report has all {len(differing)} settings that differ."
        return differing[:_MOST_SETTINGS], note * (len(differing) > _MOST_SETTINGS)


def points_table(results: Results, trials: list[Trial]) -> rich.table.Table:
    return _points(results, trials).terminal()


def _points(
    results: Results,
    trials: list[Trial],
    references: Sequence[ReferenceModel] = (),
    settings: Sequence[str] = (),
) -> Table:
    metrics = results.headline
    bounded = any(BOUND in trial.test for trial in trials)
    shown, unset = metrics + ([results.metrics[BOUND]] if bounded else []), [""] * len(settings)
    splits: list[Split] = ["dev", "test"] if any(trial.test for trial in trials) else ["dev"]
    rows, known = [], results.references
    for trial in trials:
        role = "recommended" if trial is results.recommended else "baseline" * bool(trial.baseline)
        style = "bold" if trial is results.recommended else None
        name = f"{numbers_text(trial)}{' !' * bool(doubts(results, trial))}"
        rows.append(
            Row(
                [
                    name,
                    trial.method,
                    *_values(trial, settings),
                    *_figures([trial.dev, trial.test], shown),
                    role,
                ],
                style,
            )
        )
        rows += _spread_rows(trial, shown, unset)
        if trial.retrained:
            spreads = _cells(retrained(trial, metrics), shown)
            seeds = counted(len(trial.retrained), "fresh seed")
            rows.append(Row(["", f"  {seeds}", *unset, *spreads, ""], "dim"))
        if trial is results.recommended or len(trials) == 1:
            rows += [Row(["", title, *unset, *rest]) for title, *rest in _column_rows(trial, shown)]
    for model in references:
        role = "reference" if model.failure is None else "failed"
        rows.append(
            Row(
                ["", reference_title(model), *unset, *_figures([model.dev, model.test], shown), role],
                "italic",
            )
        )
        rows += _spread_rows(model, shown, unset)
    rows.append(Row(["", "chance", *unset, *(_chance(results, each, splits) for each in shown), ""], "dim"))
    lines = [
        {"leakage": own["leakage_label"]} for s in splits if "leakage_label" in (own := known.get(s, {}))
    ]
    rows += [Row(["", "label alone", *unset, *_figures(lines, shown), ""], "dim")] * bool(lines)
    dev = "out-of-fold" if results.folds else "dev"
    rows_used = f"{dev} / test" if "test" in splits else f"on {dev} rows"
    caption = f"Percent{percent_exceptions(metrics)}, {rows_used}."
    if any(trial.repeats for trial in trials):
        caption += f" Means over {results.repeats} seeds, with their standard deviation below."
    if any(doubts(results, trial) for trial in trials):
        caption += " A ! marks a model in doubt: see the report."
    caption += " The bound has 95% confidence, and limits that the report lists." * bounded
    if any(model.failure is not None for model in references):
        caption += f"\n{retry_line(results)}"
    headings = [*settings, *(each.name for each in metrics), *["bound"] * bounded]
    return Table(_columns(["Trial", "Method"], headings, ""), rows, caption)


def _chance(results: Results, metric: Metric, splits: list[Split]) -> str:
    """What needs no model: the commonest class, a guess at the group, or the gap between shuffled groups."""
    fixed = results.chance | dict.fromkeys(
        ("leakage", "leakage_within_label"), results.leakage_chance(splits[-1])
    )
    if metric.name in fixed:
        return metric.unit.number(fixed[metric.name])
    lines, key = [chart_references(results)[split] for split in splits], SHUFFLED + metric.name
    return " / ".join(metric.unit.number(line[key]) for line in lines if key in line)


def _figures(splits: Sequence[Mapping[str, float]], metrics: list[Metric], sign: str = "") -> list[str]:
    return [" / ".join(sign + m.unit.number(s[m.name]) for s in splits if m.name in s) for m in metrics]


def _cells(found: Mapping[str, Measurement], metrics: list[Metric]) -> list[str]:
    return [cell(found.get(metric.name)) for metric in metrics]


def _spread_rows(model: Model, metrics: list[Metric], unset: list[str]) -> list[Row]:
    """In a row of their own, since beside the means they would not fit a terminal."""
    if not model.spread:
        return []
    spreads = _figures(list(model.spread.values()), metrics, "±")
    return [Row(["", f"  over {len(model.repeats)} seeds", *unset, *spreads, ""], "dim")]


def _column_rows(trial: Trial, metrics: list[Metric]) -> list[list[str]]:
    """Each of several protected columns alone."""
    rows = []
    for column, first in trial.columns("dev").items():
        figures = _figures([first, trial.columns("test").get(column, {})], metrics)
        chance = f"chance {percent(first['leakage_chance'])}" if "leakage_chance" in first else ""
        rows.append([f"  {column} alone", *figures, chance])
    return rows


def _columns(names: list[str], figures: list[str], note: str) -> list[Column]:
    return [*map(Column, names), *(Column(name, figures=True) for name in figures), Column(note)]


def _values(trial: Trial, names: Sequence[str]) -> list[str]:
    """A setting that the trial left at its default stays blank."""
    values = (trial.params.get(name, "") for name in names)
    return [f"{value:.3g}" if isinstance(value, float) else str(value) for value in values]

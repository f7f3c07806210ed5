"""The front and the trials as DataFrames, CSV, Markdown and LaTeX."""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from fairfront.core.results import Model, Results, Trial
from fairfront.reporting.display import (
    BOUND,
    Split,
    fold_sentences,
    headline_metrics,
    interval_text,
    percent_exceptions,
    reference_title,
    retrained_spread,
    scores_on,
)
from fairfront.reporting.tables.groups import every_group
from fairfront.reporting.tables.writer import Cell, Column, Row, Table, markdown_text
from fairfront.reporting.wording.leakage import BOUND_MEANING
from fairfront.reporting.wording.repeats import figure, means_note, numbers_text, title
from fairfront_train.targets.classes.metrics import METRICS

if TYPE_CHECKING:
    import pandas as pd

# Each class adds six columns for each group.
_MOST_CLASSES = 10
REFERENCE_MEANING = (
    "The fair rule and the control are matched to the recommended trial. "
    "The trees' leakage is that of their score; their decision alone may leak much less."
)


def front_frame(results: Results) -> "pd.DataFrame":
    """A row for each front point: dev and test metrics, test intervals, retrainings and settings."""
    metrics = headline_metrics(results.objectives)
    rows = []
    for trial in results.front:
        row = {**_identity(trial), "recommended": trial is results.recommended}
        row |= {"seeds": len(trial.repeats), "first_trial": trial.repeats[0]} if trial.repeats else {}
        row |= {"doubts": " ".join(trial.doubts) or None, **_metrics(trial, "dev"), **_metrics(trial, "test")}
        for metric in metrics:
            if trial.test_scores and (interval := trial.test_scores.intervals.get(metric)):
                row[f"test_{metric}_low"], row[f"test_{metric}_high"] = interval
            if spread := retrained_spread(trial, metric):
                row[f"retrained_{metric}_mean"], row[f"retrained_{metric}_sd"] = spread[:2]
        row |= _groups(trial, with_classes=results.classes <= _MOST_CLASSES)
        rows.append(row | {"retrained_seeds": len(trial.retrained)} | _settings(trial))
    first = ["number", "method", "baseline", "recommended", "doubts"]
    return _frame(rows, first + [f"{split}_{metric}" for split in ("dev", "test") for metric in metrics])


def trials_frame(results: Results) -> "pd.DataFrame":
    """A row for each search trial, with its dev metrics and settings, and any means over seeds."""
    front = {seed.number for point in results.front for seed in results.seeds_of(point)}
    rows = [
        _identity(trial)
        | {"state": trial.state, "front": trial.number in front, "one_class": trial.one_class}
        | {"attackers": trial.dev_scores.suite if trial.dev_scores else None}
        | {"seconds": trial.seconds, "failure": trial.failure}
        | _metrics(trial, "dev")
        | _of_setting(results.point_of(trial.number))
        | _settings(trial)
        for trial in results.trials
    ]
    first = ["number", "state", "method", "baseline", "front"]
    return _frame(rows, first + [f"dev_{metric}" for metric in headline_metrics(results.objectives)])


def front_markdown(results: Results, link: Callable[[Trial], str | None] | None = None) -> str:
    """The front, the baseline and the reference models. `link` gives the address of a trial."""
    table = _paper_table(results, ["dev", "test"] if _has_test(results) else ["dev"], link)
    doubts = [f"† {title(t)}: {' '.join(t.doubts)}" for t in shown_trials(results) if t.doubts]
    return "\n\n".join([table.markdown(), *map(markdown_text, doubts)]) + "\n"


def front_latex(results: Results) -> str:
    """The same table for LaTeX. With its intervals it would be wider than a page, so the dev columns go."""
    table = _paper_table(results, ["test"] if _has_test(results) else ["dev"])
    return replace(table, caption=f"The front of {results.name}. {table.caption}").latex()


def shown_trials(results: Results) -> list[Trial]:
    """The front, and after it the no-adversary baseline if that is not on it."""
    if results.baseline is None or any(trial is results.baseline for trial in results.front):
        return results.front
    return [*results.front, results.baseline]


def _has_test(results: Results) -> bool:
    return any(trial.test_scores for trial in shown_trials(results))


def _paper_table(
    results: Results, splits: list[Split], link: Callable[[Trial], str | None] | None = None
) -> Table:
    metrics = headline_metrics(results.objectives)
    columns = [Column("Trial", figures=True), Column("Method")]
    cells = [(split, metric) for split in splits for metric in metrics]
    columns += [Column(f"{s.capitalize()} {METRICS[m].title}", figures=True) for s, m in cells]
    if bounded := any(BOUND in trial.test for trial in shown_trials(results)):
        cells.append(("test", BOUND))
        columns.append(Column("Leakage bound", figures=True))
    rows = []
    for position, trial in enumerate(shown_trials(results)):
        remarks = ", recommended" * (trial is results.recommended)
        remarks += ", off the front" * (position >= len(results.front))
        method = (trial.baseline or trial.method) + remarks + " †" * bool(trial.doubts)
        figures = [_cell(trial, *cell) for cell in cells]
        rows.append(Row([Cell(numbers_text(trial), link(trial) if link else None), method, *figures]))
    for model in results.reference_models:
        name = reference_title(model) + ", failed" * (model.failure is not None)
        rows.append(Row(["–", name, *(_cell(model, *cell) for cell in cells)]))
    reading = f"Figures are percentages{percent_exceptions(metrics)}. The front was chosen on dev rows"
    reading += "; test figures have 95% intervals." if "test" in splits else "; no test figures exist yet."
    reading += "".join(f" {sentence}" for sentence in fold_sentences(results))
    reading += means_note(results)
    reading += " Leakage is the best attacker's balanced accuracy, a lower bound."
    reading += f" {BOUND_MEANING}" * bounded + f" {REFERENCE_MEANING}" * bool(results.reference_models)
    reading += " A dagger (†) marks a point that does not hold up." * any(
        t.doubts for t in shown_trials(results)
    )
    return Table(columns, rows, reading)


def _cell(trial: Model, split: Split, metric: str) -> str:
    scores = scores_on(trial, split)
    if scores is None or metric not in scores.metrics:
        return "–"
    interval = scores.intervals.get(metric) if split == "test" else None
    return figure(trial, split, metric) + (f" ({interval_text(metric, interval)})" if interval else "")


def _identity(trial: Trial) -> dict[str, Any]:
    return {"number": trial.number, "method": trial.method, "baseline": trial.baseline}


def _metrics(trial: Trial, split: Split) -> dict[str, float]:
    values = trial.test if split == "test" else trial.dev
    row = {f"{split}_{metric}": values[metric] for metric in METRICS if metric in values}
    row |= {f"{split}_{metric}_sd": value for metric, value in trial.spread.get(split, {}).items()}
    scores = scores_on(trial, split)
    for column, figures in (scores.by_attribute if scores else {}).items():
        row |= {f"{split}_{name}:{column}": value for name, value in figures.items()}
    return row


def _groups(trial: Trial, *, with_classes: bool) -> dict[str, float]:
    """Each group's test figures, under names such as `test_rate:yes[Female]`."""
    if (scores := trial.test_scores) is None:
        return {}
    return {
        f"test_{name}[{group}]": value
        for group, figures in every_group(scores.by_group, scores.by_attribute_group).items()
        for name, value in figures.items()
        if with_classes or ":" not in name
    }


def _of_setting(point: Trial) -> dict[str, float]:
    row: dict[str, float] = {"first_trial": point.repeats[0]} if point.repeats else {}
    for metric, deviation in point.spread.get("dev", {}).items():
        row |= {f"dev_{metric}_mean": point.dev[metric], f"dev_{metric}_sd": deviation}
    return row


def _settings(trial: Trial) -> dict[str, Any]:
    return {f"param_{name}": value for name, value in trial.params.items()}


def _frame(rows: list[dict[str, Any]], first: list[str]) -> "pd.DataFrame":
    """The columns in `first` exist even with no rows, and the settings come last."""
    import pandas as pd

    columns = dict.fromkeys([*first, *(name for row in rows for name in row)])
    frame = pd.DataFrame(rows, columns=sorted(columns, key=lambda name: name.startswith("param_")))
    for name in frame.columns:
        # A whole-number setting that some trials lack would otherwise turn into floats.
        given = [row[name] for row in rows if name in row]
        if 0 < len(given) < len(rows) and all(type(value) is int for value in given):
            frame[name] = frame[name].astype("Int64")
    return frame

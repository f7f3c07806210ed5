"""Figures for papers. Importing this module imports matplotlib."""

import io
from pathlib import Path
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.figure import Figure

from fairfront.core.results import Results, Split, Trial
from fairfront.findings.doubts import doubts
from fairfront.reporting.charts import (
    STYLES,
    Pair,
    Style,
    axis_pairs,
    chart_references,
    legend_styles,
    method_styles,
)
from fairfront.reporting.comparison import Comparison
from fairfront.reporting.figures.drawing import (
    CAUTION,
    FAINT,
    MUTED,
    coordinates,
    doubt_marks,
    draw_points,
    legend,
    name_points,
    reference_lines,
    reference_points,
    split_panels,
    trial_points,
    underlay,
)
from fairfront.system.files import write_atomically

_LEAST_SLACK_POINTS = 2
# Applied over matplotlib's defaults, since a user's own settings may send text through TeX.
STYLE: Any = [
    "default",
    {
        "text.parse_math": False,
        "font.size": 9,
        "axes.titlesize": 10,
        "axes.titlelocation": "left",
        "axes.titleweight": "bold",
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.edgecolor": FAINT,
        "axes.grid": True,
        "axes.axisbelow": True,
        "axes.xmargin": 0.07,
        "axes.ymargin": 0.09,
        "axes.formatter.useoffset": False,
        "grid.color": "#eceef2",
        "xtick.color": MUTED,
        "ytick.color": MUTED,
        "legend.frameon": False,
        "figure.constrained_layout.use": True,
        # Publishers refuse the default Type 3 fonts.
        "pdf.fonttype": 42,
    },
]


def study_figures(results: Results) -> dict[str, Figure]:
    """Every figure that the study has points for, by file name."""
    if not results.usable:
        return {}
    figures = {
        f"front-{y.name}-{x.name}": front_figure(results, (x, y))
        for x, y in axis_pairs(results.goals, results.searched)
    }
    if any("adversary_accuracy" in trial.dev for trial in results.usable):
        figures["adversary-attacker"] = adversary_figure(results)
    if results.eligible:
        figures["hypervolume"] = hypervolume_figure(results)
    return figures


@matplotlib.style.context(STYLE)
def save_figure(figure: Figure, path: Path) -> Path:
    """In the format that the path's suffix names."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format=path.suffix[1:].lower(), dpi=200)
    write_atomically(path, buffer.getvalue())
    return path


@matplotlib.style.context(STYLE)
def front_figure(results: Results, pair: Pair) -> Figure:
    """Every trial on dev and, beside it, the front and the baseline on test."""
    splits: list[Split] = ["dev", "test"] if any(trial.test for trial in results.usable) else ["dev"]
    figure, panels = split_panels(splits, pair, chart_references(results))
    near = _near_the_front(results, pair)
    if far := len(results.usable) - len(near):
        panels["dev"].set_title(f"{far} off the axes", loc="right", size=7.5, weight="normal", color=MUTED)
    if results.repeats > 1:
        figure.suptitle(
            f"Means over {results.repeats} seeds. Bars on dev rows are standard deviations.",
            size=8,
            color=MUTED,
        )
    for split, axes in panels.items():
        trials = [trial for trial in near if trial.scores(split)]
        underlay(axes, results.front if split == "dev" else trials, split, pair, "#aab2bf")
        trial_points(axes, results, trials, split, pair)
        doubt_marks(axes, results, trials, split, pair)
        reference_points(axes, results, split, pair)
    faint = len(results.front) < len(results.usable)
    baselines, doubted = any(t.baseline for t in results.usable), any(doubts(results, t) for t in near)
    legend(figure, _legend_of(results, results.usable), faint=faint, baselines=baselines, doubted=doubted)
    # Labels are placed in pixels, so the layout must be final.
    figure.draw_without_rendering()
    figure.set_layout_engine("none")
    for split, axes in panels.items():
        name_points(axes, results, split, pair)
    return figure


@matplotlib.style.context(STYLE)
def adversary_figure(results: Results) -> Figure:
    """What the training adversary recovers, against what an attacker does."""
    pair = results.metrics["adversary_accuracy"], results.metrics["leakage"]
    trials = [trial for trial in results.usable if pair[0].name in trial.dev]
    figure = Figure(figsize=(5.2, 4.6))
    axes = figure.subplots()
    trial_points(axes, results, trials, "dev", pair)
    reference_lines(axes, pair, results.references.get("dev", {}))
    limits = min(*axes.get_xlim(), *axes.get_ylim()), max(*axes.get_xlim(), *axes.get_ylim())
    axes.plot(limits, limits, color=FAINT, linewidth=1, zorder=1)
    axes.set(xlim=limits, ylim=limits, title="Adversary against attacker, on dev rows")
    axes.set(xlabel="The training adversary's balanced accuracy, %", ylabel="The best attacker's, %")
    legend(figure, _legend_of(results, trials), faint=True)
    return figure


@matplotlib.style.context(STYLE)
def hypervolume_figure(results: Results) -> Figure:
    volumes = {number: volume for number, volume in results.hypervolume_by_trial.items() if volume > 0}
    figure = Figure(figsize=(5.2, 3.2))
    axes = figure.subplots()
    axes.step(list(volumes), list(volumes.values()), ".-", where="post", color=STYLES[0].colour, markersize=3)
    axes.locator_params(axis="x", integer=True)
    axes.set(xlabel="Trial", ylabel="Dev hypervolume")
    return figure


@matplotlib.style.context(STYLE)
def comparison_figure(comparison: Comparison) -> Figure:
    """The studies' fronts on their first pair of objectives."""
    pair = comparison.pairs[0]
    figure, panels = split_panels(comparison.splits, pair, comparison.references)
    for split, axes in panels.items():
        for study, style in zip(comparison.studies, STYLES, strict=False):
            trials = [trial for trial in study.front if trial.scores(split)]
            underlay(axes, trials, split, pair, style.colour)
            draw_points(axes, coordinates(trials, split, pair), style, solid=True)
            doubt_marks(axes, study, trials, split, pair)
    doubted = any(doubts(study, trial) for study in comparison.studies for trial in study.front)
    legend(figure, dict(zip(comparison.labels, STYLES, strict=False)), faint=False, doubted=doubted)
    if not comparison.same_data:
        figure.suptitle("These studies used different data", color=CAUTION)
    return figure


def _legend_of(results: Results, trials: list[Trial]) -> dict[str, Style]:
    drawn = {trial.method for trial in trials}
    return legend_styles({name: style for name, style in method_styles(results).items() if name in drawn})


def _near_the_front(results: Results, pair: Pair) -> list[Trial]:
    """The usable trials, less any so poor that they would squeeze the front into a corner."""
    if len(results.front) < 2:
        return results.usable
    core = coordinates([*results.front, *(t for t in results.usable if t.baseline or t.test)], "dev", pair)
    units = [metric.unit for metric in pair]
    slack = np.maximum(np.ptp(core, axis=0), [_LEAST_SLACK_POINTS * u.point * u.scale for u in units])
    points = coordinates(results.usable, "dev", pair)
    near = ((points >= core.min(axis=0) - slack) & (points <= core.max(axis=0) + slack)).all(axis=1)
    return [trial for trial, kept in zip(results.usable, near, strict=True) if kept]

"""The parts that the matplotlib figures are made of."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from fairfront.core import pareto
from fairfront.core.results import NO_ADVERSARY, Model, ReferenceModel, Results, Split, Trial
from fairfront.findings.doubts import doubts
from fairfront.reporting.charts import SHUFFLED, Pair, Style, method_styles
from fairfront.reporting.figures.labels import place_labels
from fairfront.reporting.formats import (
    title,
)
from fairfront.system.terminal import printable
from fairfront_train.metrics import REFERENCES, Metric

_INK, MUTED, FAINT, CAUTION = "#1b2230", "#586173", "#c3c9d3", "#b84a00"
_LEGEND_ROW_INCHES = 0.19
_CAPTIONS = {"dev": "Dev rows, on which the front was chosen", "test": "Test rows, with 95% intervals"}


def split_panels(
    splits: Sequence[Split], pair: Pair, references: Mapping[str, Mapping[str, float]]
) -> tuple[Figure, dict[Split, Axes]]:
    figure = Figure(figsize=(1 + 4.5 * len(splits), 4.4))
    row = figure.subplots(1, len(splits), sharex=True, sharey=True, squeeze=False)[0]
    row[0].set_ylabel(_axis_title(pair[1]))
    for split, axes in zip(splits, row, strict=True):
        axes.set(title=_CAPTIONS[split], xlabel=_axis_title(pair[0]))
        reference_lines(axes, pair, references.get(split, {}))
    return figure, dict(zip(splits, row, strict=True))


def _axis_title(metric: Metric) -> str:
    if metric.name == "leakage":
        return "Leakage, % (best attacker tried; lower is better)"
    name = ", ".join(filter(None, [title(metric), metric.unit.symbol]))
    return f"{name} ({'higher' if metric.higher_is_better else 'lower'} is better)"


def reference_lines(axes: Axes, pair: Pair, references: Mapping[str, float]) -> None:
    line: dict[str, Any] = {"color": "#98a1b0", "linewidth": 0.8, "linestyle": ":", "zorder": 1}
    text: dict[str, Any] = {"textcoords": "offset points", "color": MUTED, "size": 7.5}
    lines = [("leakage", REFERENCES[key], references[key]) for key in REFERENCES if key in references]
    names = {metric.name: metric for metric in pair}
    gaps = [metric for metric in names if SHUFFLED + metric in references]
    lines += [(gap, REFERENCES["leakage_shuffled"], references[SHUFFLED + gap]) for gap in gaps]
    for metric, name, unscaled in (each for each in lines if each[0] in names):
        value, before = names[metric].unit.scale * unscaled, name == REFERENCES["leakage_chance"]
        shift = -2 if before else 2
        place: dict[str, Any]
        if pair[0].name == metric:
            axes.axvline(value, **line)
            place = {
                "xycoords": axes.get_xaxis_transform(),
                "ha": "right" if before else "left",
                "va": "bottom",
            }
            axes.annotate(name, (value, 0), (shift, 4), rotation=90, **place, **text)
        else:
            axes.axhline(value, **line)
            place = {
                "xycoords": axes.get_yaxis_transform(),
                "ha": "right",
                "va": "top" if before else "bottom",
            }
            axes.annotate(name, (1, value), (0, shift), **place, **text)


def coordinates(trials: Sequence[Model], split: Split, pair: Pair) -> np.ndarray:
    """A figure that could not be measured is NaN, which is not drawn."""
    figures = (trial.test if split == "test" else trial.dev for trial in trials)
    rows = [[own.get(each.name, np.nan) for each in pair] for own in figures]
    return np.array(rows).reshape(-1, 2) * [metric.unit.scale for metric in pair]


def underlay(axes: Axes, trials: Sequence[Model], split: Split, pair: Pair, colour: str) -> None:
    """On dev, steps through the best trade-offs and any spreads over seeds. On test, the intervals."""
    if split == "dev":
        best = [trials[i] for i in pareto.non_dominated([trial.dev for trial in trials], pair)]
        best.sort(key=lambda trial: pareto.cost(pair[0], trial.dev[pair[0].name]))
        axes.step(*coordinates(best, split, pair).T, where="post", color=colour, linewidth=1.1, zorder=2)
        if means := [trial for trial in trials if trial.spread]:
            across, up = ([m.unit.scale * t.spread["dev"][m.name] for t in means] for m in pair)
            x, y = coordinates(means, split, pair).T
            axes.errorbar(x, y, up, across, fmt="none", color=colour, linewidth=0.8, alpha=0.55, zorder=2)
        return
    for trial, (x, y) in zip(trials, coordinates(trials, split, pair), strict=True):
        intervals = trial.test_scores.intervals if trial.test_scores else {}
        across, up = (m.unit.scale * np.array(intervals.get(m.name, [np.nan, np.nan])) for m in pair)
        axes.plot(
            [*across, np.nan, x, x], [y, y, np.nan, *up], color=colour, linewidth=0.8, alpha=0.55, zorder=2
        )


def trial_points(axes: Axes, results: Results, trials: Sequence[Trial], split: Split, pair: Pair) -> None:
    front = {trial.number for trial in results.front}
    for method, style in method_styles(results).items():
        for solid in (False, True):
            members = [
                trial for trial in trials if trial.method == method and (trial.number in front) == solid
            ]
            draw_points(axes, coordinates(members, split, pair), style, solid)


def reference_points(axes: Axes, results: Results, split: Split, pair: Pair) -> None:
    if models := _scored_references(results, split):
        if split == "test":
            underlay(axes, models, split, pair, "#aab2bf")
        look: dict[str, Any] = {"marker": (8, 2, 0), "s": 70, "linewidths": 1, "zorder": 5}
        axes.scatter(*coordinates(models, split, pair).T, color=_INK, **look)


def _scored_references(results: Results, split: Split) -> list[ReferenceModel]:
    return [model for model in results.reference_models if model.scores(split)]


def draw_points(axes: Axes, positions: np.ndarray, style: Style, solid: bool) -> None:
    look: dict[str, Any] = {"s": 26, "alpha": 0.3, "linewidths": 0, "zorder": 3}
    if solid:
        look = {"s": 52, "edgecolors": "white", "linewidths": 0.7, "zorder": 4}
    axes.scatter(*positions.T, color=style.colour, marker=style.matplotlib_marker, **look)


def doubt_marks(axes: Axes, results: Results, trials: Sequence[Trial], split: Split, pair: Pair) -> None:
    for x, y in coordinates([trial for trial in trials if doubts(results, trial)], split, pair):
        axes.annotate("†", (x, y), (4, 3), textcoords="offset points", color=CAUTION, weight="bold", zorder=6)


def name_points(axes: Axes, results: Results, split: Split, pair: Pair) -> None:
    styles = method_styles(results)
    trials = [trial for trial in results.usable if trial.scores(split)]
    named = sorted(trials, key=lambda trial: trial is not results.recommended)
    named = [trial for trial in named if trial.baseline or trial is results.recommended]
    # Named points go on top, and an off-front baseline gets an outline so that its label has a target.
    for trial in reversed(named):
        style = styles[trial.method]
        fill = style.colour if trial in results.front else "white"
        look: dict[str, Any] = {"facecolors": fill, "edgecolors": style.colour, "s": 36, "zorder": 5}
        axes.scatter(*coordinates([trial], split, pair).T, marker=style.matplotlib_marker, **look)
    if results.recommended and results.recommended in named:
        ring = coordinates([results.recommended], split, pair)
        axes.scatter(
            ring[:, 0], ring[:, 1], s=190, facecolors="none", edgecolors=_INK, linewidths=1.2, zorder=5
        )
    # The legend is enough for a hollow baseline that is named after its method.
    named = [t for t in named if t in results.front or t is results.baseline or t.baseline != t.method]
    labels = [(_label(results, trial), trial is results.recommended) for trial in named]
    models = _scored_references(results, split)
    labels += [(model.name, False) for model in models]
    anchors, points = (coordinates([*some, *models], split, pair) for some in (named, trials))
    place_labels(axes, labels, anchors, points)


def _label(results: Results, trial: Trial) -> str:
    baseline = trial.baseline if trial.baseline in (None, NO_ADVERSARY) else f"baseline: {trial.baseline}"
    names = ["recommended" if trial is results.recommended else None, baseline]
    return ", ".join(filter(None, names)) + " †" * bool(doubts(results, trial))


def legend(
    figure: Figure,
    styles: Mapping[str, Style],
    *,
    faint: bool,
    baselines: bool = False,
    doubted: bool = False,
) -> None:
    def handle(marker: str, colour: str) -> Line2D:
        return Line2D([], [], linestyle="", marker=marker, color=colour, markersize=6)

    entries = [
        (handle(style.matplotlib_marker, style.colour), printable(name)) for name, style in styles.items()
    ]
    if faint:
        entries.append((handle("o", FAINT), "off the front"))
    if faint and baselines:
        entries.append(
            (Line2D([], [], linestyle="", marker="o", color=MUTED, fillstyle="none"), "hollow: baseline")
        )
    if doubted:
        entries.append((handle("none", CAUTION), "† in doubt"))
    width = max((len(name) for _, name in entries), default=0) / 16 + 0.2
    columns = max(1, int(figure.get_figwidth() / width))
    # Long names take more rows, which must not come out of the panels' height.
    figure.set_figheight(figure.get_figheight() + _LEGEND_ROW_INCHES * max(0, len(entries) / columns - 2))
    figure.legend(
        [handle for handle, _ in entries],
        [name for _, name in entries],
        loc="outside lower center",
        ncols=columns,
        handletextpad=0.1,
        columnspacing=1.2,
    )

"""The papers' figures: lines of a mean over seeds, in a band of one standard deviation."""

from collections.abc import Mapping, Sequence

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fairfront.reporting.charts import STYLES
from fairfront.reporting.figures.drawing import MUTED
from fairfront.reporting.figures.plots import STYLE
from fairfront.system.terminal import printable

Line = Mapping[float, Sequence[float]]
"""For each x, the fraction under each seed."""
Panel = Mapping[str, Line]


@matplotlib.style.context(STYLE)
def sensitivity_figure(columns: Mapping[str, tuple[Panel, Panel]], setting: str, caption: str) -> Figure:
    """Under each title, the groups' accuracies above the gaps."""
    figure = Figure(figsize=(2.4 + 2.9 * len(columns), 5))
    grid = figure.subplots(2, len(columns), sharex=True, sharey="row", squeeze=False)
    for (upper, lower), (title, (accuracies, gaps)) in zip(grid.T, columns.items(), strict=True):
        _draw(upper, accuracies, first_style=0)
        _draw(lower, gaps, first_style=len(accuracies))
        upper.set_title(title)
        lower.set(xscale="log", xlabel=setting)
        # A log axis writes its ticks as mathematics, which is off so that users' text stays text.
        lower.xaxis.set_major_formatter("{x:g}")
        lower.minorticks_off()
    grid[0, 0].set_ylabel("Dev accuracy, %")
    grid[1, 0].set_ylabel("Dev gap, %")
    grid[1, 0].set_ylim(bottom=0)
    for axes in grid[:, -1]:
        _legend(axes)
    figure.supxlabel(caption, size=8, color=MUTED)
    return figure


@matplotlib.style.context(STYLE)
def curves_figure(lines: Panel, chance: float, caption: str) -> Figure:
    figure = Figure(figsize=(6.4, 3.6))
    axes = figure.subplots()
    _draw(axes, lines, first_style=0)
    axes.axhline(100 * chance, color=MUTED, linewidth=0.8, linestyle=":", label="chance")
    axes.locator_params(axis="x", integer=True)
    axes.set(xlabel="Epoch", ylabel="Dev accuracy, %", title="Training against a single adversary")
    _legend(axes)
    figure.supxlabel(caption, size=8, color=MUTED)
    return figure


def _draw(axes: Axes, lines: Panel, first_style: int) -> None:
    for index, (name, line) in enumerate(lines.items(), first_style):
        style = STYLES[index % len(STYLES)]
        points = {x: 100 * np.array(values) for x, values in sorted(line.items()) if values}
        means = np.array([values.mean() for values in points.values()])
        spreads = np.array([values.std(ddof=1) if len(values) > 1 else 0 for values in points.values()])
        marker = style.matplotlib_marker if len(points) <= 25 else None
        axes.plot(list(points), means, color=style.colour, marker=marker, markersize=4, label=printable(name))
        axes.fill_between(
            list(points), means - spreads, means + spreads, color=style.colour, alpha=0.15, linewidth=0
        )


def _legend(axes: Axes) -> None:
    # Named one by one, since matplotlib leaves out a label that starts with an underscore.
    labels = [str(line.get_label()) for line in axes.lines]
    axes.legend(axes.lines, labels, loc="center left", bbox_to_anchor=(1, 0.5))

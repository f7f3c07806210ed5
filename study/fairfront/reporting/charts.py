"""The styles, axes and reference lines that the report's charts and the figures share."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

from fairfront.core.results import SPLITS, Results
from fairfront_train.metrics import Metric

Pair = tuple[Metric, Metric]
SHUFFLED = "shuffled:"
"""Before a gap's name, the key of its reference line."""


class Style(NamedTuple):
    colour: str
    plotly_symbol: str
    matplotlib_marker: str


# Okabe and Ito's colours, each with a shape of its own so that colour never carries the meaning alone.
STYLES = (
    Style("#0072B2", "circle", "o"),
    Style("#E69F00", "triangle-up", "^"),
    Style("#009E73", "diamond", "D"),
    Style("#3D4450", "square", "s"),
    Style("#CC79A7", "pentagon", "p"),
    Style("#56B4E9", "triangle-down", "v"),
    Style("#D55E00", "hexagon", "h"),
)
_METHODS = ("adversary + MMD", "single adversary", "ensemble", "no adversary", "diverse ensemble")
_RARER_STYLES = (
    Style("#8C564B", "cross", "P"),
    Style("#6F4FB5", "star", "*"),
    Style("#8A8F00", "x", "X"),
    Style("#00707A", "triangle-left", "<"),
    Style("#9E1B42", "triangle-right", ">"),
)
_OTHER_METHODS = Style("#8791A1", "hexagon2", "H")
_ENOUGH_STYLES = 8


def method_styles(results: Results) -> dict[str, Style]:
    """A style for each method. The usual ones look the same in every study, and the rarest share one."""
    uses = Counter(trial.method for trial in results.trials)
    leading = {trial.method for trial in [*results.front, *(t for t in results.trials if t.baseline)]}
    styles = {method: style for method, style in zip(_METHODS, STYLES, strict=False) if method in uses}
    free = [style for style in STYLES + _RARER_STYLES if style not in styles.values()]
    for method in sorted(uses.keys() - styles.keys(), key=lambda m: (m not in leading, -uses[m], m)):
        own = free and (method in leading or len(styles) < _ENOUGH_STYLES)
        styles[method] = free.pop(0) if own else _OTHER_METHODS
    return styles


def legend_styles(styles: Mapping[str, Style]) -> dict[str, Style]:
    return {"other methods" if style == _OTHER_METHODS else name: style for name, style in styles.items()}


def chart_references(results: Results) -> dict[str, dict[str, float]]:
    """Each split's reference lines: those of leakage, and what each gap reads when groups are shuffled."""
    lines: dict[str, dict[str, float]] = {}
    for split in SPLITS:
        audits = (trial.scores(split) for trial in (results.recommended, results.baseline) if trial)
        shuffled = next((scores.shuffled for scores in audits if scores and scores.shuffled), {})
        lines[split] = results.references.get(split, {}) | {SHUFFLED + k: v for k, v in shuffled.items()}
    return lines


def axis_pairs(goals: Sequence[Metric], searched: Sequence[Metric]) -> list[Pair]:
    """The (x, y) metrics of each chart of a front, those with leakage first."""
    pairs = [(y, x) if x.task else (x, y) for y, x in combinations(goals if len(goals) > 1 else searched, 2)]
    return sorted(pairs, key=lambda pair: (not pair[1].task, pair[0].name != "leakage"))

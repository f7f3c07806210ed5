"""The names, colours and number formats that the report, the tables and the figures share."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations
from statistics import fmean, stdev
from typing import Literal, NamedTuple

from fairfront.core.results import CONTROL, Model, ReferenceModel, Results, Trial
from fairfront_train.metrics import FRACTION, Unit
from fairfront_train.scores import Scores
from fairfront_train.targets.classes.metrics import METRICS

Split = Literal["dev", "test"]
BOUND = "leakage_bound"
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
    splits: list[Split] = ["dev", "test"]
    for split in splits:
        audits = (scores_on(trial, split) for trial in (results.recommended, results.baseline))
        shuffled = next((scores.shuffled for scores in audits if scores and scores.shuffled), {})
        lines[split] = results.references.get(split, {}) | {SHUFFLED + k: v for k, v in shuffled.items()}
    return lines


def reference_title(model: ReferenceModel) -> str:
    """A table also names the trial that a control belongs to."""
    if model.repeats:
        return f"control: trials {model.repeats[0]}–{model.repeats[-1]}, no removal"
    return f"control: trial {model.matched_to}, no removal" if model.name == CONTROL else model.name


def fold_sentences(results: Results) -> list[str]:
    if not results.folds:
        return []
    rows = results.data["splits"]["train"] + results.data["splits"]["dev"]
    return [
        f"Dev figures are out-of-fold: {results.folds} models of the same settings each scored their share "
        f"of {rows:,} rows. Test figures are those of the exported model."
    ]


def title(metric: str) -> str:
    name = METRICS[metric].title
    return name[0].upper() + name[1:]


def headline_metrics(objectives: Sequence[str]) -> list[str]:
    """The objectives, and accuracy, gap and leakage always: what a search ignores may be what it spoils."""
    return list(dict.fromkeys([*objectives, "accuracy", "gap", "leakage"]))


def search_metrics(objectives: Sequence[str], attacked: bool) -> list[str]:
    """The headline metrics that every trial has, given whether every trial is attacked."""
    return [metric for metric in headline_metrics(objectives) if attacked or metric != "leakage"]


def axis_pairs(objectives: Sequence[str], attacked: bool) -> list[tuple[str, str]]:
    """The (x, y) metrics of each chart of a front, those with leakage first."""
    metrics = objectives if len(objectives) > 1 else search_metrics(objectives, attacked)
    pairs = [(y, x) if METRICS[x].task else (x, y) for y, x in combinations(metrics, 2)]
    return sorted(pairs, key=lambda pair: (not METRICS[pair[1]].task, pair[0] != "leakage"))


def scores_on(trial: Model | None, split: Split) -> Scores | None:
    if trial is None:
        return None
    return trial.test_scores if split == "test" else trial.dev_scores


def percent(fraction: float) -> str:
    """In percent, to one decimal, without the sign."""
    return FRACTION.number(fraction)


def number(metric: str, value: float) -> str:
    """A value in its metric's unit, without the symbol."""
    return METRICS[metric].unit.number(value)


def interval_text(metric: str, interval: Sequence[float], separator: str = "–") -> str:
    return separator.join(number(metric, end) for end in interval)


def percent_exceptions(metrics: Iterable[str]) -> str:
    """What a caption that says "percent" must add for the metrics that have another unit."""
    others = [METRICS[name].title for name in metrics if METRICS[name].unit != FRACTION]
    return f" (except {listed(others)})" if others else ""


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(parts: Sequence[str], word: str = "and") -> str:
    return f"{', '.join(parts[:-1])} {word} {parts[-1]}" if len(parts) > 1 else "".join(parts)


class Spread(NamedTuple):
    """A metric over the retrainings of one trial."""

    mean: float
    deviation: float | None
    """The sample standard deviation; one seed has none."""
    unit: Unit = FRACTION

    def __str__(self) -> str:
        return self.unit.number(self.mean) + (
            "" if self.deviation is None else f" ± {self.unit.number(self.deviation)}"
        )


def retrained_spread(trial: Trial, metric: str) -> Spread | None:
    values = [metrics[metric] for metrics in trial.retrained if metric in metrics]
    if not values:
        return None
    return Spread(fmean(values), stdev(values) if len(values) > 1 else None, METRICS[metric].unit)

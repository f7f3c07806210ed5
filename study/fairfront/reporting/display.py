"""The names, colours and number formats that the report, the tables and the figures share."""

from collections.abc import Sequence
from itertools import combinations
from statistics import fmean, stdev
from typing import Literal, NamedTuple

from fairfront.core.results import Trial
from fairfront_train.metrics import HIGHER_IS_BETTER
from fairfront_train.scores import Scores

Split = Literal["dev", "test"]

METRIC_NAMES = {
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced accuracy",
    "macro_f1": "macro F1",
    "auc": "AUC",
    "worst_group_accuracy": "worst-group accuracy",
    "gap": "gap",
    "tpr_gap": "TPR gap",
    "tnr_gap": "TNR gap",
    "eo_gap": "equalised-odds gap",
    "dp_gap": "demographic-parity gap",
    "leakage": "leakage",
    "leakage_output": "output leakage",
    "leakage_within_label": "within-label leakage",
    "leakage_linear": "linear leakage",
    "leakage_hidden": "hidden leakage",
    "adversary_accuracy": "adversary accuracy",
}
REFERENCE_NAMES = {
    "leakage_chance": "chance",
    "leakage_shuffled": "shuffled groups",
    "leakage_label": "label alone",
    "leakage_input": "raw input",
}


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


def method_styles(trials: Sequence[Trial]) -> dict[str, Style]:
    """A style for each method that occurs. The usual methods look the same in every study."""
    used = {trial.method for trial in trials}
    methods = [*_METHODS, *sorted(used.difference(_METHODS))]
    styles = STYLES + _RARER_STYLES
    return {method: styles[i % len(styles)] for i, method in enumerate(methods) if method in used}


def title(metric: str) -> str:
    name = METRIC_NAMES[metric]
    return name[0].upper() + name[1:]


def headline_metrics(objectives: Sequence[str]) -> list[str]:
    """The objectives, and accuracy, gap and leakage always: what a search ignores may be what it spoils."""
    return list(dict.fromkeys([*objectives, "accuracy", "gap", "leakage"]))


def axis_pairs(objectives: Sequence[str]) -> list[tuple[str, str]]:
    """The (x, y) metrics of each chart of a front, those with leakage first."""
    metrics = objectives if len(objectives) > 1 else headline_metrics(objectives)
    pairs = [(y, x) if x in HIGHER_IS_BETTER else (x, y) for y, x in combinations(metrics, 2)]
    return sorted(pairs, key=lambda pair: (pair[1] not in HIGHER_IS_BETTER, pair[0] != "leakage"))


def scores_on(trial: Trial | None, split: Split) -> Scores | None:
    if trial is None:
        return None
    return trial.test_scores if split == "test" else trial.dev_scores


def percent(fraction: float) -> str:
    """In percent, to one decimal, without the sign."""
    return f"{100 * fraction:z.1f}"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listed(parts: Sequence[str]) -> str:
    return f"{', '.join(parts[:-1])} and {parts[-1]}" if len(parts) > 1 else "".join(parts)


class Spread(NamedTuple):
    """A metric over the retrainings of one trial."""

    mean: float
    deviation: float | None
    """The sample standard deviation; one seed has none."""

    def __str__(self) -> str:
        return percent(self.mean) + ("" if self.deviation is None else f" ± {percent(self.deviation)}")


def retrained_spread(trial: Trial, metric: str) -> Spread | None:
    values = [metrics[metric] for metrics in trial.retrained if metric in metrics]
    if not values:
        return None
    return Spread(fmean(values), stdev(values) if len(values) > 1 else None)

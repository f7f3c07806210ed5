"""How each setting goes with each metric, across the trials of a study.

scipy.stats takes half a second to import, so it waits until there are enough trials to test.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median
from typing import Any

from fairfront.core.results import Trial

KNOBS = ("capacity", "lambda_adv", "k", "lambda_diff")
FEWEST_TRIALS = 8
_FEWEST_ADVERSARIES = {"capacity": 1, "lambda_adv": 1, "lambda_diff": 2}
_MOST_BINS = 5
_TRIALS_PER_BIN = 5
_SIGNIFICANCE = 0.05


@dataclass(frozen=True)
class Importance:
    share: float
    """The share of the variance of the metric's ranks that the setting explains, beyond what chance would."""
    clear: bool
    """Whether chance is ruled out, allowing for the number of settings tested."""
    trend: int = 0
    """1 or -1 if the metric rises or falls with a number, by a clear rank correlation."""


def setting_of(trial: Trial, name: str) -> Any:
    """The setting's value, or None in a trial where it had nothing to act on."""
    needed = _FEWEST_ADVERSARIES.get(name, 0)
    return trial.params.get(name) if trial.params.get("k", needed) >= needed else None


def binned(trials: Sequence[Trial], name: str) -> list[list[Trial]]:
    """The trials that use the setting: by its value or, for a number with many, by its quantile.

    Baselines are left out, since they differ from the searched trials in many settings at once.
    """
    used = [(value, t) for t in trials if not t.baseline and (value := setting_of(t, name)) is not None]
    keys: Sequence[Any] = [repr(value) for value, _ in used]
    if used and all(isinstance(value, int | float) for value, _ in used):
        keys = [value for value, _ in used]
        if len(set(keys)) > _MOST_BINS:
            from scipy.stats import rankdata

            count = min(_MOST_BINS, max(2, len(used) // _TRIALS_PER_BIN))
            keys = ((rankdata(keys) - 0.5) * count // len(used)).tolist()
    bins = defaultdict(list)
    for key, (_, trial) in zip(keys, used, strict=True):
        bins[key].append(trial)
    return [bins[key] for key in sorted(bins)]


def knob_medians(trials: Sequence[Trial], knob: str, metrics: Sequence[str]) -> list[dict[str, float]]:
    """The knob's median and each metric's, by bin. Nothing if a line through them would be noise."""
    bins = [members for members in binned(trials, knob) if len(members) >= 3]
    if sum(map(len, bins)) < 3 * _TRIALS_PER_BIN:
        return []
    return [
        {"value": median(trial.params[knob] for trial in members)}
        | {metric: median(trial.dev[metric] for trial in members) for metric in metrics}
        for members in bins
    ]


def importances(trials: Sequence[Trial], metrics: Sequence[str]) -> dict[str, dict[str, Importance]]:
    """By setting, the most important first, and then by metric."""
    testable = {}
    for name in dict.fromkeys(name for trial in trials for name in trial.params):
        bins = binned(trials, name)
        size = sum(map(len, bins))
        # A value that only a trial or two have tells of those trials, not of the setting.
        if size >= FEWEST_TRIALS and sum(len(members) >= 3 for members in bins) >= 2:
            testable[name] = bins
    found: dict[str, dict[str, Importance]] = defaultdict(dict)
    for name, bins in testable.items():
        for metric in metrics:
            share, p_value = rank_effect([[trial.dev[metric] for trial in members] for members in bins])
            found[name][metric] = Importance(
                share, p_value < _SIGNIFICANCE / len(testable), _trend(bins, name, metric) if share else 0
            )
    return dict(sorted(found.items(), key=lambda item: -max(each.share for each in item[1].values())))


def _trend(bins: list[list[Trial]], name: str, metric: str) -> int:
    from scipy.stats import spearmanr

    pairs = [(trial.params[name], trial.dev[metric]) for members in bins for trial in members]
    if not all(isinstance(value, int | float) for value, _ in pairs):
        return 0
    found = spearmanr(pairs)
    return (1 if found.statistic > 0 else -1) * bool(found.pvalue < _SIGNIFICANCE)


def rank_effect(samples: Sequence[Sequence[float]]) -> tuple[float, float]:
    """The Kruskal-Wallis effect size (H - bins + 1) / (n - bins), floored at 0, and the test's p-value."""
    from scipy.stats import kruskal

    values = [value for sample in samples for value in sample]
    if len(set(values)) == 1:
        return 0.0, 1.0
    statistic, p_value = kruskal(*samples)
    return max(0.0, float(statistic - len(samples) + 1) / (len(values) - len(samples))), float(p_value)

"""Paired differences on test rows, and what they say of the control, the trees and the incumbent."""

import math
from dataclasses import dataclass

from fairfront.core.reference_models import without_removal
from fairfront.core.results import (
    CONTROL,
    FAIR_TREES,
    INCUMBENT,
    NO_ADVERSARY,
    Model,
    ReferenceModel,
    Results,
    Trial,
)
from fairfront.reporting.display import headline_metrics, interval_text, listed, number, percent
from fairfront.reporting.wording.repeats import subject
from fairfront_train.scores import paired_difference
from fairfront_train.targets.classes.metrics import METRICS

# The fair rule is chosen to match the recommended trial on these.
_MATCHED = ("gap", "dp_gap")
_LIKE_RATES = 0.02


@dataclass(frozen=True)
class Difference:
    """One model minus another, with its paired 95% interval. For means, that covers the seeds too."""

    metric: str
    value: float
    interval: list[float]

    @property
    def clear(self) -> bool:
        return self.interval[0] > 0 or self.interval[1] < 0

    @property
    def gain(self) -> bool:
        return (self.value > 0) == METRICS[self.metric].higher_is_better

    @property
    def size(self) -> str:
        """Such as `5.0 points (3.1 to 6.9)`, whichever the direction."""
        unit = METRICS[self.metric].unit
        ends = sorted(end if self.value >= 0 else -end for end in self.interval)
        symbol = " points" if unit.symbol == "%" else unit.symbol
        return f"{unit.number(abs(self.value))}{symbol} ({interval_text(self.metric, ends, ' to ')})"

    @property
    def signed(self) -> str:
        return "+" * (self.value > 0) + number(self.metric, self.value)

    def __str__(self) -> str:
        return f"{self.size} {'higher' if self.value > 0 else 'lower'}"


def difference(first: Model | None, second: Model | None, metric: str) -> Difference | None:
    if not (first and second and first.test_scores and second.test_scores):
        return None
    estimate = paired_difference(first.test_scores, second.test_scores, metric)
    if estimate is None:
        return None
    value, (low, high) = estimate.value, estimate.interval
    if luck := _reach_of_seeds([first, second], metric):
        reach = math.hypot((high - low) / 2, luck)
        low, high = value - reach, value + reach
    return Difference(metric, value, [low, high])


def _reach_of_seeds(models: list[Model], metric: str) -> float:
    """Half of Welch's 95% interval for a difference of means over seeds. 0 without `repeats`."""
    samples = [
        (m.spread["test"].get(metric, 0.0) ** 2 / len(m.repeats), len(m.repeats)) for m in models if m.repeats
    ]
    if not (variance := sum(part for part, _ in samples)):
        return 0.0
    # Imported only now, since a study with no repeats needs no SciPy here.
    from scipy.special import stdtrit

    freedom = variance**2 / sum(part**2 / (seeds - 1) for part, seeds in samples)
    return float(stdtrit(freedom, 0.975)) * math.sqrt(variance)


def differences(results: Results, other: Model | None) -> list[Difference]:
    """The recommended model minus another, on the headline metrics."""
    names = headline_metrics(results.objectives)
    # The incumbent was not built for this cut, and AUC needs none.
    if isinstance(other, ReferenceModel) and other.name == INCUMBENT and "auc" not in names:
        names.append("auc")
    found = (difference(results.recommended, other, name) for name in names)
    return [each for each in found if each]


def differences_by_model(results: Results) -> dict[str, dict[str, Difference]]:
    others: dict[str, Model | None] = {model.name: model for model in results.reference_models}
    if results.baseline is not results.recommended:
        others = {NO_ADVERSARY: results.baseline} | others
    found = {name: {d.metric: d for d in differences(results, other)} for name, other in others.items()}
    return {name: by_metric for name, by_metric in found.items() if by_metric}


def credit_sentences(results: Results, trial: Trial) -> list[str]:
    """Removal is credited only with what it adds to the control."""
    control = results.reference_model(CONTROL)
    if added := differences(results, control):
        changes = [_change(each) for each in added if each.clear]
        if unclear := [METRICS[each.metric].title for each in added if not each.clear]:
            changes.append(f"does not clearly change {listed(unclear, 'or')}")
        sentences = [f"Against a control without it, removal {listed(changes)}."]
        if control and control.test_scores and control.test_scores.one_class:
            sentences.append("The control predicts one class only.")
        if rest := difference(control, results.baseline, "leakage"):
            verb = "lower" if rest.value < 0 else "raise"
            change = f"{verb} leakage by {rest.size}" if rest.clear else "do not clearly change leakage"
            sentences.append(f"{_apart_from_removal(results, trial)} alone {change}.")
        return sentences
    if trial is results.baseline or results.baseline is None:
        return []
    settings = results.settings(trial)
    if without_removal(settings) == without_removal({}) | settings:
        return ["It uses no removal, so any gain comes from its other settings."]
    return ["With no control, the gain cannot be credited to removal."]


def trees_sentences(results: Results, trial: Trial) -> list[str]:
    trees = results.reference_model(FAIR_TREES)
    if trees is None or not (found := differences(results, trees)):
        return []
    verdict = _verdict(found, "beat it", "lose", "do not clearly differ")
    return [f"Boosted trees with a fair rule {verdict}.", *caveats(results, trial, trees)]


def incumbent_sentences(results: Results, trial: Trial) -> list[str]:
    incumbent = results.reference_model(INCUMBENT)
    if incumbent is None or not (found := differences(results, incumbent)):
        return []
    figures = [
        f"{METRICS[d.metric].title} {METRICS[d.metric].unit.text(incumbent.test[d.metric])}" for d in found
    ]
    return [
        f"The incumbent, {results.spec['incumbent']}, has test {listed(figures)}.",
        f"It {_verdict(found, f'beats {subject(trial)}', 'loses', 'does not clearly differ')}.",
        *caveats(results, trial, incumbent),
    ]


def _verdict(found: list[Difference], wins: str, loses: str, draws: str) -> str:
    """What another model does against the recommended one, in these verbs."""
    clauses = []
    for verb, ours in ((wins, False), (loses, True)):
        margins = [f"on {METRICS[d.metric].title} by {d.size}" for d in found if d.clear and d.gain == ours]
        clauses += [f"{verb} {listed(margins)}"] if margins else []
    if unclear := [METRICS[each.metric].title for each in found if not each.clear]:
        clauses.append(f"{draws} in {listed(unclear, 'or')}")
    return listed(clauses)


def caveats(results: Results, trial: Trial, other: ReferenceModel) -> list[str]:
    """Why a lead over a reference model may mean less than it seems to."""
    sentences = []
    leads = {each.metric for each in differences(results, other) if each.clear and each.gain}
    if other.name == FAIR_TREES and "leakage" in leads:
        # Their decision alone would leak far less, so the lead holds only where scores are given out.
        sentences.append("That is their score's leakage.")
    if other.name == INCUMBENT:
        sentences += _unlike_rates(trial, other)
    if other.test_scores and other.test_scores.one_class:
        sentences.append("That model predicts one class only, so beating it means little.")
    if other.name == FAIR_TREES and any(
        other.dev.get(gap, 0) > trial.dev.get(gap, 1) + METRICS[gap].unit.point for gap in _MATCHED
    ):
        sentences.append("No rule was as fair on dev rows.")
    return sentences


def _unlike_rates(trial: Trial, other: ReferenceModel) -> list[str]:
    """A threshold, or a score with few values, can make two models select different shares."""
    ours, theirs = (
        model.test_scores.selection_rate if model.test_scores else None for model in (trial, other)
    )
    if ours is None or theirs is None or abs(ours - theirs) <= _LIKE_RATES:
        return []
    return [
        f"It selects {percent(theirs)}% of test rows and {subject(trial)} selects {percent(ours)}%, "
        "which alone moves accuracy and gaps."
    ]


def _change(change: Difference) -> str:
    return f"{'raises' if change.value > 0 else 'lowers'} {METRICS[change.metric].title} by {change.size}"


def _apart_from_removal(results: Results, trial: Trial) -> str:
    ours, theirs = (results.settings(t).get("width", 0) for t in (trial, results.baseline or trial))
    return "The narrow h and the inputs" if ours < theirs else "The other settings"

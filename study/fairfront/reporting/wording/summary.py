"""What a study found, in a few plain sentences."""

from dataclasses import dataclass, field
from typing import Literal

from fairfront.core import leakage_constraints, pareto
from fairfront.core.results import CONTROL, FAIR_TREES, INCUMBENT, Model, Results, Trial
from fairfront.reporting.display import (
    Split,
    counted,
    fold_sentences,
    headline_metrics,
    listed,
    percent,
    retrained_spread,
    scores_on,
)
from fairfront.reporting.wording.changes import change_sentences, seen_test_sentences
from fairfront.reporting.wording.decisions import constraint_sentences, decision_sentences
from fairfront.reporting.wording.differences import (
    Difference,
    credit_sentences,
    difference,
    incumbent_sentences,
    trees_sentences,
)
from fairfront.reporting.wording.failures import failure_sentences
from fairfront.reporting.wording.leakage import bound_sentences, column_sentences, exposure_sentences
from fairfront.reporting.wording.repeats import export_sentences, subject
from fairfront_train.metrics import Unit
from fairfront_train.targets.classes.metrics import METRICS

Verdict = Literal["better", "worse", "within the intervals", "no clear difference", "unconfirmed"]
_SLIM_LEAD = 0.03
_FROM_TEST = "The figures are from test rows that the search never saw, with 95% intervals."


@dataclass(frozen=True)
class ReportedValue:
    value: float
    interval: list[float] | None
    unit: Unit
    deviation: float | None = None
    """Over the seeds, if the value is their mean."""

    def __str__(self) -> str:
        bounds = f" ({' to '.join(map(self.unit.number, self.interval))})" if self.interval else ""
        spread = "" if self.deviation is None else f" ± {self.unit.number(self.deviation)}"
        return f"{self.unit.text(self.value)}{spread}{bounds}"


@dataclass(frozen=True)
class Contrast:
    """The recommended model against the no-adversary baseline, on one metric."""

    metric: str
    split: Split
    model: ReportedValue
    baseline: ReportedValue | None
    paired: Difference | None = None
    """An older study has none."""
    references: dict[str, ReportedValue] = field(default_factory=dict)
    """The incumbent's, the control's and the fair trees' figures."""

    @property
    def verdict(self) -> Verdict:
        """A model is called better or worse only on test rows, and only beyond what sampling explains."""
        if self.paired:
            if not self.paired.clear:
                return "no clear difference"
            return "better" if self.paired.gain else "worse"
        if self.split != "test" or not (self.baseline and self.baseline.interval and self.model.interval):
            return "unconfirmed"
        (low, high), (baseline_low, baseline_high) = self.model.interval, self.baseline.interval
        if low <= baseline_high and baseline_low <= high:
            return "within the intervals"
        gained = pareto.cost(self.metric, self.model.value) < pareto.cost(self.metric, self.baseline.value)
        return "better" if gained else "worse"

    @property
    def difference(self) -> str:
        """The difference between the figures as printed, so that a reader's own subtraction agrees."""
        if not self.baseline:
            return ""
        unit = self.model.unit
        change = float(unit.number(self.model.value)) - float(unit.number(self.baseline.value))
        size = f"{abs(change):.{unit.decimals}f}{' points' if unit.symbol == '%' else unit.symbol}"
        return f"{size} {'higher' if change > 0 else 'lower'}" if change else "the same"


def reported_split(results: Results) -> Split:
    return "test" if results.recommended and results.recommended.test_scores else "dev"


def contrasts(results: Results) -> list[Contrast]:
    split = reported_split(results)
    baseline = None if results.baseline is results.recommended else results.baseline
    others = {name: results.reference_model(name) for name in (INCUMBENT, CONTROL, FAIR_TREES)}
    return [
        Contrast(
            metric,
            split,
            estimate,
            _reported(baseline, split, metric),
            difference(results.recommended, baseline, metric),
            {name: value for name, other in others.items() if (value := _reported(other, split, metric))},
        )
        for metric in headline_metrics(results.objectives)
        if (estimate := _reported(results.recommended, split, metric))
    ]


def summary_sentences(results: Results) -> list[str]:
    """Plain text, to be escaped for wherever it goes."""
    return [sentence for paragraph in summary_paragraphs(results) for sentence in paragraph]


def summary_paragraphs(results: Results) -> list[list[str]]:
    """The choice, its figures, what earned them, and how far to trust them."""
    trial = results.recommended
    if trial is None:
        return [
            [
                *_progress(results),
                _why_no_model(results),
                *failure_sentences(results),
                *change_sentences(results),
            ]
        ]
    controlled = results.reference_model(CONTROL) is not None
    return [
        [
            *_progress(results),
            _choice(results, trial),
            *decision_sentences(results, trial),
            *constraint_sentences(results, trial),
            *fold_sentences(results),
            *export_sentences(results, trial),
            *_weak_baseline(results, trial),
            *(_dev_only(trial) or [_FROM_TEST]),
            *_no_clear_gain(results),
            *_easy_accuracy(results, trial),
            *_doubts(results, trial),
        ],
        [_comparison(contrast, controlled) for contrast in contrasts(results)],
        incumbent_sentences(results, trial),
        credit_sentences(results, trial) if trial.test else [],
        trees_sentences(results, trial),
        [*_leakage_cautions(results, trial), *_leakage_in_context(results, trial)],
        _retraining(results, trial),
        change_sentences(results),
        failure_sentences(results),
    ]


def opening(results: Results) -> list[str]:
    """How far the study has come, and which model it recommends or why there is none."""
    trial = results.recommended
    if trial is None:
        return [*_progress(results), _why_no_model(results)]
    choice = f"{subject(trial).capitalize()} ({trial.method}) is recommended."
    return [*_progress(results), " ".join([choice, *export_sentences(results, trial)])]


def cautions(results: Results, trial: Trial) -> list[list[str]]:
    """The sentences of the summary without which the recommended model's figures would flatter it."""
    paragraphs = [
        _dev_only(trial),
        _weak_baseline(results, trial),
        _easy_accuracy(results, trial),
        *([doubt] for doubt in _doubts(results, trial)[1:]),
        _leakage_cautions(results, trial),
        exposure_sentences(trial, reported_split(results)),
        [] if trial.retrained else _retraining(results, trial),
        seen_test_sentences(results) if trial.test else [],
    ]
    return [paragraph for paragraph in paragraphs if paragraph]


def _reported(model: Model | None, split: Split, metric: str) -> ReportedValue | None:
    if model is None or (scores := scores_on(model, split)) is None or metric not in scores.metrics:
        return None
    deviation = model.spread.get(split, {}).get(metric)
    return ReportedValue(
        scores.metrics[metric], scores.intervals.get(metric), METRICS[metric].unit, deviation
    )


def _progress(results: Results) -> list[str]:
    if results.state == "finished":
        return []
    ended = sum(trial.state != "running" for trial in results.trials)
    state = "is still running" if results.state == "running" else "was interrupted"
    checks = ", and the final checks are not done" if ended >= results.trials_wanted else ""
    return [f"The study {state}: {ended:,} of {counted(results.trials_wanted, 'trial')} ended{checks}."]


def _why_no_model(results: Results) -> str:
    if results.usable:
        closest = min(results.usable, key=lambda t: t.violation(results.constraints))
        wanted = listed([str(constraint) for constraint in results.constraints])
        chance = f" A leakage of {percent(results.leakage_chance('dev'))}% is chance."
        noun = "setting" if closest.repeats else "trial"
        return (
            f"No {noun} meets {wanted} on dev rows, so none is recommended; "
            f"{subject(closest)} is closest." + chance * leakage_constraints.on_leakage(results.constraints)
        )
    if results.repeats > 1:
        return "No setting has, under every seed, a complete model that predicts more than one class."
    if any(trial.state == "complete" for trial in results.trials):
        return "Every complete trial predicts the same class for all rows, so none is recommended."
    return "No trial is complete, so there is no model to recommend."


def _choice(results: Results, trial: Trial) -> str:
    objectives = listed([METRICS[metric].title for metric in results.objectives])
    noun = "setting" if trial.repeats else "model"
    if len(results.eligible) == 1:
        reason = f"the only {noun} to choose from"
    elif len(results.objectives) == 1 or len(results.front) == 1:
        reason = f"the best {objectives} on dev rows"
    else:
        reason = (
            f"the best balance of {objectives} on dev rows among the front's {len(results.front)} {noun}s"
        )
    return f"{subject(trial).capitalize()} ({trial.method}) is recommended, as {reason}."


def _weak_baseline(results: Results, trial: Trial) -> list[str]:
    if trial is results.baseline:
        return ["It is the no-adversary baseline itself."]
    if (baseline := scores_on(results.baseline, reported_split(results))) is None:
        return ["There are no figures of a no-adversary baseline to compare it with."]
    return [
        "The no-adversary baseline predicts one class only, so beating it means little."
    ] * baseline.one_class


def _dev_only(trial: Trial) -> list[str]:
    if trial.test_scores:
        return []
    return ["Only dev figures exist yet. The search chose on those rows, so expect test figures to be worse."]


def _no_clear_gain(results: Results) -> list[str]:
    verdicts = {contrast.verdict for contrast in contrasts(results)}
    if verdicts & {"better", "unconfirmed"}:
        return []
    return ["On none of them is it clearly better than the model with no adversary."]


def _comparison(contrast: Contrast, controlled: bool) -> str:
    figure = f"{contrast.split.capitalize()} {METRICS[contrast.metric].title} is {contrast.model}"
    if contrast.baseline is None:
        return f"{figure}."
    if contrast.paired:
        figure += f", against {contrast.model.unit.text(contrast.baseline.value)} with no adversary"
        # With a control, the difference is told in its two parts.
        unclear = ", which is no clear difference" * (not contrast.paired.clear)
        return f"{figure}." if controlled else f"{figure}: {contrast.paired}{unclear}."
    caveat = ", a difference within the intervals"
    if contrast.verdict != "within the intervals" or contrast.difference == "the same":
        caveat = ""
    return f"{figure} against {contrast.baseline} with no adversary: {contrast.difference}{caveat}."


def _retraining(results: Results, trial: Trial) -> list[str]:
    if not trial.retrained:
        is_lone = bool(trial.test) and not trial.repeats
        return ["It is one training run: the intervals leave out the luck of the seed."] * is_lone

    def figures(retrained: Trial) -> str:
        spreads = {
            metric: retrained_spread(retrained, metric) for metric in headline_metrics(results.objectives)
        }
        return listed(
            [
                f"{METRICS[metric].title} {spread}{spread.unit.symbol}"
                for metric, spread in spreads.items()
                if spread
            ]
        )

    seeds = counted(len(trial.retrained), "fresh seed")
    form = " (mean ± standard deviation)" if len(trial.retrained) > 1 else ""
    sentences = [f"Retrained under {seeds}, its settings give test {figures(trial)}{form}."]
    if results.baseline and results.baseline is not trial and results.baseline.retrained:
        sentences.append(f"With no adversary, retraining gives {figures(results.baseline)}.")
    return sentences


def _easy_accuracy(results: Results, trial: Trial) -> list[str]:
    split = reported_split(results)
    scores, baseline = scores_on(trial, split), scores_on(results.baseline, split)
    if scores is None or scores.metrics["accuracy"] > results.commonest_share + _SLIM_LEAD:
        return []
    against = (
        f", against {percent(baseline.metrics['balanced_accuracy'])}% with no adversary" if baseline else ""
    )
    return [
        "Accuracy says little here: always predicting the commonest class scores "
        f"{percent(results.commonest_share)}%.",
        f"Its {split} balanced accuracy is {percent(scores.metrics['balanced_accuracy'])}%{against}.",
    ]


def _doubts(results: Results, trial: Trial) -> list[str]:
    # A trial has doubts only once it is audited, but a column can break a constraint earlier.
    doubts = dict.fromkeys([*trial.doubts, *leakage_constraints.column_breaches(trial, results.constraints)])
    return [f"Treat {subject(trial)} with caution.", *doubts] if doubts else []


def _leakage_cautions(results: Results, trial: Trial) -> list[str]:
    split = reported_split(results)
    scores, references = scores_on(trial, split), results.references.get(split, {})
    if scores and scores.suite == "none":
        return ["No attacker has run on it yet, so its leakage is unknown."]
    # The best of many attackers scores above chance even on shuffled groups.
    floor = max(results.leakage_chance(split), references.get("leakage_shuffled", 0.0))
    leaks = bool(scores and scores.intervals.get("leakage", [0])[0] > floor)
    sentences = [*["It still leaks."] * leaks, "Measured leakage is a lower bound."]
    if scores and scores.suite == "quick":
        sentences.append("Only the quick attackers have run so far; the full set may find more.")
    return sentences


def _leakage_in_context(results: Results, trial: Trial) -> list[str]:
    split = reported_split(results)
    references = results.references.get(split, {}) | {"leakage_chance": results.leakage_chance(split)}
    wordings = {
        "leakage_chance": "chance is {}%",
        "leakage_label": "the label alone reveals {}%",
        "leakage_input": "the raw input reveals {}%",
    }
    scale = [text.format(percent(references[key])) for key, text in wordings.items() if key in references]
    return [
        f"For scale, {listed(scale)}.",
        *bound_sentences(trial),
        *column_sentences(results, trial, split),
        *exposure_sentences(trial, split),
    ]

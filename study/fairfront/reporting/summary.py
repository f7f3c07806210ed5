"""What a study found, in a few plain sentences."""

from dataclasses import dataclass
from typing import Literal

from fairfront.core import pareto
from fairfront.core.results import Results, Trial
from fairfront.reporting.display import (
    Split,
    counted,
    headline_metrics,
    listed,
    percent,
    retrained_spread,
    scores_on,
)
from fairfront_train.metrics import METRICS, Unit
from fairfront_train.scores import Scores

Verdict = Literal["better", "worse", "within the intervals", "unconfirmed"]
_SLIM_LEAD = 0.03


@dataclass(frozen=True)
class ReportedValue:
    value: float
    interval: list[float] | None
    unit: Unit

    def __str__(self) -> str:
        bounds = f" ({' to '.join(map(self.unit.number, self.interval))})" if self.interval else ""
        return f"{self.unit.text(self.value)}{bounds}"


@dataclass(frozen=True)
class Contrast:
    """The recommended model against the no-adversary baseline, on one metric."""

    metric: str
    split: Split
    model: ReportedValue
    baseline: ReportedValue | None

    @property
    def verdict(self) -> Verdict:
        """A model is called better or worse only on test rows, and only if the intervals are apart."""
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
    scores = scores_on(results.recommended, split)
    baseline = None if results.baseline is results.recommended else scores_on(results.baseline, split)
    return [
        Contrast(metric, split, estimate, _reported(baseline, metric))
        for metric in headline_metrics(results.objectives)
        if (estimate := _reported(scores, metric))
    ]


def summary_sentences(results: Results) -> list[str]:
    """Plain text, to be escaped for wherever it goes."""
    return [sentence for paragraph in summary_paragraphs(results) for sentence in paragraph]


def summary_paragraphs(results: Results) -> list[list[str]]:
    """The choice, its figures, and how far to trust them."""
    trial = results.recommended
    if trial is None:
        return [[*_progress(results), _why_no_model(results), *_failures(results)]]
    return [
        [
            *_progress(results),
            *_choice(results, trial),
            *_no_clear_gain(results),
            *_easy_accuracy(results, trial),
            *_doubts(trial),
        ],
        [_comparison(contrast) for contrast in contrasts(results)],
        _leakage_in_context(results),
        [*_retraining(results, trial), *_failures(results)],
    ]


def _reported(scores: Scores | None, metric: str) -> ReportedValue | None:
    if scores is None or metric not in scores.metrics:
        return None
    return ReportedValue(scores.metrics[metric], scores.intervals.get(metric), METRICS[metric].unit)


def _progress(results: Results) -> list[str]:
    if results.state == "finished":
        return []
    ended = sum(trial.state != "running" for trial in results.trials)
    state = "is still running" if results.state == "running" else "was interrupted"
    checks = ", and the final checks are not done" if ended >= results.trials_wanted else ""
    return [f"The study {state}: {ended:,} of {counted(results.trials_wanted, 'trial')} ended{checks}."]


def _failures(results: Results) -> list[str]:
    failed = sum(trial.state == "failed" for trial in results.trials)
    return [f"{failed:,} of {counted(len(results.trials), 'trial')} failed."] if failed else []


def _why_no_model(results: Results) -> str:
    if results.usable:
        closest = min(results.usable, key=lambda t: sum(c.violation(t.dev) for c in results.constraints))
        wanted = listed([str(constraint) for constraint in results.constraints])
        return (
            f"No trial meets {wanted} on dev rows, so none is recommended; trial {closest.number} is closest."
        )
    if any(trial.state == "complete" for trial in results.trials):
        return "Every complete trial predicts the same class for all rows, so none is recommended."
    return "No trial is complete, so there is no model to recommend."


def _choice(results: Results, trial: Trial) -> list[str]:
    objectives = listed([METRICS[metric].title for metric in results.objectives])
    if len(results.eligible) == 1:
        reason = "the only model to choose from"
    elif len(results.objectives) == 1 or len(results.front) == 1:
        reason = f"the best {objectives} on dev rows"
    else:
        reason = f"the best balance of {objectives} on dev rows among the front's {len(results.front)} models"
    sentences = [f"Trial {trial.number} ({trial.method}) is recommended, as {reason}."]
    split = reported_split(results)
    if trial is results.baseline:
        sentences.append("It is the no-adversary baseline itself.")
    elif (baseline := scores_on(results.baseline, split)) is None:
        sentences.append("There are no figures of a no-adversary baseline to compare it with.")
    elif baseline.one_class:
        sentences.append("The no-adversary baseline predicts one class only, so beating it means little.")
    if split == "test":
        sentences.append("The figures are from test rows that the search never saw, with 95% intervals.")
    else:
        sentences.append(
            "Only dev figures exist yet. The search chose on those rows, so expect test figures to be worse."
        )
    return sentences


def _no_clear_gain(results: Results) -> list[str]:
    verdicts = {contrast.verdict for contrast in contrasts(results)}
    if verdicts & {"better", "unconfirmed"}:
        return []
    return ["On none of them is it clearly better than the model with no adversary."]


def _comparison(contrast: Contrast) -> str:
    figure = f"{contrast.split.capitalize()} {METRICS[contrast.metric].title} is {contrast.model}"
    if contrast.baseline is None:
        return f"{figure}."
    caveat = ", a difference within the intervals"
    if contrast.verdict != "within the intervals" or contrast.difference == "the same":
        caveat = ""
    return f"{figure} against {contrast.baseline} with no adversary: {contrast.difference}{caveat}."


def _retraining(results: Results, trial: Trial) -> list[str]:
    if not trial.retrained:
        return ["It is one training run: the intervals leave out the luck of the seed."] if trial.test else []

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


def _doubts(trial: Trial) -> list[str]:
    return [f"Treat trial {trial.number} with caution.", *trial.doubts] if trial.doubts else []


def _leakage_in_context(results: Results) -> list[str]:
    split = reported_split(results)
    sentences = ["Leakage is the score of the best attacker tried, so it is a lower bound."]
    if (scores := scores_on(results.recommended, split)) and scores.suite == "quick":
        sentences.append("Only the quick attackers have run so far; the full set may find more.")
    references = results.references.get(split, {})
    # The best of many attackers scores above chance even on shuffled groups.
    floor = max(references.get("leakage_chance", 1.0), references.get("leakage_shuffled", 0.0))
    if scores and (interval := scores.intervals.get("leakage")) and interval[0] > floor:
        sentences.insert(0, "The model still leaks: an attacker does better than chance.")
    wordings = {
        "leakage_chance": "chance is {}%",
        "leakage_label": "the label alone reveals {}%",
        "leakage_input": "the raw input reveals {}%",
    }
    if scale := [
        text.format(percent(references[key])) for key, text in wordings.items() if key in references
    ]:
        sentences.append(f"For scale, {listed(scale)}.")
    return sentences

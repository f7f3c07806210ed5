"""What a study found, at the length of the report and of MLflow's summary."""

from fairfront.core.results import INCUMBENT, Results, Trial
from fairfront.findings.cautions import cautions
from fairfront.findings.comparisons import PLAIN, comparisons, rivals
from fairfront.findings.differences import Verdict
from fairfront.findings.leakage import leakage_scale
from fairfront.findings.measurements import measured, retrained
from fairfront.reporting.formats import counted, listed, named, phrase, size, subject
from fairfront.reporting.wording.alternative import alternative_sentences
from fairfront.reporting.wording.cautions import caution_text
from fairfront.reporting.wording.choice import objectives_text, opening
from fairfront.reporting.wording.comparisons import verdict_paragraphs
from fairfront.reporting.wording.conditions import (
    change_sentences,
    decision_sentences,
    figures_text,
    fold_sentences,
)
from fairfront.reporting.wording.failures import failure_sentences
from fairfront.reporting.wording.leakage import scale_sentences

_FROM_TEST = "The figures are from test rows that the search never saw, with 95% intervals."


def summary_sentences(results: Results) -> list[str]:
    return [sentence for paragraph in summary_paragraphs(results) for sentence in paragraph]


def lead_sentences(results: Results) -> list[str]:
    """What to take, what it gains, and what it costs."""
    if (trial := results.recommended) is None:
        return opening(results, reason=False)
    take = f"Take {subject(trial)}, which has {figures_text(results, trial)}."
    if trial is results.plain:
        return [
            take,
            "It is the plain model, so it gains no fairness.",
            "No fairer model was worth its cost on dev rows.",
        ]
    if (against := comparisons(results).get(PLAIN)) is None:
        return [
            take,
            "What it gains is not confirmed until it and a plain model have test figures.",
            "Nor is what it costs.",
        ]
    gains, costs = (
        [f"{d.metric.title} by {size(d)}" for d in against.differences.values() if d.verdict is verdict]
        for verdict in (Verdict.BETTER, Verdict.WORSE)
    )
    gain = f"it improves {listed(gains)}" if gains else "it shows no clear gain"
    cost = (
        f"It worsens {listed(costs)}."
        if costs
        else f"It has no clear cost in {results.paid_in.metric.title}."
    )
    return [take, f"Against the best plain model, {gain}.", cost]


def summary_paragraphs(results: Results) -> list[list[str]]:
    """The choice, its figures, how far to trust them, and what earned them."""
    first, last = opening(results, reason=True), [change_sentences(results), failure_sentences(results)]
    if (trial := results.recommended) is None:
        return [first, [], *last]
    first += [*decision_sentences(results, trial), *_bounded(results, trial), *fold_sentences(results)]
    first += filter(None, [objectives_text(results)])
    verdicts = verdict_paragraphs(results, sizes=True)
    if INCUMBENT in verdicts:
        metrics = (each.metric for each in comparisons(results)[INCUMBENT].differences.values())
        theirs = named(measured(rivals(results)[INCUMBENT], "test", metrics))
        verdicts[INCUMBENT].append(f"The incumbent, {results.spec['incumbent']}, has test {theirs}.")
    return [
        first + [_FROM_TEST] * bool(trial.test),
        _figures(results, trial),
        [f"Keep these limits of {subject(trial)} in mind.", *map(caution_text, cautions(results, trial))],
        *verdicts.values(),
        alternative_sentences(results),
        scale_sentences(leakage_scale(results, trial, trial.split)),
        _retraining(results, trial),
        *last,
    ]


def _bounded(results: Results, trial: Trial) -> list[str]:
    """The figures that the study bounds, where no headline figure shows them."""
    figures, shown = trial.figures(trial.split), [metric.name for metric in results.headline]
    values = {
        f"{c.key} is {results.metrics[c.metric].unit.text(figures[c.key])}": None
        for c in results.constraints
        if c.key in figures and c.key not in shown
    }
    return [f"On {trial.split} rows its {listed(list(values))}."] if values else []


def _figures(results: Results, trial: Trial) -> list[str]:
    plain = measured(rivals(results).get(PLAIN), trial.split, results.headline)
    return [
        f"{trial.split.capitalize()} {ours.metric.title} is {phrase(ours, interval=True)}"
        + (f", against the plain model's {phrase(plain[name])}." if name in plain else ".")
        for name, ours in measured(trial, trial.split, results.headline).items()
    ]


def _retraining(results: Results, trial: Trial) -> list[str]:
    if not trial.retrained:
        return []
    seeds, ours = counted(len(trial.retrained), "fresh seed"), named(retrained(trial, results.headline))
    form = " (mean ± standard deviation)" * (len(trial.retrained) > 1)
    sentences = [f"Retrained under {seeds}, its settings give test {ours}{form}."]
    if (baseline := results.baseline) and baseline is not trial and baseline.retrained:
        sentences.append(
            f"With no adversary, retraining gives {named(retrained(baseline, results.headline))}."
        )
    return sentences

"""What a study found, at the length of the report and of MLflow's summary."""

from fairfront.core.results import INCUMBENT, Results, Trial
from fairfront.findings.cautions import cautions
from fairfront.findings.comparisons import PLAIN, comparisons, rivals
from fairfront.findings.leakage import leakage_scale
from fairfront.findings.measurements import measured, retrained
from fairfront.reporting.formats import counted, listed, named, phrase, subject
from fairfront.reporting.wording.cautions import caution_text
from fairfront.reporting.wording.choice import objectives_text, opening
from fairfront.reporting.wording.comparisons import verdict_paragraphs
from fairfront.reporting.wording.conditions import change_sentences, decision_sentences, fold_sentences
from fairfront.reporting.wording.failures import failure_sentences
from fairfront.reporting.wording.leakage import scale_sentences

_FROM_TEST = "The figures are from test rows that the search never saw, with 95% intervals."


def summary_sentences(results: Results) -> list[str]:
    return [sentence for paragraph in summary_paragraphs(results) for sentence in paragraph]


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

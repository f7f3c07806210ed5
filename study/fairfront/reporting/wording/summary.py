"""What a study found, at the length of the report and of MLflow's summary."""

from fairfront.core.results import CONTROL, FAIR_TREES, INCUMBENT, NO_ADVERSARY, Results, Trial
from fairfront.findings.cautions import cautions
from fairfront.findings.comparisons import Against, comparisons, other_settings, rivals
from fairfront.findings.leakage import leakage_scale
from fairfront.findings.measurements import measured, retrained
from fairfront.reporting.formats import counted, listed, named, phrase, subject
from fairfront.reporting.wording.cautions import caution_text
from fairfront.reporting.wording.choice import opening
from fairfront.reporting.wording.comparisons import against_sentences, other_settings_text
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
    found = comparisons(results)
    # Where there is a control, the difference from the baseline is told in its two parts.
    told = [INCUMBENT, CONTROL if CONTROL in found else NO_ADVERSARY, FAIR_TREES]
    return [
        first + [_FROM_TEST] * bool(trial.test),
        _figures(results, trial),
        [f"Keep these limits of {subject(trial)} in mind.", *map(caution_text, cautions(results, trial))],
        *(_against(results, trial, name, found[name]) for name in told if name in found),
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
    plain = measured(rivals(results).get(NO_ADVERSARY), trial.split, results.headline)
    return [
        f"{trial.split.capitalize()} {ours.metric.title} is {phrase(ours, interval=True)}"
        + (f", against {phrase(plain[name])} with no adversary." if name in plain else ".")
        for name, ours in measured(trial, trial.split, results.headline).items()
    ]


def _against(results: Results, trial: Trial, name: str, against: Against) -> list[str]:
    sentences = against_sentences(name, against, sizes=True)
    if name == INCUMBENT:
        theirs = measured(rivals(results)[name], "test", (d.metric for d in against.differences.values()))
        sentences.append(f"The incumbent, {results.spec['incumbent']}, has test {named(theirs)}.")
    if name == CONTROL and (rest := other_settings(results, trial)):
        sentences.append(other_settings_text(rest))
    return sentences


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

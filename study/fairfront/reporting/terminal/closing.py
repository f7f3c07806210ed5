"""The few lines with which a run ends. The report's summary gives the sizes of the differences."""

from collections.abc import Mapping

from fairfront.core.results import CONTROL, INCUMBENT, NO_ADVERSARY, PLAIN_TREES, Results, Trial
from fairfront.reporting.display import counted, listed
from fairfront.reporting.wording.differences import caveats, credit_sentences, differences
from fairfront.reporting.wording.summary import Verdict, cautions, contrasts, opening, reported_split
from fairfront_train.targets.classes.metrics import METRICS

_NAMES = {CONTROL: "itself with no removal", INCUMBENT: "the incumbent"}


def closing_lines(results: Results) -> list[str]:
    """Plain text, to be escaped for wherever it goes."""
    lines = opening(results)
    if (trial := results.recommended) is not None:
        figures = [f"{METRICS[each.metric].title} {each.model}" for each in contrasts(results)]
        lines.append(f"{reported_split(results).capitalize()} {', '.join(figures)}.")
        lines += _comparisons(results, trial) if trial.test else []
        lines += [f"! {' '.join(paragraph)}" for paragraph in cautions(results, trial)]
    if failed := sum(trial.state == "failed" for trial in results.trials):
        lines.append(f"! {failed:,} of {counted(len(results.trials), 'trial')} failed.")
    return lines


def _comparisons(results: Results, trial: Trial) -> list[str]:
    lines = []
    if verdicts := {each.metric: each.verdict for each in contrasts(results) if each.baseline}:
        credit = [] if results.reference_model(CONTROL) else credit_sentences(results, trial)
        lines.append(" ".join([_against(NO_ADVERSARY, verdicts), *credit]))
    for model in results.reference_models:
        # The plain trees aim at no fairness, so being fairer than they are says nothing.
        if model.name != PLAIN_TREES and (found := differences(results, model)):
            verdicts = {
                each.metric: ("better" if each.gain else "worse") if each.clear else "no clear difference"
                for each in found
            }
            name = _NAMES.get(model.name, model.name)
            lines.append(" ".join([_against(name, verdicts), *caveats(results, trial, model)]))
    return lines


def _against(name: str, verdicts: Mapping[str, Verdict]) -> str:
    clauses = [
        f"{verdict} {listed(titles)}"
        for verdict in ("worse", "better")
        if (titles := [METRICS[metric].title for metric in verdicts if verdicts[metric] == verdict])
    ]
    return f"Against {name}: {'; '.join(clauses) or 'no clear difference'}."

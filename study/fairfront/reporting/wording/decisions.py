"""What must be said of the decision, the weights and the bounds under which a model was measured."""

from collections.abc import Mapping
from typing import Any

from fairfront.core.results import Results, Trial
from fairfront.reporting.display import Split, headline_metrics, listed, percent
from fairfront_train.targets.classes.metrics import METRICS


def decision_text(summary: Mapping[str, Any]) -> str:
    """For whom the positive class is predicted, in a study that has a decision."""
    threshold, rate = summary["decision"]["threshold"], summary["decision"]["select_rate"]
    rule = (
        f"where its probability is at least {threshold:g}"
        if rate is None
        else f"for {100 * rate:g}% of dev rows"
    )
    return f"{summary['positive']} is predicted {rule}"


def decision_sentences(results: Results, trial: Trial) -> list[str]:
    data, sentences = results.data, []
    if data.get("decision"):
        sentences.append(f"Figures are for this decision: {decision_text(data)}.")
        if trial.test_scores and (rate := trial.test_scores.selection_rate) is not None:
            sentences.append(f"That selects {percent(rate)}% of test rows.")
    if data.get("weight"):
        sentences.append(f"Rows are weighted by {data['weight']}.")
    return sentences


def constraint_sentences(results: Results, trial: Trial) -> list[str]:
    """The figures that the study bounds, where no headline figure shows them."""
    split: Split = "test" if trial.test else "dev"
    figures, shown = trial.figures(split), headline_metrics(results.objectives)
    values = {
        f"{c.key} is {METRICS[c.metric].unit.text(figures[c.key])}": None
        for c in results.constraints
        if c.key in figures and c.key not in shown
    }
    return [f"On {split} rows its {listed(list(values))}."] if values else []

"""The conditions under which a model was measured: the decision, weights, folds, seeds and changes."""

from collections.abc import Mapping
from typing import Any

from fairfront.core.changes import edit_text
from fairfront.core.results import Results, Trial
from fairfront.findings.measurements import measured
from fairfront.reporting.formats import counted, named, numbers_text, percent
from fairfront_train.datasets.spec import LORA, LSTM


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


def fold_sentences(results: Results) -> list[str]:
    if not results.folds:
        return []
    rows = results.data["splits"]["train"] + results.data["splits"]["dev"]
    return [
        f"Dev figures are out-of-fold: {results.folds} models of the same settings each scored their share "
        f"of {rows:,} rows. Test figures are those of the exported model."
    ]


def change_sentences(results: Results) -> list[str]:
    return [
        f"The study was changed after {counted(change['after_trials'], 'trial')} "
        f"({'; '.join(edit_text(key, edit) for key, edit in change['keys'].items())})."
        for change in results.changes
    ]


def means_sentences(results: Results) -> list[str]:
    if results.repeats == 1:
        return []
    return [f"A figure with ± is the mean and standard deviation over {results.repeats} seeds."]


def export_sentences(results: Results, point: Trial) -> list[str]:
    """Which model stands behind a mean."""
    if not point.repeats:
        return []
    model, rule = (
        results.model_of(point),
        " that meets the constraints on dev rows" * bool(results.constraints),
    )
    which = f"An export gives one model: trial {model.number}, the first seed{rule}"
    return [*means_sentences(results), f"{which}, which itself has {figures_text(results, model)}."]


def setting_sentences(results: Results, model: Trial) -> list[str]:
    """What one seed's own figures must be read against."""
    if results.repeats == 1:
        return []
    point = results.point_of(model.number)
    seeds = f"one of {results.repeats} seeds of its setting (trials {numbers_text(point)})"
    mean = f"Over all the seeds, the setting has {figures_text(results, point)}."
    mean = mean if point.dev else "Not every seed has scores, so the setting has no mean."
    return [f"Trial {model.number} is {seeds}, and these figures are its own. {mean}"]


def figures_text(results: Results, trial: Trial, *, interval: bool = False) -> str:
    return f"{trial.split} {named(measured(trial, trial.split, results.headline), interval=interval)}"


def encoder_state(text: Mapping[str, Any]) -> str:
    states = {False: "frozen", True: "fine-tuned", LORA: "fine-tuned with LoRA"}
    return "from scratch" if text["encoder"] == LSTM else states[text["fine_tune"]]

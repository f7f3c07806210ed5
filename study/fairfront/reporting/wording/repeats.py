"""How a study with `repeats` words its means, and tells them from the one model that is exported."""

from fairfront.core.results import Model, Results, Trial
from fairfront.reporting.display import Split, headline_metrics, listed, number
from fairfront_train.targets.classes.metrics import METRICS


def numbers_text(trial: Trial) -> str:
    """Such as `7`, or `6–8` for a mean."""
    return f"{trial.repeats[0]}–{trial.repeats[-1]}" if trial.repeats else str(trial.number)


def title(trial: Trial) -> str:
    return f"Trial{'s' * bool(trial.repeats)} {numbers_text(trial)}"


def subject(trial: Trial) -> str:
    return f"the setting of trials {numbers_text(trial)}" if trial.repeats else f"trial {trial.number}"


def plus_minus(model: Model, split: Split, metric: str) -> str:
    """What follows a mean. It is empty for one model's own figure."""
    deviation = model.spread.get(split, {}).get(metric)
    return "" if deviation is None else f" ± {number(metric, deviation)}"


def figure(model: Model, split: Split, metric: str) -> str:
    """In the metric's unit, without the symbol. It is empty if there is no such figure."""
    metrics = model.test if split == "test" else model.dev
    return number(metric, metrics[metric]) + plus_minus(model, split, metric) if metric in metrics else ""


def means_note(results: Results) -> str:
    """For the end of a caption."""
    if results.repeats == 1:
        return ""
    return f" A figure with ± is the mean and standard deviation over {results.repeats} seeds."


def export_sentences(results: Results, point: Trial) -> list[str]:
    """Which model stands behind a mean."""
    if not point.repeats:
        return []
    model, rule = (
        results.model_of(point),
        " that meets the constraints on dev rows" * bool(results.constraints),
    )
    return [
        f"Figures are means over {results.repeats} seeds, ± their standard deviation.",
        f"An export gives one model: trial {model.number}, the first seed{rule}, whose own "
        f"{_figures(results, model)}.",
    ]


def setting_sentences(results: Results, model: Trial) -> list[str]:
    """What one seed's own figures must be read against."""
    if results.repeats == 1:
        return []
    point = results.point_of(model.number)
    opening = (
        f"Trial {model.number} is one of {results.repeats} seeds of its setting "
        f"(trials {numbers_text(point)}), and these figures are its own."
    )
    if not point.dev:
        return [f"{opening} Not every seed has scores, so the setting has no mean."]
    collapse = " Under some seed the setting predicts one class only." * point.one_class
    doubts = [f"Of the setting: {doubt}" for doubt in point.doubts if doubt not in model.doubts]
    return [f"{opening} Over all the seeds, {_figures(results, point)}.{collapse}", *doubts]


def _figures(results: Results, trial: Trial) -> str:
    split: Split = "test" if trial.test else "dev"
    parts = [
        f"{METRICS[metric].title} is {text}{METRICS[metric].unit.symbol}"
        for metric in headline_metrics(results.objectives)
        if (text := figure(trial, split, metric))
    ]
    return f"{split} {listed(parts)}"

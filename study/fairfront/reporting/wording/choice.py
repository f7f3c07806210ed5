"""How far a study has come, and which model it recommends or why there is none."""

from fairfront.core.methods import is_simple
from fairfront.core.results import Results
from fairfront.findings.no_model import Unmet, Unusable, why_no_model
from fairfront.reporting.formats import counted, listed, percent, subject
from fairfront.reporting.wording.conditions import export_sentences
from fairfront.reporting.wording.leakage import scale_sentences
from fairfront.spec.default_objectives import LABEL_ALONE, NO_GAP, NO_LABEL, NUMBER, RARE_CLASS, WIDE

_BECAUSE = {
    NUMBER: "the label is a number",
    NO_LABEL: "there is no label",
    WIDE: "a wide h is meant to serve other tasks too",
    RARE_CLASS: "the rarest class has {}% of the rows",
    LABEL_ALONE: "the label alone reveals the group at {}%",
    NO_GAP: "a class occurs in only one group of the dev rows, so that recall cannot be compared",
}
_STOPS = {
    "time_budget": "its `time_budget` was spent",
    "time_limit": "this run reached its `time_limit`",
    "callback": "a callback stopped it",
}
_UNUSABLE = {
    Unusable.NONE_COMPLETE: "No trial is complete",
    Unusable.ONE_CLASS: "Every complete trial predicts the same class for all rows",
    Unusable.UNDER_SOME_SEED: "No setting has, under every seed, a model that predicts more than one class",
}


def opening(results: Results, *, reason: bool) -> list[str]:
    if (trial := results.recommended) is None:
        return [*progress_sentences(results), no_model_text(why_no_model(results, results.constraints))]
    choice = (
        f"{subject(trial).capitalize()} ({trial.method}) is recommended{f', as {_reason(results)}' * reason}."
    )
    wins = is_simple(results.settings(trial)) and len(results.simple) < len(results.usable)
    choice += " A simple method wins: no network earns its place." * (wins and bool(trial.test))
    if trial is results.plain and len(results.front) > 1 and results.spec.get("max_cost") is not None:
        choice += " The front's other models cost over `max_cost`, or are no fairer beyond noise."
    return [*progress_sentences(results), " ".join([choice, *export_sentences(results, trial)])]


def objectives_text(results: Results) -> str | None:
    """Why the objectives are what they are, unless the user gave them."""
    if (reasons := results.objectives_reasons) is None:
        return None
    because = [_BECAUSE[name].format(percent(value)) for name, value in reasons.items()]
    why = listed(because) or "no class is rare, and nothing calls for others"
    return f"The objectives are {listed([metric.title for metric in results.goals])}, since {why}."


def no_model_text(why: Unusable | Unmet) -> str:
    if isinstance(why, Unusable):
        return f"{_UNUSABLE[why]}, so there is no model to choose."
    figures = ", ".join(f"{name} {value:.4f}" for name, value in why.figures.items())
    sentences = [
        f"No model meets {' and '.join(map(str, why.constraints))} on dev.",
        f"The nearest is {subject(why.nearest)}, with {figures}.",
        *(scale_sentences(why.scale) if why.scale else []),
    ]
    if why.few_attacked:
        sentences.append("With `quick_audit: false`, only the models with the full audit were attacked.")
    return " ".join(sentences)


def progress_sentences(results: Results) -> list[str]:
    if results.stopped_by and results.state != "running" and results.ended == len(results.trials):
        stopped = (
            f"The search stopped after {counted(results.ended, 'trial')}, since {_STOPS[results.stopped_by]}."
        )
        if results.state == "finished" or results.stopped_by == "time_limit":
            return [stopped]
    if results.state == "finished":
        return []
    state = "is still running" if results.state == "running" else "was interrupted"
    checks = ", and the final checks are not done" if results.ended >= results.trials_wanted else ""
    return [
        f"The study {state}: {results.ended:,} of {counted(results.trials_wanted, 'trial')} ended{checks}."
    ]


def _reason(results: Results) -> str:
    objectives = listed([metric.title for metric in results.goals])
    noun = "setting" if results.repeats > 1 else "model"
    if len(results.eligible) == 1:
        return f"the only {noun} to choose from"
    if len(results.front) == 1 or (len(results.goals) == 1 and results.recommended is results.front[0]):
        return f"the one with the best {objectives} on dev rows"
    if (max_cost := results.spec.get("max_cost")) is not None:
        kept = (
            f"{1 - max_cost:.0%} of the best one's {results.paid_in.metric.title}"
            + " above chance" * bool(results.paid_in.chance)
        )
        return f"the fairest {noun} on dev rows, within noise, of those that keep {kept}"
    return f"the best balance of {objectives} on dev rows among the front's {len(results.front)} {noun}s"

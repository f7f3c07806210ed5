"""Picks one model of a study, on dev scores alone. With `repeats`, it picks the setting by its means."""

from fairfront.core import leakage_constraints
from fairfront.core.pareto import Constraint, cost, task_objective
from fairfront.core.repeats import first_meeting
from fairfront.core.results import Results, Trial
from fairfront.reporting.display import percent
from fairfront.reporting.wording.leakage import column_sentences
from fairfront.reporting.wording.repeats import subject
from fairfront.system.commands import resume_command
from fairfront_train.errors import InputError
from fairfront_train.targets.classes.metrics import METRICS


def by_number(results: Results, number: int) -> Trial:
    if not 0 <= number < len(results.trials):
        raise InputError(f"The study has no trial {number}: it has {len(results.trials)}, counted from 0.")
    trial = results.trials[number]
    if trial.state == "pruned":
        raise InputError(f"Trial {number} has no model: it was stopped early, as it lagged behind the front.")
    if trial.state == "failed":
        retry = f"Retry with: {resume_command(results.folder, retry_failed=True)}"
        raise InputError(f"Trial {number} has no model: it is failed. {trial.failure}\n{retry}")
    if trial.state != "complete":
        raise InputError(f"Trial {number} has no model: it is {trial.state}.")
    return trial


def most_accurate(results: Results, constraints: list[Constraint]) -> Trial:
    """The model that is best at the task among those that meet these constraints and the study's own."""
    bounds = [*results.constraints, *constraints]
    meeting = [
        (point, model)
        for point in results.eligible
        if point.meets(bounds) and (model := first_meeting(results.seeds_of(point), bounds))
    ]
    if not meeting:
        raise InputError(_none_meets(results, bounds))
    measure = task_objective(results.objectives)
    on_front = {trial.number for trial in results.front}
    return min(
        meeting, key=lambda each: (cost(measure, each[0].dev[measure]), each[0].number not in on_front)
    )[1]


def recommended(results: Results) -> Trial:
    if results.recommended is None:
        raise InputError(_none_meets(results, results.constraints))
    return results.model_of(results.recommended)


def _none_meets(results: Results, constraints: list[Constraint]) -> str:
    if not results.usable:
        return "The study has no complete trial that predicts more than one class."
    nearest = min(results.usable, key=lambda trial: trial.violation(constraints))
    names = dict.fromkeys(["accuracy", *(constraint.key for constraint in constraints)])
    dev = nearest.figures("dev")
    figures = ", ".join(f"{name} {dev[name]:.4f}" for name in names if name in dev)
    context = ""
    if leakage_constraints.on_leakage(constraints):
        chance = f"A leakage of {percent(results.leakage_chance('dev'))}% is chance."
        context = " " + (" ".join(column_sentences(results, nearest, "dev")) or chance)
    if not results.attacks_every_trial and any(METRICS[c.metric].needs == "attackers" for c in constraints):
        context += " With `quick_audit: false`, only the models with the full audit were attacked."
    return (
        f"No model meets {' and '.join(map(str, constraints))} on dev. "
        f"The nearest is {subject(nearest)}, with {figures}.{context}"
    )

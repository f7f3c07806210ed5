"""Picks one model of a study, on dev scores alone. With `repeats`, it picks the setting by its means."""

from fairfront.core.pareto import Constraint, cost
from fairfront.core.repeats import first_meeting
from fairfront.core.results import Results, Trial
from fairfront.findings.no_model import why_no_model
from fairfront.reporting.wording.choice import no_model_text
from fairfront.reporting.wording.failures import retry_line
from fairfront_train.errors import InputError


def by_number(results: Results, number: int) -> Trial:
    if not 0 <= number < len(results.trials):
        raise InputError(f"The study has no trial {number}: it has {len(results.trials)}, counted from 0.")
    trial = results.trials[number]
    if trial.state == "pruned":
        raise InputError(f"Trial {number} has no model: it was stopped early, as it lagged behind the front.")
    if trial.state == "failed":
        raise InputError(f"Trial {number} has no model: it is failed. {trial.failure}\n{retry_line(results)}")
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
        raise InputError(no_model_text(why_no_model(results, bounds)))
    task, on_front = results.task_metric, {trial.number for trial in results.front}
    return min(
        meeting, key=lambda each: (cost(task, each[0].dev[task.name]), each[0].number not in on_front)
    )[1]


def recommended(results: Results) -> Trial:
    if results.recommended is None:
        raise InputError(no_model_text(why_no_model(results, results.constraints)))
    return results.model_of(results.recommended)

"""What follows the search: full audits of the front, fresh seeds for the finalists, and reference models."""

from collections.abc import Mapping
from dataclasses import replace

from fairfront.core import proxies, reference_models, repeats
from fairfront.core.methods import is_simple
from fairfront.core.pareto import cost
from fairfront.core.results import Results, Trial
from fairfront.core.tasks import Outcome, Task, task_key
from fairfront_train.scores import Scores


def pending(results: Results, done: Mapping[str, Outcome]) -> list[Task]:
    """The checks that are due now. The choice rests on dev scores alone."""
    if not any(trial.state == "complete" for trial in results.trials):
        return []
    baselines = _always_audited(results)
    if (wanted := results.spec.get("audit", "front")) != "front":
        baselines = [t for t in results.points if t.state == "complete" and (t.baseline or wanted == "all")]
    # A full audit can push a point off the front and bring another on, which is then due in its turn.
    audits = [
        Task("audit", t.number) for point in [*baselines, *results.front] for t in results.seeds_of(point)
    ]
    later = []
    if all(task.key in done for task in audits):
        seeds = range(results.spec["confirm_seeds"])
        later = proxies.wanted(results) + reference_models.due(results, done)
        later += [Task("retrain", t.number, repeat) for t in finalists(results) for repeat in seeds]
    due = {task.key: task for task in [Task("references"), *audits, *later] if task.key not in done}
    return list(due.values())


def _always_audited(results: Results) -> list[Trial]:
    return [trial for trial in (results.baseline, *results.simple) if trial]


def certain(results: Results, done: Mapping[str, Outcome]) -> list[Task]:
    """The checks that will be due whatever the running trials find. They can fill an idle worker."""
    if not any(trial.state == "complete" for trial in results.trials):
        return []
    due = [Task("references")]
    due += [Task("audit", t.number) for point in _always_audited(results) for t in results.seeds_of(point)]
    if (baseline := results.baseline) and not is_simple(results.settings(baseline)):
        due += [Task("retrain", baseline.number, repeat) for repeat in range(results.spec["confirm_seeds"])]
    return [task for task in due if task.key not in done]


def finalists(results: Results) -> list[Trial]:
    """The no-adversary baseline, the recommended point and the best point for each objective."""
    chosen = [results.baseline, results.recommended]
    for goal in results.goals:
        chosen.append(
            min(results.front, key=lambda trial: cost(goal, trial.steering[goal.name]), default=None)
        )
    # No seed changes a simple method.
    return list({t.number: t for t in chosen if t and not is_simple(results.settings(t))}.values())


def applied(results: Results, done: Mapping[str, Outcome]) -> Results:
    """The search's results with the finished checks worked in."""
    references = done.get(task_key("references"), Outcome()).scores
    results = replace(
        results, references=references, trials=[_checked(t, results, done) for t in results.trials]
    )
    results = replace(results, means=repeats.mean_trials(results))
    results = replace(results, proxies=proxies.measured(results, done))
    models, ablations = reference_models.finished(results, done)
    failed = _failed_checks(results, done)
    return replace(results, reference_models=models, ablations=ablations, failed_checks=failed)


def _failed_checks(results: Results, done: Mapping[str, Outcome]) -> dict[str, str]:
    """A reference model that was matched to a trial which is no longer recommended is not missed."""
    failed = {key: outcome.failure for key, outcome in done.items() if outcome.failure is not None}
    if not failed:
        return {}
    seeds = range(results.spec["confirm_seeds"])
    tasks = [Task("audit", trial.number) for trial in results.trials]
    tasks += [Task("references"), *reference_models.TREE_FOLDS, *reference_models.wanted(results)]
    tasks += proxies.wanted(results)
    tasks += [Task("retrain", trial.number, seed) for trial in results.trials for seed in seeds]
    return {str(task): failed[task.key] for task in tasks if task.key in failed}


def _checked(trial: Trial, results: Results, done: Mapping[str, Outcome]) -> Trial:
    if (audit := done.get(task_key("audit", trial.number))) is None or audit.failure is not None:
        return trial
    runs = (done.get(task_key("retrain", trial.number, n)) for n in range(results.spec["confirm_seeds"]))
    return replace(
        trial,
        dev_scores=Scores(**audit.scores["dev"]),
        test_scores=Scores(**audit.scores["test"]),
        retrained=[run.scores["test"]["metrics"] for run in runs if run and run.failure is None],
    )

"""What follows the search: full audits of the front, fresh seeds for the finalists, and their verdicts."""

import math
from collections.abc import Mapping
from dataclasses import replace
from statistics import fmean

from fairfront.core import leakage_constraints, reference_models, repeats
from fairfront.core.pareto import cost
from fairfront.core.results import Results, Trial, near_chance
from fairfront.core.tasks import Outcome, Task, task_key
from fairfront_train.scores import Scores
from fairfront_train.targets.classes.metrics import METRICS

_WORST_CALIBRATION = 0.05


def pending(results: Results, done: Mapping[str, Outcome]) -> list[Task]:
    """The checks that are due now. The choice rests on dev scores alone."""
    if not any(trial.state == "complete" for trial in results.trials):
        return []
    baselines = [results.baseline] if results.baseline else []
    if results.spec.get("audit") == "baselines":
        baselines = [trial for trial in results.points if trial.baseline and trial.state == "complete"]
    # A full audit can push a point off the front and bring another on, which is then due in its turn.
    audits = [
        Task("audit", t.number) for point in [*baselines, *results.front] for t in results.seeds_of(point)
    ]
    later = []
    if all(task.key in done for task in audits):
        seeds = range(results.spec["confirm_seeds"])
        later = reference_models.due(results, done)
        later += [Task("retrain", t.number, repeat) for t in finalists(results) for repeat in seeds]
    due = {task.key: task for task in [Task("references"), *audits, *later] if task.key not in done}
    return list(due.values())


def certain(results: Results, done: Mapping[str, Outcome]) -> list[Task]:
    """The checks that will be due whatever the running trials find. They can fill an idle worker."""
    if not any(trial.state == "complete" for trial in results.trials):
        return []
    due = [Task("references")]
    if baseline := results.baseline:
        due += [Task("audit", trial.number) for trial in results.seeds_of(baseline)]
        due += [Task("retrain", baseline.number, repeat) for repeat in range(results.spec["confirm_seeds"])]
    return [task for task in due if task.key not in done]


def finalists(results: Results) -> list[Trial]:
    """The no-adversary baseline, the recommended point and the best point for each objective."""
    chosen = [results.baseline, results.recommended]
    for name in results.objectives:
        chosen.append(min(results.front, key=lambda trial: cost(name, trial.dev[name]), default=None))
    return list({trial.number: trial for trial in chosen if trial}.values())


def applied(results: Results, done: Mapping[str, Outcome]) -> Results:
    """The search's results with the finished checks worked in."""
    references = done.get(task_key("references"), Outcome()).scores
    results = replace(
        results, references=references, trials=[_checked(t, results, done) for t in results.trials]
    )
    means = [_with_doubts(mean, results, done) for mean in repeats.mean_trials(results)]
    results = replace(results, means=means)
    models = reference_models.finished(results, done)
    return replace(results, reference_models=models, failed_checks=_failed_checks(results, done))


def _failed_checks(results: Results, done: Mapping[str, Outcome]) -> dict[str, str]:
    """A reference model that was matched to a trial which is no longer recommended is not missed."""
    failed = {key: outcome.failure for key, outcome in done.items() if outcome.failure is not None}
    if not failed:
        return {}
    seeds = range(results.spec["confirm_seeds"])
    tasks = [Task("audit", trial.number) for trial in results.trials]
    tasks += [Task("references"), *reference_models.TREE_FOLDS, *reference_models.wanted(results)]
    tasks += [Task("retrain", trial.number, seed) for trial in results.trials for seed in seeds]
    return {str(task): failed[task.key] for task in tasks if task.key in failed}


def _checked(trial: Trial, results: Results, done: Mapping[str, Outcome]) -> Trial:
    if (audit := done.get(task_key("audit", trial.number))) is None:
        return trial
    if audit.failure is None:
        retrainings = _retrainings(trial, results, done)
        trial = replace(
            trial,
            dev_scores=Scores(**audit.scores["dev"]),
            test_scores=Scores(**audit.scores["test"]),
            retrained=[run.scores["test"]["metrics"] for run in retrainings if run.failure is None],
        )
    return _with_doubts(trial, results, done)


def _retrainings(trial: Trial, results: Results, done: Mapping[str, Outcome]) -> list[Outcome]:
    keys = [task_key("retrain", trial.number, repeat) for repeat in range(results.spec["confirm_seeds"])]
    return [done[key] for key in keys if key in done]


def _with_doubts(trial: Trial, results: Results, done: Mapping[str, Outcome]) -> Trial:
    audits = [done.get(task_key("audit", seed.number), Outcome()) for seed in results.seeds_of(trial)]
    failures = [f"Its full audit failed: {audit.failure}" for audit in audits if audit.failure is not None]
    failures = failures or [
        f"Training with a fresh seed failed: {run.failure}"
        for run in _retrainings(trial, results, done)
        if run.failure
    ]
    return replace(trial, doubts=[*doubts(trial, results), *dict.fromkeys(failures)])


def doubts(trial: Trial, results: Results) -> list[str]:
    """The ways in which a point's figures flatter it, beyond what sampling explains."""
    if trial.test_scores is None:
        return []
    found = ["It predicts one class for every test row."] if trial.test_scores.one_class else []
    if near_chance(trial.dev, results.classes):
        found.append(
            f"It has hardly learnt the task: its balanced accuracy is {trial.dev['balanced_accuracy']:.1%}."
        )
    elif weak := [seed for seed in results.seeds_of(trial) if near_chance(seed.dev, results.classes)]:
        found.append(f"It has hardly learnt the task under {len(weak)} of its {len(trial.repeats)} seeds.")
    if results.misses_rate(trial):
        found.append(
            f"Too many rows have equal scores for it to select {results.spec['select_rate']:.1%} of them. "
            f"Its gaps are those of selecting {trial.test_scores.selection_rate:.1%} on test."
        )
    for constraint in results.constraints:
        if trial.meets([constraint]) and not constraint.holds(on_test := trial.figures("test")):
            value = on_test.get(constraint.key, math.nan)
            found.append(f"It breaks {constraint} on test, at {METRICS[constraint.metric].unit.text(value)}.")
    found += leakage_constraints.column_breaches(trial, results.constraints)
    if trial.test_scores.intervals.get("ece", [0])[0] > _WORST_CALIBRATION:
        error = METRICS["ece"].unit.text(trial.test["ece"])
        found.append(f"Its probabilities are off: its calibration error is {error} on test.")
    sizes = results.data["splits"]
    # Dev is a sample too, so the difference of the two varies √2 times as much as either.
    # Folds hold more rows, and so add less.
    spread = math.sqrt(1 + (sizes["test"] / (sizes["train"] + sizes["dev"]) if results.folds else 1))
    for name in results.objectives:
        dev, test, unit = trial.dev[name], trial.test[name], METRICS[name].unit
        low, high = trial.test_scores.intervals[name]
        margin = (high - low) / 2
        # A difference of less than one point is no reason for doubt, however narrow the interval.
        if cost(name, test) - cost(name, dev) > max(spread * margin, unit.point):
            found.append(f"Its {name} is {unit.text(test)} on test, against {unit.text(dev)} on dev.")
        if trial.retrained:
            mean = fmean(run[name] for run in trial.retrained)
            if cost(name, mean) - cost(name, test) > max(margin, unit.point):
                found.append(
                    f"With fresh seeds its {name} averages {unit.text(mean)} on test, not {unit.text(test)}."
                )
    return found

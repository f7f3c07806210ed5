"""The models that stand beside a front so that it is not flattered: an incumbent, trees and a control."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from fairfront.core.repeats import averaged
from fairfront.core.results import CONTROL, FAIR_TREES, INCUMBENT, PLAIN_TREES, ReferenceModel, Results
from fairfront.core.tasks import Outcome, Task
from fairfront_train.datasets.estimates import FOLDS
from fairfront_train.methods.base import NO_ERASER, PENALTIES
from fairfront_train.scores import Scores

TREE_FOLDS = [Task("trees", fold) for fold in range(FOLDS)]
_NAMES = {"plain_trees": PLAIN_TREES, "fair_trees": FAIR_TREES, "control": CONTROL, "incumbent": INCUMBENT}
_OF_TREES = ("plain_trees", "fair_trees")


def wanted(results: Results) -> list[Task]:
    """The fair rule and the control are each matched to the recommended point, the control seed by seed."""
    tasks = [Task("incumbent")] if results.spec.get("incumbent") else []
    if not results.spec.get("reference_models"):
        return tasks
    tasks += [Task("plain_trees")] if results.suits_trees else []
    if (trial := results.recommended) is not None:
        tasks += [Task("fair_trees", trial.number)] if results.suits_trees else []
        if uses_removal(results.settings(trial)):
            tasks += [Task("control", seed.number) for seed in results.seeds_of(trial)]
    return tasks


def due(results: Results, done: Mapping[str, Outcome]) -> list[Task]:
    """Those that can start now. The trees' own tasks wait for the folds."""
    tasks = wanted(results)
    if any(task.kind in _OF_TREES for task in tasks) and any(fold.key not in done for fold in TREE_FOLDS):
        return [*TREE_FOLDS, *(task for task in tasks if task.kind not in _OF_TREES)]
    return tasks


def finished(results: Results, done: Mapping[str, Outcome]) -> list[ReferenceModel]:
    models = []
    for task in wanted(results):
        if (outcome := done.get(task.key)) is not None:
            scores: dict[str, Any] = {
                f"{split}_scores": Scores(**own) for split, own in outcome.scores.items()
            }
            matched = None if task.kind in ("plain_trees", "incumbent") else task.number
            models.append(ReferenceModel(name_of(task), matched, outcome.failure, **scores))
    return _with_one_control(models, results) if results.repeats > 1 else models


def _with_one_control(models: list[ReferenceModel], results: Results) -> list[ReferenceModel]:
    """One unlucky control would flatter removal, so it is the mean of all, once they have ended."""
    controls = [model for model in models if model.name == CONTROL]
    others = [model for model in models if model.name != CONTROL]
    if len(controls) < results.repeats or (point := results.recommended) is None:
        return others
    failure = next((control.failure for control in controls if control.failure is not None), None)
    mean = ReferenceModel(CONTROL, point.number, failure, repeats=point.repeats)
    return [*others, replace(mean, **averaged(controls))]


def name_of(task: Task) -> str:
    return _NAMES[task.kind]


def without_removal(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The control's settings: the same inputs, width and levels, and nothing that acts on the attribute."""
    weights = {f"lambda_{name}": 0.0 for name in PENALTIES}
    return {**settings, **weights, "k": 0, "eraser": NO_ERASER, "reweight": "none"}


def uses_removal(settings: Mapping[str, Any]) -> bool:
    return any(settings.get(name, value) != value for name, value in without_removal({}).items())

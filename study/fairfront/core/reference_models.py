"""The models that stand beside a front so that it is not flattered: an incumbent, trees and a control."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from fairfront.core.methods import FAIR_TREES, PLAIN_TREES, REPAIR, is_simple, removal_parts
from fairfront.core.repeats import averaged
from fairfront.core.results import CONTROL, INCUMBENT, ReferenceModel, Results
from fairfront.core.tasks import Outcome, Task
from fairfront_train.datasets.estimates import FOLDS
from fairfront_train.scores import Scores

TREE_FOLDS = [Task("trees", fold) for fold in range(FOLDS)]
_NAMES = {
    "plain_trees": PLAIN_TREES,
    "fair_trees": FAIR_TREES,
    "control": CONTROL,
    "incumbent": INCUMBENT,
    "repair": REPAIR,
}
_OF_TREES = ("plain_trees", "fair_trees")


def wanted(results: Results) -> list[Task]:
    """All but the incumbent and the plain trees are matched to the recommended point, if it is a network."""
    tasks = [Task("incumbent")] if results.spec.get("incumbent") else []
    if not results.spec.get("reference_models"):
        return tasks
    if results.suits_trees and not any(trial.method == PLAIN_TREES for trial in results.usable):
        tasks.append(Task("plain_trees"))
    if results.response:
        plain = (
            trial
            for trial in (*results.simple, results.baseline)
            if trial and not removal_parts(results.settings(trial))
        )
        best = max(plain, key=lambda trial: results.paid_in.of(trial.dev), default=None)
        tasks += [Task("repair", best.number)] if best else []
    if (trial := results.recommended) is not None and not is_simple(results.settings(trial)):
        tasks += [Task("fair_trees", trial.number)] if results.suits_trees and not results.response else []
        parts = len(removal_parts(results.settings(trial)))
        for seed in results.seeds_of(trial) if parts else ():
            # With no label, the control would be the input, which is a baseline.
            tasks += [Task("control", seed.number)] * results.has_label
            # Without its only part, a model is its control. A finished older study stays finished.
            if parts > results.has_label and results.spec.get("max_cost") is not None:
                tasks += [Task("ablation", seed.number, part) for part in range(parts)]
    return tasks


def due(results: Results, done: Mapping[str, Outcome]) -> list[Task]:
    """Those that can start now. The trees' own tasks wait for the folds."""
    tasks = wanted(results)
    if any(task.kind in _OF_TREES for task in tasks) and any(fold.key not in done for fold in TREE_FOLDS):
        return [*TREE_FOLDS, *(task for task in tasks if task.kind not in _OF_TREES)]
    return tasks


def finished(
    results: Results, done: Mapping[str, Outcome]
) -> tuple[list[ReferenceModel], list[ReferenceModel]]:
    """The reference models that have ended, and the ablations."""
    seeds: dict[tuple[bool, str], list[ReferenceModel | None]] = defaultdict(list)
    for task in wanted(results):
        name, outcome = name_of(task, results), done.get(task.key)
        scores: dict[str, Any] = {
            f"{s}_scores": Scores(**own) for s, own in (outcome or Outcome()).scores.items()
        }
        matched = None if task.kind in ("plain_trees", "incumbent") else task.number
        seeds[task.kind == "ablation", name].append(
            ReferenceModel(name, matched, outcome.failure, **scores) if outcome else None
        )
    found: tuple[list[ReferenceModel], list[ReferenceModel]] = [], []
    for (is_ablation, _), own in seeds.items():
        if len(ended := list(filter(None, own))) == len(own):
            found[is_ablation].append(_mean(ended, results) if len(ended) > 1 else ended[0])
    return found


def _mean(seeds: list[ReferenceModel], results: Results) -> ReferenceModel:
    """One unlucky control would flatter removal, so with `repeats` it is the mean of all."""
    point = results.recommended
    assert point is not None
    failure = next((seed.failure for seed in seeds if seed.failure is not None), None)
    return ReferenceModel(seeds[0].name, point.number, failure, repeats=point.repeats, **averaged(seeds))


def name_of(task: Task, results: Results) -> str:
    if task.kind == "ablation":
        return list(removal_parts(results.settings(results.trials[task.number])))[task.repeat]
    return _NAMES[task.kind]


def without(settings: Mapping[str, Any], part: int | None = None) -> dict[str, Any]:
    """The same inputs, width and levels, without one part that acts on the attribute, or without all."""
    changes = list(removal_parts(settings).values())
    taken = changes if part is None else [changes[part]]
    return {**settings, **{name: value for change in taken for name, value in change.items()}}

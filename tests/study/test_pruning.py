"""Stopping hopeless trials: the rule, the rough attacker, and a real study that prunes."""

import json
from dataclasses import asdict, replace

import numpy as np
import pytest
import torch
from sklearn.linear_model import Ridge

from fairfront.core.tasks import Outcome, Task
from fairfront.search import pruning
from fairfront.search.schedule import Schedule
from fairfront.spec.schema import validate
from fairfront.store.artifacts import ArtifactStore
from fairfront.store.record import StudyRecord
from fairfront_train import trial
from fairfront_train.errors import InputError
from fairfront_train.training import intermediate
from tests.support import small
from tests.support.attackers import brief_attackers
from tests.support.metrics import constraints_of, metrics

OBJECTIVES = metrics("accuracy", "leakage")
RUNGS = len(pruning.RUNGS)


def seen(accuracy, leakage):
    return {"accuracy": accuracy, "leakage": leakage}


def reference_trials(*points):
    return pruning.reference_for(OBJECTIVES, [[point] * RUNGS for point in points])


def finished(point, one_class=False):
    return Outcome(
        scores={"dev": {"suite": "quick", "metrics": point, "one_class": one_class}},
        intermediate_metrics=[point] * RUNGS,
    )


STRONG = [seen(0.9, 0.6), seen(0.92, 0.7)]


def test_a_trial_beaten_in_every_objective_is_pruned_and_one_that_may_win_on_leakage_is_not():
    assert pruning.should_prune([seen(0.7, 0.8)], reference_trials(*STRONG))
    assert not pruning.should_prune([seen(0.7, 0.8)], reference_trials())
    assert not pruning.should_prune([seen(0.7, 0.605)], reference_trials(*STRONG))
    for rung in range(1, RUNGS + 1):
        assert not pruning.should_prune([seen(0.5, 0.59)] * rung, reference_trials(*STRONG))
        assert not pruning.should_prune([seen(0.95, 0.99)] * rung, reference_trials(*STRONG))


def test_a_trial_is_compared_with_its_references_at_the_same_rung():
    late = [[seen(0.5, 0.9), *[point] * (RUNGS - 1)] for point in STRONG]
    slow = pruning.reference_for(OBJECTIVES, late)
    assert not pruning.should_prune([seen(0.7, 0.8)], slow)
    assert pruning.should_prune([seen(0.7, 0.8)] * 2, slow)


def test_a_trial_that_could_not_stand_on_the_front_is_no_reference():
    outcomes = {
        0: finished(seen(0.9, 0.5), one_class=True),
        1: finished(seen(0.7, 0.5)),
        2: Outcome(failure="Diverged"),
        3: Outcome(pruned=True, intermediate_metrics=[seen(0.9, 0.5)]),
        4: finished(seen(0.85, 0.7)),
    }
    assert pruning.choose_reference_trials(outcomes, OBJECTIVES, []) == [1, 4]
    assert pruning.choose_reference_trials(outcomes, OBJECTIVES, constraints_of("accuracy>=0.8")) == [4]


@pytest.mark.parametrize("objectives", [OBJECTIVES, metrics("leakage")])
def test_the_chosen_references_decide_as_all_earlier_trials_would(objectives):
    rng = np.random.default_rng(0)

    def curve():
        return [seen(*rng.uniform(0.5, 1, 2).round(2).tolist()) for _ in range(RUNGS)]

    outcomes = {
        number: replace(finished(seen(0.8, 0.6)), intermediate_metrics=curve()) for number in range(80)
    }
    chosen = pruning.choose_reference_trials(outcomes, objectives, [])
    few, every = (
        pruning.reference_for(objectives, [outcomes[n].intermediate_metrics for n in numbers])
        for numbers in (chosen, outcomes)
    )
    trials = [curve()[: 1 + index % RUNGS] for index in range(200)]
    verdicts = [pruning.should_prune(intermediate_metrics, few) for intermediate_metrics in trials]
    assert verdicts == [pruning.should_prune(intermediate_metrics, every) for intermediate_metrics in trials]
    assert len(chosen) < 60
    assert set(verdicts) == {True, False}


def test_the_closed_form_equals_leaving_each_row_out():
    rng = np.random.default_rng(0)
    x, groups = rng.normal(size=(30, 5)), rng.permutation(np.repeat([0, 1, 2], [15, 10, 5]))
    counts = np.bincount(groups)
    weights, targets = 1 / (3 * counts[groups]), np.eye(3)[groups] - 1 / 3
    plain = [
        Ridge(alpha=0.01, fit_intercept=False)
        .fit(np.delete(x, row, 0), np.delete(targets, row, 0), np.delete(weights, row))
        .predict(x[[row]])[0]
        for row in range(30)
    ]
    fast = intermediate.left_out_predictions(*map(torch.tensor, (x, groups, counts)))
    np.testing.assert_allclose(fast, plain, atol=1e-6)


def test_the_rough_attacker_finds_a_faint_bent_attribute_and_nothing_in_noise_or_a_constant():
    rng = np.random.default_rng(0)
    h = rng.normal(size=(2000, 4)).astype(np.float32)
    groups = (h[:, 0] * h[:, 1] > 0.3).astype(np.int64)
    assert intermediate.rough_leakage(h * np.float32([1e-3, 1, 1, 1]), groups) > 0.85
    assert intermediate.rough_leakage(h, rng.permutation(groups)) < 0.54
    assert intermediate.rough_leakage(np.ones_like(h), groups) == 0.5


def test_an_objective_that_no_rung_can_estimate_is_refused():
    keys = small.keys(data="data.csv", objectives=["accuracy", "leakage_output"])
    with pytest.raises(InputError, match="leakage_output is not known until"):
        validate(keys | {"prune": True})
    assert not validate(keys).prune


# The first three learn the task to different degrees. With no learning rate, the others never do.
SPACE = {
    "k": 0,
    "width": 3,
    "hidden": 16,
    "epochs": 4,
    "min_epoch_steps": 8,
    "lr": [1e-9, 0.02],
    "baselines": {
        "no adversary": {"lr": 0.02},
        "slower": {"lr": 0.004},
        "slowest": {"lr": 0.002},
        "idle": {"lr": 1e-9},
    },
    "starts": [{"lr": 1e-9, "dropout": 0.1}],
    "dropout": [0.0, 0.1],
}
KEYS = {"space": SPACE, "trials": 5, "objectives": ["accuracy", "auc"]}


@pytest.fixture(scope="module")
def pruned(tmp_path_factory):
    folder = small.create(tmp_path_factory.mktemp("pruned"), prune=True, **KEYS).folder
    with brief_attackers():
        return folder, small.work_through(folder, most=5)


def test_a_pruned_trial_counts_but_has_no_scores_and_a_baseline_is_never_pruned(pruned):
    folder, _ = pruned
    record = StudyRecord.open(folder)
    results = record.results()
    assert [t.state for t in results.trials] == ["complete"] * 4 + ["pruned"]
    assert (results.trials[4].dev, len(results.trials[4].curves["dev_loss"])) == ({}, 2)
    assert results.trials[4] not in results.front
    assert Schedule(record).start_next().kind != "search"


def test_a_rung_reads_the_tasks_metrics_exactly_and_leaves_training_as_it_was(pruned):
    folder, tasks = pruned
    record = StudyRecord.open(folder)
    outcome, model = record.trial_records()[1].outcome, record.storage.load_model(1)
    assert outcome.intermediate_metrics[-1] == {
        name: outcome.scores["dev"]["metrics"][name] for name in KEYS["objectives"]
    }
    plain = small.worker_for(record).perform(replace(tasks[1], reference_trials=None))
    record.storage.remove_checkpoint(tasks[1].key)
    assert (plain.intermediate_metrics, plain.curves, plain.scores) == ([], outcome.curves, outcome.scores)
    assert record.storage.load_model(1) == model


@pytest.mark.parametrize(("number", "checkpoints"), [(1, 3), (1, 4), (4, 1)])
def test_a_task_killed_between_rungs_ends_as_if_it_had_not_been(pruned, number, checkpoints):
    folder, tasks = pruned
    record = StudyRecord.open(folder)
    worker, task = small.worker_for(record), Task(**json.loads(json.dumps(asdict(tasks[number]))))
    with small.killed_at(ArtifactStore, "save_checkpoint", checkpoints, after=True):
        worker.perform(task)
    again = worker.perform(task)
    record.storage.remove_checkpoint(task.key)
    assert replace(again, seconds=0) == replace(record.trial_records()[number].outcome, seconds=0)


def test_a_task_taken_up_again_keeps_its_references_though_better_trials_have_finished_since(tmp_path):
    record = small.create(
        tmp_path, space=small.SPACE | {"baselines": {}}, objectives=["accuracy", "leakage"], prune=True
    )
    schedule = Schedule(record)
    schedule.finish(schedule.start_next().key, finished(seen(0.7, 0.7) | {"balanced_accuracy": 0.7}))
    slow, quick = schedule.start_next(), schedule.start_next()
    schedule.finish(quick.key, finished(seen(0.9, 0.5) | {"balanced_accuracy": 0.9}))
    assert len(slow.reference_trials["intermediate_metrics"]) == 1
    assert Schedule(StudyRecord.open(record.folder)).start_next() == slow
    assert schedule.start_next().reference_trials != slow.reference_trials


def test_training_that_ends_early_passes_all_its_rungs(pruned):
    record = StudyRecord.open(pruned[0])
    settings = trial.TrainSettings(k=0, lr=1e-9, epochs=50, patience=1, min_epoch_steps=1)
    rungs = trial.Rungs(pruning.rung_epochs(50), lambda _: False)
    _, curves = trial.train(
        small.worker_for(record).dataset,
        settings,
        seed=0,
        device="cpu",
        checkpoint=None,
        save_checkpoint=lambda _: None,
        rungs=rungs,
    )
    assert len(curves["dev_loss"]) < rungs.epochs[0]
    assert len(rungs.metrics) == RUNGS

"""The search and its checks, over made-up scores on the real record and the real Optuna."""

import math
from statistics import fmean

import pytest

from fairfront.core.tasks import Outcome
from fairfront.errors import StudyError
from fairfront.findings.cautions import EasyAccuracy, cautions
from fairfront.findings.doubts import Breach, Decline, FailedCheck, NearChance, doubts
from fairfront.search.schedule import Schedule
from fairfront.store.record import StudyRecord
from tests.support import small
from tests.support.metrics import TABLE, constraints_of

LINE = {"lambda_adv": {"low": 0.0, "high": 1.0}, "baselines": {}}


def scored(accuracy=0.8, gap=0.1, leakage=0.6, one_class=False, balanced=0.8):
    metrics = {"accuracy": accuracy, "gap": gap, "leakage": leakage, "balanced_accuracy": balanced}
    intervals = {name: [value - 0.01, value + 0.01] for name, value in metrics.items()}
    return {"suite": "full", "metrics": metrics, "intervals": intervals, "one_class": one_class}


def outcome(test=None, **dev):
    return Outcome(scores={"dev": scored(**dev), "test": scored(**dev | (test or {}))})


def play(record, answer):
    schedule, tasks = Schedule(record), []
    while task := schedule.start_next():
        tasks.append(task)
        schedule.finish(task.key, Outcome() if task.kind == "references" else answer(task))
    return tasks


def late_lambdas(record, answer):
    play(record, lambda task: answer(task.settings["lambda_adv"]))
    return [trial.params["lambda_adv"] for trial in record.results().trials[15:]]


def test_a_constraint_steers_the_sampler_and_binds_the_front(tmp_path):
    def answer(x):
        return outcome(accuracy=1 - x, leakage=1 - x / 2)

    keys = {"space": LINE, "trials": 30, "objectives": ["leakage"]}
    bound = small.create(tmp_path / "bound", constraints=["accuracy>=0.7"], **keys)
    assert fmean(late_lambdas(small.create(tmp_path / "free", **keys), answer)) > 0.7
    assert fmean(late_lambdas(bound, answer)) < 0.45
    assert [0.7 <= trial.dev["accuracy"] < 0.8 for trial in bound.results().front] == [True]


@pytest.mark.parametrize("bad", [Outcome(failure="Diverged"), outcome(leakage=0.5, one_class=True)])
def test_the_sampler_leaves_a_region_that_fails_or_predicts_one_class(tmp_path, bad):
    record = small.create(tmp_path, space=LINE, trials=30, objectives=["leakage"])
    late = late_lambdas(record, lambda x: bad if x > 0.4 else outcome(leakage=0.9 - x / 2))
    assert fmean(late) < 0.5
    assert [trial.params["lambda_adv"] <= 0.4 for trial in record.results().front] == [True]


def test_a_model_with_a_kernel_penalty_is_not_named_after_the_papers_methods(tmp_path):
    baselines = {"a": {"k": 1}, "b": {"k": 1, "lambda_mmd": 1.0}, "c": {"k": 0, "lambda_mmd": 1.0}}
    record = small.create(tmp_path, space={"baselines": baselines}, trials=3)
    play(record, lambda _: outcome())
    assert [trial.method for trial in record.results().trials] == [
        "single adversary",
        "adversary + MMD",
        "MMD",
    ]


def test_a_model_near_chance_is_avoided_marked_and_not_recommended_however_good_it_looks(tmp_path):
    record = small.create(tmp_path, space=LINE, trials=30, objectives=["accuracy", "leakage"])
    flattering = outcome(accuracy=0.5, leakage=0.5, balanced=0.51)
    late = late_lambdas(
        record, lambda x: flattering if x > 0.4 else outcome(accuracy=0.51, leakage=0.9 - x / 2)
    )
    results = record.results()
    assert fmean(late) < 0.5
    assert (results.recommended.dev["balanced_accuracy"], doubts(results, results.recommended)) == (0.8, [])
    assert doubts(results, results.front[-1]) == [NearChance(TABLE["balanced_accuracy"], 0.51)]
    assert EasyAccuracy in map(type, cautions(results, results.recommended))


def test_a_small_discrete_space_is_covered_before_anything_repeats(tmp_path):
    record = small.create(tmp_path, space={"k": [1, 2, 3], "width": [2, 4], "baselines": {}}, trials=6)
    play(record, lambda _: outcome())
    assert len({tuple(trial.params.items()) for trial in record.results().trials}) == 6


def test_a_point_that_the_full_audit_exposes_gives_way_to_the_next(tmp_path):
    def answer(task):
        quick = [0.8, 0.55, 0.6, 0.7][task.number]
        return outcome(leakage=0.9 if task.number == 1 and task.kind != "search" else quick)

    record = small.create(tmp_path, trials=4, confirm_seeds=2)
    tasks = play(record, answer)
    assert [task.number for task in tasks if task.kind == "audit"] == [0, 1, 2]
    assert [task.number for task in tasks if task.kind == "retrain"] == [0, 0, 2, 2]
    assert len({task.seed for task in tasks if task.kind in ("search", "retrain")}) == 8
    results = record.results()
    assert [(trial.number, doubts(results, trial)) for trial in results.front] == [(2, [])]


@pytest.mark.parametrize(
    ("test", "retrained", "doubt"),
    [
        ({"leakage": 0.61}, outcome(leakage=0.615), None),
        ({"leakage": 0.5}, outcome(leakage=0.5), None),
        ({"leakage": 0.65}, outcome(leakage=0.65), Decline(TABLE["leakage"], 0.6, 0.65)),
        ({}, outcome(gap=0.2), Decline(TABLE["gap"], 0.1, 0.2, fresh_seeds=True)),
        (
            {"accuracy": 0.794},
            outcome(),
            Breach(*constraints_of("accuracy>=0.795"), TABLE["accuracy"], 0.794),
        ),
        ({}, Outcome(failure="Diverged"), FailedCheck("Diverged", fresh_seed=True)),
    ],
)
def test_a_point_that_does_not_hold_up_is_marked(tmp_path, test, retrained, doubt):
    record = small.create(tmp_path, trials=1, confirm_seeds=2, constraints=["accuracy>=0.795"])
    play(record, lambda task: retrained if task.kind == "retrain" else outcome(test))
    results = record.results()
    assert doubts(results, results.recommended) == ([doubt] if doubt else [])


def test_a_study_whose_first_trials_all_fail_stops_and_says_why(tmp_path):
    record = small.create(tmp_path, trials=50)
    with pytest.raises(StudyError, match="5 × ValueError: no good"):
        play(record, lambda _: Outcome(failure="ValueError: no good"))
    assert len(record.trial_records()) == 5


def test_retry_failed_reruns_just_the_failed_trials_under_their_own_numbers(tmp_path):
    record = small.create(tmp_path, trials=7)
    play(record, lambda task: Outcome(failure="full") if task.number in (1, 5) else outcome())
    before = record.results().trials
    Schedule(record).retry_failed()
    tasks = play(StudyRecord.open(record.folder), lambda _: outcome())
    after = record.results().trials
    assert [task.number for task in tasks if task.kind == "search"] == [1, 5]
    assert [(t.number, t.state, t.params) for t in after] == [
        (t.number, "complete", t.params) for t in before
    ]


def test_a_lost_worker_is_retried_a_bounded_number_of_times_and_teaches_nothing(tmp_path):
    def next_after(name, lose):
        record = small.create(tmp_path / name, space=LINE, trials=13, max_retries=2, objectives=["leakage"])
        schedule = Schedule(record)
        for _ in range(11):
            task = schedule.start_next()
            schedule.finish(task.key, outcome(leakage=0.5 + abs(task.settings["lambda_adv"] - 0.5)))
        task = schedule.start_next()
        if lose:
            for _ in range(2):
                assert schedule.lose(task.key, "node lost") is None
                assert schedule.start_next() == task
        failure = schedule.lose(task.key, "node lost") if lose else Outcome(failure="Diverged")
        schedule.finish(task.key, failure)
        return record.results().trials[-1].failure, schedule.start_next().settings["lambda_adv"]

    (reason, after_loss), (_, after_own_error) = next_after("lost", True), next_after("own", False)
    assert reason == "Its worker died 3 times: node lost"
    assert not math.isclose(after_loss, after_own_error)


def test_after_the_time_limit_no_trial_starts_but_the_front_is_audited(tmp_path):
    record = small.create(tmp_path, trials=9, time_limit=1e-9)
    assert [(task.kind, task.number) for task in play(record, lambda _: outcome())] == [
        ("search", 0),
        ("references", 0),
        ("audit", 0),
    ]
    assert record.results().state == "interrupted"

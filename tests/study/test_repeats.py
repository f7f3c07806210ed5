"""`repeats`: a setting is judged by the mean of its seeds."""

import json
import random
from dataclasses import asdict
from statistics import fmean, median, stdev

import pytest
from scipy import stats

import fairfront
from fairfront.core.means import deviations, mean_scores
from fairfront.core.results import CONTROL
from fairfront.core.tasks import Outcome
from fairfront.exporting import selection
from fairfront.findings import doubts
from fairfront.findings.differences import Verdict, differences
from fairfront.remote.protocol import results_from_json
from fairfront.search.schedule import Schedule
from fairfront.search.searcher import Searcher
from fairfront.spec.space import build_space
from fairfront.store.schema import TrialPlan, TrialRecord
from fairfront_train.errors import InputError
from fairfront_train.scores import Scores
from tests.support import small
from tests.support.made_up import change, outcome, play
from tests.support.metrics import TWO_CLASSES, constraints_of, metrics

GRID = {"sampler": "grid", "repeats": 3, "space": {"k": [1, 2], "baselines": {}}, "objectives": ["accuracy"]}


def study(folder, accuracies, **keys):
    record = small.create(folder, **GRID | keys)

    def answer(task):
        given = accuracies[task.number]
        return given if isinstance(given, Outcome) else outcome(accuracy=given)

    return record, play(record, answer)


def test_means_and_spreads_are_those_of_the_standard_library():
    rng = random.Random(0)
    seeds = [
        Scores(
            suite,
            {"gap": rng.random(), "leakage_bound": rng.random()},
            draws={"gap": [rng.random() for _ in range(5)]},
            by_group={"a": {"rows": 7, "accuracy": rng.random()}},
            attackers={"both": rng.random(), suite: 0.5},
        )
        for suite in ("full", "quick", "full")
    ]
    mean, gaps = mean_scores(seeds), [seed.metrics["gap"] for seed in seeds]
    assert mean.metrics == {
        "gap": fmean(gaps),
        "leakage_bound": max(s.metrics["leakage_bound"] for s in seeds),
    }
    assert deviations([seed.metrics for seed in seeds]) == {"gap": pytest.approx(stdev(gaps))}
    assert mean.draws["gap"] == [fmean(seed.draws["gap"][i] for seed in seeds) for i in range(5)]
    assert mean.by_group == {"a": {"rows": 7, "accuracy": fmean(s.by_group["a"]["accuracy"] for s in seeds)}}
    assert (mean.suite, list(mean.attackers)) == ("quick", ["both"])


def test_the_best_mean_wins_over_a_lucky_seed_and_all_its_seeds_are_audited(tmp_path):
    record, tasks = study(tmp_path, [0.6, 0.99, 0.6, 0.78, 0.8, 0.85], reference_models=True)
    searches = [task for task in tasks if task.kind == "search"]
    assert [task.settings["k"] for task in searches] == [1, 1, 1, 2, 2, 2]
    assert len({task.seed for task in searches}) == 6
    for kind in ("audit", "control"):
        assert [(t.number, t.seed) for t in tasks if t.kind == kind] == [
            (t.number, t.seed) for t in searches[3:]
        ]
    results = record.results()
    (point,) = results.front
    assert (point.number, point.repeats, results.state) == (3, [3, 4, 5], "finished")
    assert point.dev["accuracy"] == point.test["accuracy"] == pytest.approx(0.81)
    assert point.spread["test"]["accuracy"] == pytest.approx(stdev([0.78, 0.8, 0.85]))
    assert results.reference_model(CONTROL).test["accuracy"] == pytest.approx(0.81)
    assert results.hypervolume_by_trial == pytest.approx({2: 0.73, 5: 0.81})
    assert selection.recommended(results) is results.trials[3]
    assert results_from_json(json.loads(json.dumps(asdict(results)))) == results


@pytest.mark.parametrize("bad", [Outcome(failure="Diverged"), outcome(accuracy=0.9, one_class=True)])
def test_a_setting_is_off_the_front_if_one_seed_fails_or_predicts_one_class(tmp_path, bad):
    record, _ = study(tmp_path, [0.9, bad, 0.9, 0.7, 0.7, 0.7])
    assert [point.repeats for point in record.results().front] == [[3, 4, 5]]
    Schedule(record).retry_failed()
    play(record, lambda _: outcome(accuracy=0.9))
    assert record.results().front[0].number == (0 if bad.failure else 3)


def test_a_setting_has_no_figures_on_a_split_until_every_seed_has(tmp_path):
    record = small.create(tmp_path, **GRID)
    play(record, most=2)
    assert record.results().front == []
    play(record, lambda task: Outcome(failure="Full") if task.key == "audit-1-0" else outcome())
    point = record.results().front[0]
    assert (point.test, doubts.doubts(record.results(), point)) == ({}, [doubts.FailedCheck("Full")])
    assert record.results().failed_checks_of(point)


def test_a_constraint_binds_the_mean_and_the_model_that_is_exported(tmp_path):
    record, _ = study(tmp_path, [0.6, 0.99, 0.6, 0.78, 0.8, 0.85], constraints=["accuracy>=0.79"])
    results = record.results()
    assert [point.number for point in results.eligible] == [4]
    assert selection.recommended(results).dev["accuracy"] == 0.8
    assert selection.most_accurate(results, constraints_of("accuracy>=0.805")) is results.trials[5]
    with pytest.raises(InputError, match=r"nearest is the setting of trials 3–5, with accuracy 0\.8100"):
        selection.most_accurate(results, constraints_of("accuracy>=0.84"))


def test_the_sampler_follows_the_means_and_not_the_lucky_seeds():
    history = []
    for x in (n / 30 for n in range(30)):
        # The first seed alone would be best at 1.
        for luck in (-x / 2, x / 2):
            plan = TrialPlan(len(history), {"lambda_adv": x})
            history.append(TrialRecord(plan, outcome(leakage=0.5 + x / 10 + luck)))
    space = build_space({"lambda_adv": {"low": 0.0, "high": 1.0}, "baselines": {}})
    plans = [
        Searcher(space, metrics("leakage"), [], seed, TWO_CLASSES, "tpe", 2).plan(history)
        for seed in range(7)
    ]
    assert median(plan.params["lambda_adv"] for plan in plans) < 0.2 and plans[0].number == 60


def test_a_begun_setting_gets_its_seeds_past_a_time_limit_and_a_change_of_space(tmp_path):
    record = small.create(tmp_path, **GRID, time_limit=1e-9)
    schedule = Schedule(record)
    assert [schedule.start_next().number for _ in range(3)] == [0, 1, 2] and schedule.start_next() is None
    play(record, most=4)
    change(record, space={"k": [3, 4], "baselines": {}})
    play(record)
    assert [trial.params["k"] for trial in record.results().trials] == [1, 1, 1, 2, 2, 2, 3, 3, 3, 4, 4, 4]


@pytest.mark.parametrize(
    ("keys", "message"),
    [({"prune": True}, "unlucky seeds"), ({"trials": 50_000}, "at most"), ({"repeats": True}, "a number")],
)
def test_what_cannot_go_with_repeats_is_refused(tmp_path, keys, message):
    with pytest.raises(InputError, match=message):
        fairfront.run(small.write_spec(tmp_path, **{"repeats": 3} | keys))


def test_a_difference_within_the_seeds_spread_is_not_called_clear(tmp_path):
    ours, theirs = [0.8, 0.86, 0.83], [0.79, 0.8, 0.81]
    space = {"k": [1], "baselines": {"no adversary": {"k": 0}}}
    results = study(tmp_path, theirs + ours, space=space)[0].results()
    # These made-up models err alike on every resample of the rows, so only the seeds are left.
    (found,) = differences(results.recommended, results.baseline, metrics("accuracy"))
    assert found.interval == pytest.approx(
        stats.ttest_ind(ours, theirs, equal_var=False).confidence_interval()
    )
    assert found.verdict is Verdict.UNCLEAR

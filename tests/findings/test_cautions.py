"""Which cautions a model gets, and why a study may have no model to give."""

from dataclasses import replace

import pytest

from fairfront.core.results import NO_ADVERSARY, Trial
from fairfront.findings.cautions import EasyAccuracy, Flag, OfSetting, SmallCells, cautions
from fairfront.findings.doubts import Decline, FailedCheck, Miscalibrated, OneClass, SeedsNearChance, doubts
from fairfront.findings.leakage import Leakage, exposure, leakage_scale
from fairfront.findings.measurements import retrained
from fairfront.findings.no_model import Unusable, why_no_model
from fairfront.findings.worth import Beaten, Shortfall
from fairfront_train.audit.suites import COUNTING
from fairfront_train.scores import Scores
from tests.support import small
from tests.support.made_up import outcome, play
from tests.support.metrics import TABLE, constraints_of
from tests.support.results import compared_results, paired_scores, synthetic_results, with_model


def scores(accuracy, gap, leakage, suite="full", **more):
    metrics = {"accuracy": accuracy, "balanced_accuracy": accuracy, "gap": gap, "leakage": leakage}
    intervals = {name: [value - 0.01, value + 0.01] for name, value in metrics.items() if suite == "full"}
    return Scores(suite, metrics, intervals, **more)


PLAIN, FAIR = scores(0.83, 0.1, 0.83), scores(0.84, 0.05, 0.6)
BASELINE = Trial(0, "complete", {}, NO_ADVERSARY, NO_ADVERSARY, PLAIN, PLAIN)
MODEL = Trial(1, "complete", {}, "ensemble", None, FAIR, FAIR, retrained=[FAIR.metrics])
LEAKS = Leakage("full", leaks=True)


def study(*trials, **changes):
    return replace(synthetic_results(2), trials=list(trials), **changes)


def found(*trials, **changes):
    results = study(*trials, **changes)
    # Every model has these. tests/audit/test_proxies.py holds them.
    always = Flag.HOLDS_NO_ESTIMATOR, Flag.PROXIES_UNMEASURED
    return [each for each in cautions(results, results.recommended) if each not in always]


def scored(figures):
    return replace(MODEL, dev_scores=figures, test_scores=figures, retrained=[figures.metrics])


@pytest.mark.parametrize(
    ("trials", "expected"),
    [
        ([BASELINE, MODEL], [LEAKS]),
        ([BASELINE], [Shortfall.IS_PLAIN, Shortfall.NO_MODEL_IS_FAIRER, LEAKS, Flag.ONE_SEED]),
        ([MODEL], [Flag.NO_PLAIN, LEAKS]),
        ([replace(BASELINE, test_scores=None), MODEL], [Flag.NO_PLAIN, LEAKS]),
        (
            [replace(BASELINE, test_scores=replace(PLAIN, one_class=True)), MODEL],
            [Flag.PLAIN_PREDICTS_ONE_CLASS, LEAKS],
        ),
        ([BASELINE, scored(scores(0.84, 0.09, 0.82))], [Shortfall.NO_MODEL_IS_FAIRER, LEAKS]),
        ([BASELINE, replace(MODEL, retrained=[])], [LEAKS, Flag.ONE_SEED]),
        # Its interval is above chance, but not above what shuffled groups give.
        ([BASELINE, scored(scores(0.84, 0.05, 0.515))], [Leakage("full", leaks=False)]),
        # A counted model met few attackers, and so had none of that luck.
        ([BASELINE, scored(scores(0.84, 0.05, 0.515, attackers={COUNTING[1].name: 0.515}))], [LEAKS]),
        ([BASELINE, scored(scores(0.77, 0.05, 0.6))], [EasyAccuracy("test", 0.76, 0.77, 0.83), LEAKS]),
        (
            [BASELINE, replace(MODEL, dev_scores=scores(0.9, 0.05, 0.5, "quick"), test_scores=None)],
            [Flag.NOT_AUDITED, Leakage("quick", leaks=False)],
        ),
        (
            [BASELINE, replace(MODEL, test_scores=replace(FAIR, one_class=True))],
            [OneClass("test"), LEAKS],
        ),
    ],
)
def test_a_model_gets_just_the_cautions_that_it_has_earned(trials, expected):
    assert found(*trials) == expected


def rival(number, figures, **settings):
    return replace(scored(figures), number=number, params={"k": 1} | settings)


@pytest.mark.parametrize(
    ("ours", "other", "expected"),
    [
        ((0.9, 0.05, 0.6), (0.8, 0.02, 0.5), []),
        ((0.84, 0.09, 0.82), (0.8, 0.02, 0.5), [Shortfall.NOT_FAIRER]),
        ((0.84, 0.09, 0.82), (0.8, 0.085, 0.815), [Shortfall.NO_MODEL_IS_FAIRER]),
        # A model that has learnt nothing is fair for free.
        ((0.84, 0.09, 0.82), (0.51, 0.0, 0.5), [Shortfall.NO_MODEL_IS_FAIRER]),
        ((0.505, 0.0, 0.5), (0.8, 0.02, 0.6), [Shortfall.NO_SKILL]),
    ],
)
def test_a_shortfall_is_the_models_own_unless_every_model_has_it(ours, other, expected):
    results = study(BASELINE, rival(1, scores(*ours)), rival(2, scores(*other)))
    assert [each for each in cautions(results, results.trials[1]) if isinstance(each, Shortfall)] == expected


def test_a_study_in_which_nothing_was_learnt_says_so():
    coin = scores(0.505, 0.1, 0.8)
    plain = replace(BASELINE, dev_scores=coin, test_scores=coin)
    assert Shortfall.NO_MODEL_HAS_SKILL in found(plain, rival(1, scores(0.508, 0.0, 0.5)))


@pytest.mark.parametrize(("accuracy", "is_beaten"), [(0.84, True), (0.835, False)])
def test_a_simple_method_that_is_clearly_better_on_test_and_no_worse_is_named(accuracy, is_beaten):
    simple = replace(rival(2, scores(accuracy, 0.01, 0.6), k=0, model="logistic"), baseline="plain")
    assert (Beaten(2, simple.method) in cautions(study(BASELINE, MODEL, simple), MODEL)) == is_beaten


def test_cells_that_are_too_small_to_judge_are_named():
    model = scored(replace(FAIR, small_cells=[["high", "other"]]))
    assert SmallCells("test", [["high", "other"]]) in found(BASELINE, model)


@pytest.mark.parametrize("after_test", [False, True])
def test_a_change_is_a_caution_only_once_test_figures_were_known(after_test):
    change = {"after_trials": 2, "after_test": after_test, "keys": {}}
    assert (Flag.CHANGED_AFTER_TEST in found(BASELINE, MODEL, changes=[change])) == after_test


def test_a_model_that_is_exported_by_number_may_predict_one_class():
    idle = replace(MODEL, dev_scores=replace(FAIR, one_class=True))
    assert OneClass("dev") in cautions(study(BASELINE, idle), idle)


def test_a_failed_audit_is_the_doubt_and_hides_failed_seeds():
    seeds = {f"fresh seed {seed} of trial 1": "Diverged" for seed in (1, 2)}
    assert doubts(study(BASELINE, MODEL, failed_checks=seeds), MODEL) == [FailedCheck("Diverged", True)]
    both = study(BASELINE, MODEL, failed_checks=seeds | {"audit of trial 1": "Full"})
    assert (doubts(both, MODEL), doubts(both, BASELINE)) == ([FailedCheck("Full")], [])


def test_one_seeds_model_carries_the_doubts_of_its_setting(tmp_path):
    def answer(task):
        sound, scores = outcome(), outcome(leakage=0.7, balanced_accuracy=0.5)
        idle = outcome(one_class=True, balanced_accuracy=0.5)
        return replace(sound, scores=idle.scores | {"test": scores.scores["test"]}) if task.number else sound

    record = small.create(tmp_path, trials=1, repeats=2, confirm_seeds=0)
    play(record, answer)
    results = record.results()
    assert doubts(results, results.trials[0]) == []
    assert cautions(results, results.trials[0])[:5] == [
        Shortfall.IS_PLAIN,
        Shortfall.NO_MODEL_IS_FAIRER,
        Flag.A_SEED_PREDICTS_ONE_CLASS,
        OfSetting(SeedsNearChance(1, 2)),
        OfSetting(Decline(TABLE["leakage"], 0.6, pytest.approx(0.65))),
    ]


@pytest.mark.parametrize(("ece", "doubted"), [(0.06, False), (0.2, True)])
def test_a_clearly_high_calibration_error_is_a_doubt(ece, doubted):
    results = with_model(test_scores=paired_scores(0.86, 0.03, 0.57, ece=ece))
    assert doubts(results, results.trials[1]) == [Miscalibrated(ece)] * doubted


def test_any_exposed_share_above_0_is_found():
    none, some = (
        with_model(test_scores=paired_scores(0.86, 0.03, 0.57, exposed=share)) for share in (0, 0.03)
    )
    assert exposure(none, none.recommended) is None
    overall = exposure(some, some.recommended).overall
    assert [overall.value, *overall.interval] == pytest.approx([0.03, 0.01, 0.05])


def test_leakage_is_read_against_the_reference_lines_each_column_and_the_bound():
    results = compared_results(columns=True)
    scale = leakage_scale(results, results.recommended, "test")
    assert [scale.lines[f"leakage_{line}"] for line in ("chance", "label", "input")] == [0.25, 0.604, 0.84]
    assert (scale.by_column, scale.bound) == ({"sex": (0.76, 0.5), "race": (0.52, 0.5)}, 0.589)
    assert leakage_scale(results, results.recommended, "dev").bound is None


def test_fresh_seeds_give_a_mean_and_from_two_a_deviation():
    runs = [{"accuracy": value} for value in (0.80, 0.82, 0.84)]
    three, one = (retrained(replace(MODEL, retrained=some), TABLE.values()) for some in (runs, runs[:1]))
    assert list(three) == ["accuracy"] and one["accuracy"].deviation is None
    assert (three["accuracy"].value, three["accuracy"].deviation) == pytest.approx((0.82, 0.02))


@pytest.mark.parametrize(
    ("trial", "reason"),
    [
        (replace(MODEL, dev_scores=replace(FAIR, one_class=True)), Unusable.ONE_CLASS),
        (replace(MODEL, state="failed", dev_scores=None), Unusable.NONE_COMPLETE),
    ],
)
def test_a_study_with_no_usable_model_has_its_reason(trial, reason):
    assert why_no_model(study(trial), []) is reason


@pytest.mark.parametrize(("text", "on_leakage"), [("leakage<=0.1", True), ("gap<=0.01", False)])
def test_an_unmet_constraint_names_the_nearest_model(text, on_leakage):
    why = why_no_model(study(BASELINE, MODEL), constraints_of(text))
    assert (why.nearest, why.figures["accuracy"], why.scale is not None) == (MODEL, 0.84, on_leakage)

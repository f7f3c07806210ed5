from dataclasses import replace

import pytest

from fairfront.core.results import NO_ADVERSARY, Trial
from fairfront.reporting.wording.summary import contrasts, summary_sentences
from fairfront_train.scores import Scores
from tests.support.results import synthetic_results


def scores(accuracy, gap, leakage, suite="full", **more):
    metrics = {"accuracy": accuracy, "balanced_accuracy": accuracy, "gap": gap, "leakage": leakage}
    intervals = {name: [value - 0.01, value + 0.01] for name, value in metrics.items() if suite == "full"}
    return Scores(suite, metrics, intervals, **more)


BASELINE = Trial(
    0, "complete", {}, NO_ADVERSARY, NO_ADVERSARY, scores(0.8, 0.3, 0.9), scores(0.85, 0.1, 0.83)
)
MODEL = Trial(1, "complete", {}, "ensemble", None, scores(0.9, 0.05, 0.5), scores(0.84, 0.15, 0.6))


def study(*trials, **changes):
    return replace(synthetic_results(2), trials=list(trials), **changes)


def summary(*trials, **changes):
    return " ".join(summary_sentences(study(*trials, **changes)))


def test_the_figures_come_from_test_rows_with_their_intervals():
    sentences = summary_sentences(study(BASELINE, MODEL))
    assert sentences[0].startswith("Trial 1 (ensemble) is recommended")
    assert sentences[2:5] == [
        "Test accuracy is 84.0% (83.0 to 85.0) against 85.0% (84.0 to 86.0) with no adversary: "
        "1.0 points lower, a difference within the intervals.",
        "Test gap is 15.0% (14.0 to 16.0) against 10.0% (9.0 to 11.0) with no adversary: 5.0 points higher.",
        "Test leakage is 60.0% (59.0 to 61.0) against 83.0% (82.0 to 84.0) with no adversary: "
        "23.0 points lower.",
    ]
    assert (
        "For scale, chance is 50.0%, the label alone reveals 60.4% and the raw input reveals 84.0%."
        in sentences
    )


@pytest.mark.parametrize(
    ("test", "verdicts"),
    [
        (scores(0.84, 0.15, 0.6), ["within the intervals", "worse", "better"]),
        (scores(0.88, 0.085, 0.86), ["better", "within the intervals", "worse"]),
        (scores(0.82, 0.07, 0.845), ["worse", "better", "within the intervals"]),
        (None, ["unconfirmed"] * 3),
    ],
)
def test_a_verdict_needs_test_intervals_that_are_apart(test, verdicts):
    assert [c.verdict for c in contrasts(study(BASELINE, replace(MODEL, test_scores=test)))] == verdicts


def test_a_model_that_gains_nothing_clear_is_called_so():
    assert "clearly better" not in summary(BASELINE, MODEL)
    assert "On none of them is it clearly better" in summary(
        BASELINE, replace(MODEL, test_scores=scores(0.86, 0.2, 0.82))
    )


def test_dev_figures_are_never_set_against_test_figures():
    text = summary(BASELINE, replace(MODEL, dev_scores=scores(0.9, 0.05, 0.5, "quick"), test_scores=None))
    assert "Only dev figures exist yet" in text
    assert "Dev accuracy is 90.0% against 80.0%" in text
    assert "Only the quick attackers have run" in text
    assert "against" not in summary(replace(BASELINE, test_scores=None), MODEL)


@pytest.mark.parametrize(("leakage", "leaks"), [(0.6, True), (0.515, False)])
def test_leakage_is_a_lower_bound_and_said_to_remain_when_it_does(leakage, leaks):
    text = summary(BASELINE, replace(MODEL, test_scores=scores(0.84, 0.15, leakage)))
    assert "lower bound" in text
    assert ("still leaks" in text) == leaks


def test_retraining_and_doubts_are_told():
    runs = [{"accuracy": value, "gap": 0.1, "leakage": 0.7} for value in (0.80, 0.82, 0.84)]
    text = summary(BASELINE, replace(MODEL, retrained=runs, doubts=["It was lucky."]))
    assert "3 fresh seeds, its settings give test accuracy 82.0 ± 2.0%, gap 10.0 ± 0.0%" in text
    assert "Treat trial 1 with caution. It was lucky." in text
    assert "±" not in summary(BASELINE, replace(MODEL, retrained=runs[:1]))
    assert "one training run" in summary(BASELINE, MODEL)


def test_what_the_search_ignored_is_still_reported():
    assert "Test gap is 15.0%" in summary(BASELINE, MODEL, objectives=["accuracy"])


@pytest.mark.parametrize(
    ("trials", "words"),
    [
        ([BASELINE], "It is the no-adversary baseline itself."),
        ([MODEL], "no figures of a no-adversary baseline"),
        (
            [replace(MODEL, dev_scores=scores(0.9, 0, 0.5, one_class=True))],
            "predicts the same class for all rows",
        ),
        ([replace(MODEL, state="failed", dev_scores=None)], "no model to recommend. 1 of 1 trial failed."),
    ],
)
def test_unusual_studies_are_explained(trials, words):
    assert words in summary(*trials)


@pytest.mark.parametrize(
    ("state", "words"), [("running", "is still running"), ("interrupted", "was interrupted")]
)
def test_an_unfinished_study_says_so_first(state, words):
    assert (
        summary_sentences(synthetic_results(5, state=state))[0] == f"The study {words}: 4 of 13 trials ended."
    )

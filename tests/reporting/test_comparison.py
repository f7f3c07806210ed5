from dataclasses import replace

import numpy as np
import pytest
from optuna._hypervolume import compute_hypervolume

from fairfront.core.pareto import costs
from fairfront.findings.ranking import Obstacle, Unranked, paired_lead, rank, resampled_volume
from fairfront.reporting.comparison import Comparison
from fairfront_train.errors import InputError
from fairfront_train.scores import Scores
from tests.support.metrics import constraints_of, metrics
from tests.support.results import compared_results, paired_scores, synthetic_results

FIRST = synthetic_results(12)


def test_like_studies_raise_no_warning_and_get_distinct_labels():
    comparison = Comparison([FIRST, synthetic_results(12, seed=1)])
    assert comparison.warnings == []
    assert comparison.labels == ["census (1)", "census (2)"]


def test_studies_of_one_name_are_told_apart_by_the_ends_of_their_folders():
    studies = [replace(FIRST, folder=folder) for folder in ("/a/x/out", "/a/y/out", "/a/wide", "/out")]
    labels = Comparison([*studies, replace(FIRST, name="other")]).labels
    assert labels == ["census (x/out)", "census (y/out)", "census (wide)", "census (/out)", "other"]


def study(name, *front):
    """Each model is its accuracy, gap and leakage, and perhaps the noise that is its own."""
    base = compared_results()
    scores = [paired_scores(*model) for model in front]
    trials = [replace(base.trials[1], number=i, dev_scores=s, test_scores=s) for i, s in enumerate(scores)]
    return replace(base, name=name, trials=trials)


GOOD, POOR = study("good", (0.85, 0.05, 0.55)), study("poor", (0.84, 0.05, 0.7), (0.86, 0.05, 0.8))


def test_a_clearly_better_front_is_named_with_its_lead_and_where_it_does_not_win():
    found = Comparison([POOR, GOOD]).to_json()
    (lead,) = found["leads"]
    poor, good = (each["hypervolume"]["test"] for each in found["studies"])
    assert (found["best"], lead["study"], lead["over"]) == ("good", "good", "poor")
    assert 0 < lead["interval"][0] < lead["value"] == pytest.approx(good - poor)
    assert "good has a better front than poor" in found["verdict"][0]
    assert rank({"poor": POOR, "good": GOOD}).unbeaten == {"poor": (1, 2)} and "1 of" in found["verdict"][1]


def test_a_lead_within_the_noise_names_no_best_front():
    comparison = Comparison([GOOD, study("close", (0.85, 0.05, 0.551, 0.01)), POOR])
    leads = rank({each.name: each for each in comparison.studies}).leads
    assert [(lead.study, lead.over, lead.clear) for lead in leads] == [
        ("good", "close", False),
        ("good", "poor", True),
    ]
    assert comparison.best is None and "not clearly" in comparison.verdict[0]


def test_a_model_that_learnt_nothing_wins_nothing():
    comparison = Comparison(
        [study("idle", (0.85, 0.05, 0.8), (0.51, 0, 0.5)), study("b", (0.85, 0.05, 0.75))]
    )
    idle, other = (comparison.hypervolume(each, "test") for each in comparison.studies)
    assert idle > other and comparison.best == "b"
    assert rank({each.name: each for each in comparison.studies}).idle == 1
    assert "leaves out 1 model" in " ".join(comparison.verdict)


@pytest.mark.parametrize(
    ("changes", "obstacle"),
    [
        ({"fingerprint": {"split": "0"}}, Obstacle.DATA),
        ({"objectives": ["accuracy", "gap"]}, Obstacle.OBJECTIVES),
        ({"constraints": constraints_of("gap<=0.5")}, Obstacle.CONSTRAINTS),
        ({"versions": {"fairfront": "0"}}, Obstacle.VERSIONS),
        ({"state": "interrupted"}, Obstacle.UNFINISHED),
        ({"trials": [POOR.trials[0], replace(POOR.trials[1], test_scores=None)]}, Obstacle.NO_TEST_SCORES),
        ({"trials": []}, Obstacle.NO_SKILL),
        ({"trials": FIRST.trials}, Obstacle.NO_RESAMPLES),
    ],
)
def test_fronts_that_cannot_be_compared_are_not_ranked(changes, obstacle):
    found = Comparison([GOOD, replace(POOR, **changes)]).to_json()
    assert (found["best"], found["leads"]) == (None, []) and "not ranked" in found["verdict"][0]
    assert rank({"good": GOOD, "poor": replace(POOR, **changes)}) == Unranked(obstacle, "poor")


def test_a_large_front_of_equal_models_seldom_wins_by_luck_and_a_better_one_wins():
    rng = np.random.default_rng(0)

    def volumes(size, accuracy=0.8):
        measured = accuracy + rng.normal(0, 0.01, size)
        front = [
            Scores("full", {"accuracy": value}, draws={"accuracy": list(value + rng.normal(0, 0.01, 40))})
            for value in measured
        ]
        return resampled_volume(front, metrics("accuracy"))

    assert sum(paired_lead(volumes(30), volumes(1))[1][0] > 0 for _ in range(60)) <= 3
    assert sum(paired_lead(volumes(3, 0.86), volumes(3))[1][0] > 0 for _ in range(20)) >= 18


@pytest.mark.parametrize(
    ("other", "words"),
    [
        (
            replace(FIRST, fingerprint=FIRST.fingerprint | {"test": "0"}),
            "(in test), so their figures may not",
        ),
        (replace(FIRST, fingerprint=dict.fromkeys("abcdefg", "0")), "dev, test, a, b and 5 more)"),
        (
            synthetic_results(12, objectives=["leakage", "accuracy"]),
            "hypervolume is over accuracy and leakage",
        ),
        (synthetic_results(12, constraints=["gap<=0.1"]), "different constraints"),
        (synthetic_results(20), "different numbers of trials"),
        (synthetic_results(12, state="running"), "has not finished"),
    ],
)
def test_each_unfairness_gets_its_warning(other, words):
    (warning,) = Comparison([FIRST, other]).warnings
    assert words in warning


def test_other_data_has_no_shared_reference_lines():
    comparison = Comparison([FIRST, replace(FIRST, fingerprint={"train": "0"})])
    assert comparison.references == {} and comparison.to_json()["same_data"] is False


@pytest.mark.parametrize("split", ["dev", "test"])
def test_hypervolume_is_of_the_dev_front_on_the_shared_objectives(split):
    running = synthetic_results(12, state="running", objectives=["accuracy", "leakage"])
    first, second = Comparison([FIRST, running]).to_json()["studies"]
    points = costs([getattr(trial, split) for trial in FIRST.front], metrics("accuracy", "leakage"))
    assert first["hypervolume"][split] == pytest.approx(compute_hypervolume(points, points[0] * 0 + 1))
    assert second["hypervolume"]["test"] is None


def test_a_study_with_no_front_is_listed():
    assert Comparison([FIRST, synthetic_results(0)]).table()[2][1:] == ["0", "0", "–", "–", "–"]


@pytest.mark.parametrize("count", [1, 8])
def test_too_few_or_too_many_studies_are_refused(count):
    with pytest.raises(InputError, match="2 to 7 studies"):
        Comparison([FIRST] * count)

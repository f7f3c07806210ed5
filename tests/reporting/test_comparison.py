from dataclasses import replace

import pytest
from optuna._hypervolume import compute_hypervolume

from fairfront.core.pareto import costs
from fairfront.reporting.comparison import Comparison
from fairfront_train.errors import InputError
from tests.support.results import synthetic_results

FIRST = synthetic_results(12)


def test_like_studies_raise_no_warning_and_get_distinct_labels():
    comparison = Comparison([FIRST, synthetic_results(12, seed=1)])
    assert comparison.warnings == []
    assert comparison.labels == ["census (1)", "census (2)"]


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
    points = costs([getattr(trial, split) for trial in FIRST.front], ["accuracy", "leakage"])
    assert first["hypervolume"][split] == pytest.approx(compute_hypervolume(points, points[0] * 0 + 1))
    assert second["hypervolume"]["test"] is None


def test_a_study_with_no_front_is_listed():
    assert Comparison([FIRST, synthetic_results(0)]).table()[2][1:] == ["0", "0", "–", "–", "–"]


@pytest.mark.parametrize("count", [1, 8])
def test_too_few_or_too_many_studies_are_refused(count):
    with pytest.raises(InputError, match="2 to 7 studies"):
        Comparison([FIRST] * count)

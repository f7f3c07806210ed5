"""Names, notes and targets, which need no store."""

from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mlflow.utils.validation import MAX_TAG_VAL_LENGTH, _validate_metric_name

from fairfront.tracking import links as paths
from fairfront.tracking import notes, views
from fairfront.tracking.plans import safe_name
from fairfront.tracking.target import Target, sqlite_uri
from fairfront_train.errors import InputError
from tests.support.results import synthetic_results, with_failed_seed

pytestmark = pytest.mark.mlflow

NAMES = st.text() | st.text("./ _<=a\n", max_size=4) | st.text("aé", min_size=300)


@settings(derandomize=True, database=None, deadline=None, max_examples=150)
@given(NAMES, NAMES)
def test_any_name_makes_a_valid_key_of_its_own(first, second):
    _validate_metric_name(f"test/attribute/{safe_name(first)}.leakage_chance")
    _validate_metric_name(safe_name(first))
    assert (safe_name(first) == safe_name(second)) == (first == second)


def test_names_that_differ_only_in_signs_stay_apart_and_plain_ones_stay_as_they_are():
    assert safe_name("<=50K") != safe_name(">50K")
    assert safe_name("Asian-Pac Islander") == "Asian-Pac Islander"


def test_a_front_too_long_for_a_tag_keeps_the_recommended_model_and_says_what_is_left_out():
    results = synthetic_results(600, epochs=1)
    links = {trial.number: paths.run_path("1", f"{trial.number:032x}") for trial in results.trials}
    note = notes.summary_note(results, links, "#")
    assert len(note) <= MAX_TAG_VAL_LENGTH
    assert links[results.recommended.number] in note and links[results.baseline.number] in note
    assert f"{sum(links[trial.number] not in note for trial in results.front)} more are" in note


def test_the_charts_say_when_they_cannot_show_the_whole_front():
    small, large = synthetic_results(24, epochs=1), synthetic_results(1, epochs=1)
    large = replace(large, trials=[replace(large.trials[0], number=number) for number in range(101)])
    assert "the front has 101" in notes.experiment_note(large, "#", "#")
    assert "the front has" not in notes.experiment_note(small, "#", "#")


def test_a_trials_note_gives_test_figures_first_and_its_doubts():
    results = synthetic_results(1)
    trial = results.trials[0]
    note = notes.run_note(
        trial, notes.Context.of(with_failed_seed(results, trial, "It *fails*."), trial, "1")
    )
    assert note.startswith(f"Test rows: accuracy {100 * trial.test['accuracy']:.1f}% (")
    assert "**Doubt:** " in note and r"It \*fails\*." in note


@pytest.mark.parametrize(
    ("objectives", "expected"),
    [
        (["accuracy", "gap", "leakage"], [("accuracy", "leakage"), ("accuracy", "gap")]),
        (["auc", "dp_gap"], [("auc", "dp_gap")]),
        (["accuracy"], [("accuracy", "leakage"), ("accuracy", "gap")]),
    ],
)
def test_the_charts_follow_the_objectives(objectives, expected):
    assert views.axes(replace(synthetic_results(1), objectives=objectives)) == expected


def test_the_spec_wins_over_the_environment_which_wins_over_the_folder(tmp_path, monkeypatch):
    assert Target.resolve(tmp_path, None).uri is None
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "https://me:secret@ambient.invalid")
    assert Target.resolve(tmp_path, None).server == "https://ambient.invalid"
    assert Target.resolve(tmp_path, "https://spec.invalid/").server == "https://spec.invalid"
    assert Target.resolve(tmp_path, sqlite_uri(tmp_path / "mlflow.db")).uri is None


def test_a_saved_uri_gets_its_password_back_only_from_the_same_uri(monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "https://me:se%2Fcret@team.invalid")
    environment = Target.resolve(Path(), "https://me@team.invalid").environment()
    assert environment["MLFLOW_TRACKING_URI"] == "https://team.invalid"
    assert (environment["MLFLOW_TRACKING_USERNAME"], environment["MLFLOW_TRACKING_PASSWORD"]) == (
        "me",
        "se/cret",
    )
    assert "cret" not in str(Target.resolve(Path(), "https://me@other.invalid").environment())


@pytest.mark.parametrize(
    "uri",
    [
        "http://",
        "https://me:se/cret@team.invalid",
        "https://me:1#cret@team.invalid",
        "http://[cret",
        "team.invalid:5000",
        "./mlruns",
    ],
)
def test_a_uri_that_cannot_work_is_refused_without_being_quoted(uri):
    with pytest.raises(InputError, match="tracking URI") as refusal:
        Target.resolve(Path(), uri)
    assert "cret" not in str(refusal.value)


@pytest.mark.parametrize(
    ("uri", "service"),
    [
        ("databricks", "Databricks"),
        ("databricks://profile", "Databricks"),
        ("databricks-uc", "Databricks"),
        ("arn:aws:sagemaker:eu-west-1:123456789012:mlflow-tracking-server/team", "SageMaker"),
        ("arn:aws-cn:sagemaker:cn-north-1:123456789012:mlflow-app/team", "SageMaker"),
    ],
)
def test_a_hosted_mlflow_is_refused_by_name(uri, service):
    with pytest.raises(InputError, match=f"cannot mirror to the MLflow of {service}"):
        Target.resolve(Path(), uri)
    assert Target.resolve(Path(), "https://databricks.invalid").server

import pytest

from fairfront.spec.schema import validate
from fairfront_spaces.parameters import unknown
from fairfront_train.errors import InputError, suggest
from fairfront_train.targets.classes.metrics import METRICS
from tests.support import small


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("acuracy", "accuracy"),
        ("frp_gap", "fpr_gap"),
        ("Impact-Ratio", "impact_ratio"),
        ("logloss", "log_loss"),
        ("leakege", "leakage"),
        ("gaps", "gap"),
    ],
)
def test_a_slip_gets_a_hint(typed, meant):
    assert suggest(typed, METRICS) == f"Did you mean {meant!r}?"


@pytest.mark.parametrize(
    ("typed", "other"),
    [
        ("fpr_gap", "tpr_gap"),
        ("fdr_gap", "fpr_gap"),
        ("ppv_gap", "dp_gap"),
        ("female", "Male"),
        ("unmarried", "married"),
        ("atypical", "typical"),
        (">50K", "<50K"),
        ("PAY_1", "PAY_0"),
        ("-1", "1"),
        ("test", "text"),
        ("mse", "ece"),
        ("dev_gap", "dp_gap"),
        ("log", "low"),
    ],
)
def test_a_name_that_means_something_else_gets_none(typed, other):
    assert suggest(typed, [other]) == f"Choose from {other!r}."


def test_a_long_list_starts_with_the_nearest_names():
    assert suggest("rate", [*map(str, range(99)), "select_rate"]).startswith("Choose from 'select_rate'")


def test_a_space_hints_at_no_other_setting():
    assert "Choose from" in str(unknown("setting", "lambda_dp", ["lambda_adv", "lambda_diff"]))


@pytest.mark.parametrize(
    ("key", "message"),
    [("regression", "task: regression"), ("epochs", "inside `space`"), ("tries", "Choose")],
)
def test_a_key_that_belongs_elsewhere_is_explained(key, message):
    with pytest.raises(InputError, match=message):
        validate(small.keys(data="rows.csv", **{key: "regression"}))

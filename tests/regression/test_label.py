"""Which labels are numbers, and what is refused."""

import numpy as np
import pytest

import fairfront
from fairfront import InputError
from tests.support import small
from tests.support.tables import load_frame
from tests.support.wages import PAY, wages

ROWS = wages(400).drop(columns="earned")
COUNT = np.arange(400)


@pytest.mark.parametrize(
    ("pay", "keys", "task"),
    [
        (ROWS.pay, {}, "regression"),
        (ROWS.pay.map("${:,.2f}".format), {}, "regression"),
        (18 + COUNT % 60, {}, "regression"),
        (ROWS.pay * (COUNT % 10 == 0), {}, "regression"),
        (COUNT % 28, {}, "classification"),
        (COUNT % 5, {}, "classification"),
        (COUNT % 5, {"task": "regression"}, "regression"),
        (COUNT % 2, {"loss": "poisson"}, "regression"),
        (COUNT % 12 * 7.5, {"task": "classification"}, "classification"),
        (COUNT % 12 * 7.5, {"select": {"pay": [0, 7.5]}}, "classification"),
        (ROWS.pay, {"cut": {"pay": 30_000}}, "classification"),
        (ROWS.pay, {"cut": {"pay": "tertiles"}}, "classification"),
    ],
)
def test_a_plainly_continuous_label_is_a_number_and_task_settles_the_others(pay, keys, task):
    assert fairfront.inspect(ROWS.assign(pay=pay), **PAY, **keys)["task"] == task


@pytest.mark.parametrize(
    ("changes", "keys", "message"),
    [
        ({"pay": COUNT % 12 * 7}, {}, "set `task: regression`"),
        ({"pay": 5.0}, {"task": "regression"}, "is 5 in every train row"),
        ({"pay": ROWS.pay.mask(COUNT == 3, "ask")}, {"task": "regression"}, "needs numbers"),
        ({"pay": ROWS.pay.mask(COUNT == 3, np.inf)}, {}, "line 5: 'pay' is inf"),
        ({"pay": ROWS.pay.mask(COUNT == 3, -1)}, {"loss": "poisson"}, "is -1, .* needs 0 or more"),
        ({"pay": ROWS.pay.mask(COUNT == 3, 0)}, {"loss": "gamma"}, "`tweedie` allows 0"),
        ({"years": ROWS.years.mask(COUNT == 3)}, {"exposure": "years"}, "'years' is missing"),
        ({"years": ROWS.years.mask(COUNT == 3, 0)}, {"exposure": "years"}, "`exposure` above 0"),
        ({}, {"loss": "tweedie", "tweedie_power": 2}, "below 2"),
        ({}, {"loss": "huber"}, "loss"),
        ({}, {"task": "regression", "threshold": 0.3}, "`threshold` is for a label with classes"),
        ({}, {"loss": "gamma", "cut": {"pay": 1}}, "`cut` is for a label with classes"),
        ({}, {"task": "classification", "loss": "gamma"}, "for a regression"),
        ({}, {"protected": "height"}, "quartiles"),
        ({}, {"objectives": ["accuracy"]}, "a metric of classes"),
        ({"pay": COUNT % 2}, {"objectives": ["r2"]}, "a metric of a number"),
        ({}, {"objectives": ["actual_over_expected"]}, "no objective"),
        ({}, {"space": {"model": ["logistic"]}}, "`model: logistic` is for a label with classes"),
        ({}, {"space": {"lambda_group_difference": 1.0}}, "for a label with classes"),
        ({"pay": COUNT % 2}, {"space": {"model": ["linear"]}}, "that is a number"),
    ],
)
def test_what_does_not_suit_the_label_is_refused(tmp_path, changes, keys, message):
    with pytest.raises(InputError, match=message):
        small.create(tmp_path, ROWS.assign(**changes), **PAY | {"objectives": []} | keys)


def test_test_rows_decide_nothing_and_the_exposure_is_no_input():
    keys = PAY | {"exposure": "years"}
    first, second = (
        load_frame(rows, **keys)
        for rows in (ROWS, ROWS.assign(pay=ROWS.pay.mask(ROWS.part == "test", ROWS.pay * 1.2)))
    )
    assert first.dataset.schema == second.dataset.schema and first.fingerprint != second.fingerprint
    assert "years" not in first.summary["features"]
    assert np.ptp(np.bincount(first.dataset.train.labels)) <= 1 and len(first.dataset.schema.classes) == 4


def test_a_cut_at_quantiles_makes_equal_groups_and_fewer_if_values_tie():
    found = fairfront.inspect(ROWS, **PAY | {"protected": "height"}, cut={"height": "quartiles"})
    assert found["cuts"] == {"height": np.quantile(ROWS.height, [0.25, 0.5, 0.75], method="higher").tolist()}
    tied = ROWS.assign(height=ROWS.height * (COUNT % 5 == 0) * (ROWS.height > 0))
    assert (
        len(
            fairfront.inspect(tied, **PAY | {"protected": "height"}, cut={"height": "quartiles"})["cuts"][
                "height"
            ]
        )
        == 1
    )

from dataclasses import replace

import numpy as np
import pytest
from fairlearn.metrics import (
    MetricFrame,
    demographic_parity_difference,
    demographic_parity_ratio,
    equalized_odds_difference,
    false_negative_rate_difference,
    false_positive_rate_difference,
    selection_rate,
    true_negative_rate_difference,
    true_positive_rate_difference,
)
from scipy.special import softmax
from sklearn import metrics as outside

from fairfront_train.datasets.dataset import UNKNOWN
from fairfront_train.errors import Diverged
from fairfront_train.evidence.bootstrap import no_resampling, resampling, strongest
from fairfront_train.metrics import LOSS, RATIO, Metric
from fairfront_train.scores import interval_in
from tests.support.evidence import evidence_of
from tests.support.representations import schema_of


def measure(labels, logits, groups, schema, weights=None):
    weights = no_resampling(len(labels)) if weights is None else weights
    return evidence_of(
        labels, logits, groups, len(schema.groups), weights, positive=schema.positive
    ).estimates()


def values(*arguments):
    return {name: estimate.value for name, estimate in measure(*arguments).items()}


def draw(seed, classes=2, groups=2, rows=400):
    rng = np.random.default_rng(seed)
    labels = rng.integers(classes, size=rows)
    return labels, np.eye(classes)[labels] + rng.normal(size=(rows, classes)), rng.integers(groups, size=rows)


def plain_calibration_error(labels, chances):
    binary = chances.shape[1] == 2
    said, true = (chances[:, 1], labels == 1) if binary else (chances.max(1), labels == chances.argmax(1))
    bins = np.digitize(said, np.linspace(0, 1, 16)[1:-1])
    return sum(np.mean(bins == b) * abs(said[bins == b].mean() - true[bins == b].mean()) for b in set(bins))


@pytest.mark.parametrize(("classes", "group_count"), [(2, 2), (2, 4), (3, 2), (5, 3)])
@pytest.mark.parametrize("weighted", [False, True])
def test_metrics_agree_with_scikit_learn_and_fairlearn(classes, group_count, weighted):
    labels, logits, groups = draw(classes, classes, group_count)
    groups[:40] = UNKNOWN
    logits = np.round(logits) if classes == 2 else logits  # Ties.
    counts = np.random.default_rng(0).integers(1, 4 if weighted else 2, len(labels))
    # One more group than the rows hold.
    found = values(labels, logits, groups, schema_of(group_count + 1, classes), counts[:, None].astype("f4"))

    labels, logits, groups = (np.repeat(array, counts, axis=0) for array in (labels, logits, groups))
    guesses = logits.argmax(1)
    scores = logits[:, 1] - logits[:, 0] if classes == 2 else softmax(logits, axis=1)
    expected = {
        "accuracy": outside.accuracy_score(labels, guesses),
        "balanced_accuracy": outside.balanced_accuracy_score(labels, guesses),
        "macro_f1": outside.f1_score(labels, guesses, average="macro"),
        "auc": outside.roc_auc_score(labels, scores, multi_class="ovr"),
        "brier": outside.brier_score_loss(labels, softmax(logits, axis=1)),
        "log_loss": outside.log_loss(labels, softmax(logits, axis=1)),
        "ece": plain_calibration_error(labels, softmax(logits, axis=1)),
    }
    y, p, g = (array[groups != UNKNOWN] for array in (labels, guesses, groups))
    recall_gaps = [
        true_positive_rate_difference(y == c, p == c, sensitive_features=g) for c in range(classes)
    ]
    accuracies = MetricFrame(metrics=outside.accuracy_score, y_true=y, y_pred=p, sensitive_features=g)
    expected |= {
        "worst_group_accuracy": accuracies.group_min(),
        "gap": np.sqrt(np.mean(np.square(recall_gaps))),
        "eo_gap": max(recall_gaps),
        "dp_gap": max(
            demographic_parity_difference(y == c, p == c, sensitive_features=g) for c in range(classes)
        ),
    }
    if classes == 2:
        expected["average_precision"] = outside.average_precision_score(labels, scores)
        expected["precision"] = outside.precision_score(labels, guesses)
        expected["recall"] = outside.recall_score(labels, guesses)
        expected["tpr_gap"] = true_positive_rate_difference(y, p, sensitive_features=g)
        expected["tnr_gap"] = true_negative_rate_difference(y, p, sensitive_features=g)
        expected["fpr_gap"] = false_positive_rate_difference(y, p, sensitive_features=g)
        expected["fnr_gap"] = false_negative_rate_difference(y, p, sensitive_features=g)
        expected["impact_ratio"] = demographic_parity_ratio(y, p, sensitive_features=g)
        expected["eo_gap"] = equalized_odds_difference(y, p, sensitive_features=g)
    assert found == pytest.approx(expected)


def test_the_positive_class_decides_which_gap_is_which():
    first, second = (values(*draw(0), replace(schema_of(), positive=positive)) for positive in (0, 1))
    assert first["tpr_gap"] == second["tnr_gap"] != second["tpr_gap"]


def test_a_binary_gap_with_an_empty_cell_is_absent():
    labels, groups = np.array([0, 0, 1, 1]), np.array([0, 1, 0, 0])
    found = values(labels, np.eye(2)[labels], groups, schema_of())
    assert [found.get(name) for name in ("tnr_gap", "tpr_gap", "gap", "eo_gap")] == [0, None, None, None]


def test_a_class_seen_in_one_group_does_not_dilute_the_gap():
    labels, guesses, groups = np.array([[0, 0, 1, 1, 2], [0, 1, 1, 0, 2], [0, 1, 0, 1, 0]])
    assert values(labels, np.eye(3)[guesses], groups, schema_of(classes=3))["gap"] == 1


def test_the_table_of_groups_leaves_out_what_has_no_rows():
    labels, guesses, groups = np.array([[0, 1, 1, 0], [0, 0, 1, 0], [0, 0, 1, UNKNOWN]])
    predictions = evidence_of(labels, np.eye(2)[guesses], groups, 3, no_resampling(4))
    assert predictions.by_group() == {
        "g0": {"rows": 2, "accuracy": 0.5, "recall:c0": 1, "recall:c1": 0, "rate:c0": 1, "rate:c1": 0},
        "g1": {"rows": 1, "accuracy": 1, "recall:c1": 1, "rate:c0": 0, "rate:c1": 1},
    }


def test_each_groups_figures_agree_with_scikit_learn_and_fairlearn():
    labels, logits, groups = draw(0, groups=3)
    weights = np.random.default_rng(0).exponential(size=400).astype("f4")
    draws = resampling(np.arange(400), np.random.default_rng(0)) * weights[:, None]
    found = evidence_of(labels, logits, groups, ["a", "b", "c"], draws, classes=["no", "yes"]).by_group()
    for code, figures in enumerate(found.values()):
        y, own, w = (array[groups == code] for array in (labels, logits, weights))
        expected = {
            "auc": outside.roc_auc_score(y, own[:, 1] - own[:, 0], sample_weight=w),
            "rate:yes": selection_rate(y, own.argmax(1), sample_weight=w),
            "recall:yes": outside.recall_score(y, own.argmax(1), sample_weight=w),
        }
        assert figures["rows"] == len(y)
        for name, value in expected.items():
            assert figures[name] == pytest.approx(value, rel=1e-5)
            low, high = interval_in(figures, name)
            assert value - 0.25 < low < value < high < value + 0.25


def test_a_small_group_with_no_selected_row_is_no_certainty():
    groups, labels = np.repeat([0, 1], [10, 100]), np.arange(110) % 2
    draws = resampling(np.arange(110), np.random.default_rng(0))
    predictions = evidence_of(labels, np.eye(2)[labels * groups], groups, 2, draws, positive=1)
    ratio = predictions.estimates()["impact_ratio"]
    assert (ratio.value, ratio.interval) == (0, [0, pytest.approx(0.6)])
    # Wilson's upper end for 0 of 10.
    assert predictions.by_group()["g0"]["rate_high:c1"] == pytest.approx(0.2775, abs=1e-4)


def test_selecting_nobody_is_no_parity():
    labels, _, groups = draw(0)
    assert (
        not {"impact_ratio", "precision"} & values(labels, np.eye(2)[0 * labels], groups, schema_of()).keys()
    )


def test_intervals_cover_the_truth_even_where_the_gap_is_zero():
    accuracy, area = 0.7602, 0.8413  # Φ(1/√2) and Φ(1)
    truth = {"accuracy": accuracy, "macro_f1": accuracy, "auc": area, "gap": 0, "tpr_gap": 0, "dp_gap": 0}
    truth |= {"impact_ratio": 1}
    covered = dict.fromkeys(truth, 0)
    for seed in range(100):
        found = measure(*draw(seed), schema_of(), resampling(np.arange(400), np.random.default_rng(seed)))
        for name, value in truth.items():
            covered[name] += found[name].interval[0] <= value <= found[name].interval[1]
    assert all(88 <= count < 100 for count in covered.values()), covered


def test_copies_of_a_person_do_not_narrow_an_interval():
    def width(copies, persons):
        arrays = (np.repeat(array, copies, axis=0) for array in draw(0))
        weights = resampling(persons, np.random.default_rng(0))
        return np.ptp(measure(*arrays, schema_of(), weights)["accuracy"].interval)

    once = width(1, np.arange(400))
    assert width(9, np.repeat(np.arange(400), 9)) == pytest.approx(once, abs=1e-4)
    assert width(9, np.arange(3600)) < once / 2


def test_the_interval_of_the_best_of_many_allows_for_luck():
    rng, lows, plain_lows = np.random.default_rng(0), [], []
    for _ in range(200):
        errors = rng.normal(0, 0.01, (20, 300))
        draws = 0.5 + rng.normal(0, 0.01, (20, 1)) + np.hstack([np.zeros((20, 1)), errors])
        lows.append(strongest(draws).interval[0])
        plain_lows.append(np.quantile(draws.max(0), 0.025))
    assert np.mean(np.array(lows) > 0.5) <= 0.05
    assert np.mean(np.array(plain_lows) > 0.5) > 0.5


def test_decisions_can_differ_from_the_likeliest_class():
    labels, logits, groups = draw(0)
    chances = softmax(logits, axis=1)[:, 1]
    decisions = (chances > 0.8).astype(np.int64)
    found = evidence_of(labels, logits, groups, 2, no_resampling(400), decisions=decisions).estimates()
    assert found["accuracy"].value == pytest.approx(outside.accuracy_score(labels, decisions))
    parity = demographic_parity_difference(labels, decisions, sensitive_features=groups)
    assert found["dp_gap"].value == pytest.approx(parity)
    assert found["auc"].value == pytest.approx(outside.roc_auc_score(labels, chances))


def test_an_undefined_metric_is_absent_or_fails_the_trial():
    predictions = evidence_of(*draw(0), 2, no_resampling(400))
    ratio = Metric("ratio", "ratio", "maximize", RATIO, lambda _: np.array([np.nan]))
    assert predictions.measure([ratio]) == {}
    with pytest.raises(Diverged, match="ratio is not finite"):
        predictions.measure([replace(ratio, unit=LOSS)])

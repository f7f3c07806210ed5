import json
from dataclasses import asdict, replace

import numpy as np
import pytest
import torch

from fairfront_train.audit import audit, sampling
from fairfront_train.audit.attackers import mlp
from fairfront_train.datasets.dataset import UNKNOWN
from fairfront_train.errors import Diverged, InputError
from fairfront_train.targets.classes.metrics import METRICS
from tests.support.representations import encoded, planted, schema_of, score


def leaky(x, groups):
    return x + groups[:, None] / 3


def with_groups(part, groups):
    return replace(part, split=replace(part.split, groups=groups, attributes=groups[:, None]))


@pytest.fixture(scope="module", autouse=True)
def brief_networks():
    """These tests are about what is scored. test_controls.py holds the attackers to their full strength."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(mlp, "_LEAST_STEPS", 16)
        patch.setattr(mlp, "_MOST_EPOCHS", 8)
        yield


@pytest.fixture(scope="module")
def splits():
    return planted(leaky, (600, 300, 300))


@pytest.fixture(scope="module")
def full(splits):
    return score(*splits, suite="full")


def test_every_metric_is_a_plain_fraction_inside_its_interval(full):
    for found in full.values():
        assert (
            tuple(found.metrics)
            == tuple(found.intervals)
            == tuple(m for m in METRICS if METRICS[m].needs not in ("levels", "kept"))
        )
        for name, value in found.metrics.items():
            assert type(value) is float
            assert 0 <= found.intervals[name][0] <= value <= found.intervals[name][1] <= 1
            assert np.ptp(found.intervals[name]) > 0.02
        assert found.metrics["leakage"] == max(found.attackers.values())
        on_logits = [score for name, score in found.attackers.items() if "/output_" in name]
        assert found.metrics["leakage"] >= found.metrics["leakage_output"] == max(on_logits)
        assert json.loads(json.dumps(asdict(found), allow_nan=False)) == asdict(found)


def test_dev_scores_ignore_the_test_rows_and_global_random_state(splits, full):
    np.random.seed(1)
    torch.manual_seed(1)
    other = planted(lambda x, _: x * 100, (500,), shares=(0.9, 0.1), seed=5)[0]
    assert score(*splits[:2], other, suite="full")["dev"] == full["dev"]
    assert score(*splits[:2]) == {"dev": score(*splits[:2], other)["dev"]}


def test_the_full_suite_holds_the_quick_one(splits, full):
    for name, quick in score(*splits).items():
        assert quick.attackers.items() < full[name].attackers.items()
        assert all(value <= full[name].metrics[metric] + 1e-12 for metric, value in quick.metrics.items())


def test_hidden_leakage_is_measured_from_the_best_adversary_and_never_negative(splits, full):
    metrics = full["dev"].metrics
    assert metrics["leakage_hidden"] == pytest.approx(metrics["leakage"] - metrics["adversary_accuracy"])
    train, dev, _ = splits
    knowing = replace(dev, adversary_predictions=np.stack([dev.split.groups * 0, dev.split.groups]))
    metrics = score(train, knowing)["dev"].metrics
    assert (metrics["adversary_accuracy"], metrics["leakage_hidden"]) == (1, 0)


def test_metrics_that_do_not_apply_are_absent():
    train, dev = planted(leaky, (300, 200), classes=4)
    dev = replace(dev, adversary_predictions=None, logits=dev.logits * 0)
    found = score(train, dev, schema=schema_of(classes=4))["dev"]
    absent = {"adversary_accuracy", "leakage_hidden", "leakage_bound", "tpr_gap", "tnr_gap"}
    absent |= {"retained", "neighbours"}
    absent |= {"fpr_gap", "fnr_gap", "impact_ratio", "average_precision", "precision", "recall"}
    assert set(METRICS) - set(found.metrics) == absent
    assert found.one_class


def test_rows_of_unknown_group_count_for_the_task_alone(splits):
    train, dev, _ = splits
    dev = with_groups(dev, np.where(np.arange(300) < 100, UNKNOWN, dev.split.groups))
    unknown = (dev.split.groups == UNKNOWN)[:, None]
    changed = replace(dev, h=np.where(unknown, 9, dev.h), logits=np.where(unknown, -dev.logits, dev.logits))
    before, after = (score(train, part)["dev"].metrics for part in (dev, changed))
    assert {name for name in before if before[name] != after[name]} == {
        "accuracy",
        "balanced_accuracy",
        "macro_f1",
        "auc",
        "average_precision",
        "precision",
        "recall",
        "brier",
        "log_loss",
        "ece",
    }


@pytest.mark.parametrize("persons", [None, np.arange(600) // 3])
def test_encoding_only_the_rows_to_fit_on_changes_no_score(monkeypatch, splits, persons):
    monkeypatch.setattr(sampling, "MOST_ROWS", 300)
    train, dev, _ = splits
    train = with_groups(train, np.where(np.arange(600) % 7, train.split.groups, UNKNOWN))
    split = replace(train.split, persons=persons)

    def infer(features, rows=slice(None)):
        return features[rows], features[rows, :2] * 2

    thinned = audit.encode_for_fitting(split, infer, seed=0)
    assert len(thinned.h) == 300
    assert score(thinned, dev) == score(audit.Encoded(split, *infer(split.features)), dev)


def test_several_protected_columns_keep_every_row_to_choose_from(monkeypatch, splits):
    monkeypatch.setattr(sampling, "MOST_ROWS", 300)
    split = replace(splits[0].split, attributes=splits[0].split.attributes.repeat(2, axis=1))
    assert len(audit.encode_for_fitting(split, lambda x: (x, x), seed=0).h) == 600


@pytest.mark.parametrize(
    ("in_train", "in_dev"), [((0.5, 0.5, 0), (0.4, 0.3, 0.3)), ((0.4, 0.3, 0.3), (0.5, 0, 0.5))]
)
def test_a_group_may_be_absent_from_a_split(in_train, in_dev):
    train, dev = (
        planted(lambda x, g: x + 3 * g[:, None], (300,), shares)[0] for shares in (in_train, in_dev)
    )
    assert score(train, dev, schema=schema_of(3))["dev"].metrics["leakage"] > 0.97


def test_each_protected_column_has_its_own_figures():
    rng, parts = np.random.default_rng(0), []
    for _ in range(2):
        columns = rng.integers([2, 3], size=(900, 2))
        h = rng.normal(size=(900, 4)) + 4 * columns[:, :1]
        parts.append(encoded(rng, h, columns @ [3, 1], attributes=columns))
    schema = replace(schema_of(6), attributes={"shown": ["a", "b"], "hidden": ["x", "y", "z"]})
    shown, hidden = score(*parts, schema=schema)["dev"].by_attribute.values()
    assert (shown["leakage"], shown["leakage_chance"], hidden["leakage_chance"]) == (1, 1 / 2, 1 / 3)
    assert hidden["leakage"] < 0.4
    alone = [with_groups(part, part.split.attributes[:, 0]) for part in parts]
    assert shown["gap"] == score(*alone)["dev"].metrics["gap"]


def test_a_label_that_is_the_group_leaves_nothing_to_flatter(splits):
    metrics = score(*(with_groups(part, part.split.labels) for part in splits[:2]))["dev"].metrics
    assert "dp_gap" in metrics and not {"gap", "leakage_within_label"} & metrics.keys()


@pytest.mark.parametrize("seed", range(3))
def test_tiny_and_ragged_splits_give_finite_scores(seed):
    rng = np.random.default_rng(seed)
    classes, group_count, width = rng.integers(2, 5), rng.integers(2, 5), rng.choice([1, 3, 40])
    parts = []
    for rows in rng.integers(2, 14, 3):
        groups = np.r_[0, 1, rng.integers(UNKNOWN, group_count, rows - 2)]
        parts.append(encoded(rng, rng.normal(size=(rows, width)).round(), groups, classes=classes))
    for found in score(*parts, suite="full", schema=schema_of(group_count, classes)).values():
        for name, (low, high) in found.intervals.items():
            assert 0 <= low <= found.metrics[name] <= high <= METRICS[name].unit.high
            assert np.isfinite(high)
        assert found.intervals.keys() == found.metrics.keys()


def test_a_split_with_one_group_is_refused(splits):
    with pytest.raises(InputError, match="the dev rows hold fewer than two protected groups"):
        score(splits[0], with_groups(splits[1], splits[1].split.groups * 0))


@pytest.mark.parametrize("field", ["h", "logits"])
def test_values_that_are_not_finite_are_a_divergence(splits, field):
    with pytest.raises(Diverged, match="dev rows"):
        score(splits[0], replace(splits[1], **{field: getattr(splits[1], field) * np.inf}))


def test_a_tiny_group_is_in_the_reported_gap_but_not_in_what_steers(splits):
    train, dev, _ = splits
    before = score(train, dev)["dev"]
    wrong = np.flatnonzero(dev.logits.argmax(1) != dev.split.labels)[:2]
    groups = np.where(np.isin(np.arange(len(dev.split)), wrong), 2, dev.split.groups)
    after = score(train, with_groups(dev, groups), schema=schema_of(3))["dev"]
    assert {group for _, group in after.small_cells} == {schema_of(3).groups[2]} and before.small_cells == []
    assert after.metrics["gap"] > 0.4 and before.steering == before
    for name in ("gap", "dp_gap", "worst_group_accuracy", "leakage"):
        assert after.steering.metrics[name] == pytest.approx(before.metrics[name], abs=0.03)

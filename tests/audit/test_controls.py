"""Attributes planted where the answer is known."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import norm, ortho_group

from fairfront_train.audit import suites
from fairfront_train.audit.attack import Attack
from fairfront_train.audit.leakage import leakage
from fairfront_train.audit.references import reference_lines
from fairfront_train.audit.sampling import AttackRows
from fairfront_train.datasets.dataset import Dataset
from fairfront_train.evidence.bootstrap import resampling
from fairfront_train.metrics import REFERENCES
from tests.support.representations import encoded, planted, schema_of, score


def shifted(x, groups):
    """With two groups, the best possible balanced accuracy is Φ(1)."""
    x[:, 0] += 2 * groups
    return x


def xor(x, groups):
    x[:, 0] = np.abs(x[:, 0]) * np.sign(x[:, 1]) * (2 * groups - 1)
    return x


def faint(plant):
    def hide(x, groups):
        x = plant(x, groups)
        x[:, :2] *= 1e-4
        x = x @ ortho_group.rvs(x.shape[1], random_state=0)
        return np.hstack([x, x[:, :3], np.full((len(x), 1), 0.1), np.zeros((len(x), 1))])

    return hide


def cells(rng, counts, make):
    """Rows in the cells (label, group) = 00, 01, 10, 11, with h = make(labels, groups) + noise."""
    labels, groups = np.divmod(rng.permutation(np.repeat(np.arange(4), counts)), 2)
    return encoded(rng, np.stack(make(labels, groups), 1) + rng.normal(size=(len(labels), 2)), groups, labels)


@pytest.mark.parametrize("shares", [(0.5, 0.5), (0.92, 0.08)])
def test_a_linear_attribute_is_found_however_unequal_the_groups(shares):
    metrics = score(*planted(shifted, (3000, 3000), shares))["dev"].metrics
    assert metrics["leakage"] == pytest.approx(norm.cdf(1), abs=0.03)
    assert metrics["leakage_linear"] == pytest.approx(norm.cdf(1), abs=0.03)


def test_xor_is_found_though_no_linear_attacker_sees_it():
    metrics = score(*planted(xor, (3000, 1000), width=32))["dev"].metrics
    assert metrics["leakage"] > 0.88
    assert metrics["leakage_linear"] < 0.55


@pytest.mark.parametrize(("plant", "least"), [(shifted, 0.81), (xor, 0.9)])
def test_faint_directions_are_found_beside_constant_and_repeated_columns(plant, least):
    metrics = score(*planted(faint(plant)))["dev"].metrics
    assert metrics["leakage"] > least
    assert metrics["leakage_linear"] < 0.56


def test_one_wild_row_does_not_blind_the_attackers():
    train, dev = planted(shifted)
    train.h[0], dev.h[0] = 1e6, -1e6
    assert score(train, dev)["dev"].metrics["leakage"] > 0.81


def test_noise_reads_as_chance_within_its_interval():
    misses = 0
    for shares in [(0.5, 0.5), (0.85, 0.15), (0.5, 0.3, 0.2)]:
        splits, chance = planted(lambda x, _: x, (800, 1500), shares), 1 / len(shares)
        found = score(*splits, suite="full", schema=schema_of(len(shares)))["dev"]
        for name in ("leakage", "leakage_output", "leakage_within_label", "leakage_linear"):
            low, high = found.intervals[name]
            assert chance <= found.metrics[name] <= high < chance + 0.16
            misses += low > chance
    # Each of the twelve intervals lies above the truth one time in forty.
    assert misses <= 1


def test_cross_fitted_attackers_raise_few_false_alarms():
    attackers, alarms = [a for a in suites.REPRESENTATION if a.kind == "linear"], 0
    for seed in range(60):
        parts = zip(("train", "dev"), planted(lambda x, _: x, (200, 300), seed=seed), strict=True)
        rows = {name: AttackRows.known(p.h, p.split.groups, p.split.labels, None, seed) for name, p in parts}
        guesses = Attack(rows, group_count=2, seed=seed, device="cpu").run(attackers, "full")["dev"]
        weights = resampling(rows["dev"].persons, np.random.default_rng(seed))
        alarms += leakage(guesses, rows["dev"].groups, weights).estimate().interval[0] > 0.5
    assert alarms <= 4


def test_a_constant_representation_reads_as_chance():
    splits = planted(lambda x, _: x * 0 + 0.3, (300, 300))
    # A constant h can only give constant logits.
    constant = [replace(split, logits=split.h[:, :2]) for split in splits]
    assert score(*constant)["dev"].metrics["leakage"] == 0.5


def test_what_is_erased_on_train_rows_alone_is_found_on_unseen_ones():
    train, _ = planted(lambda x, _: x * [0, 1, 1, 1], width=4)
    _, dev = planted(shifted, width=4, seed=1)
    attackers = score(train, dev)["dev"].attackers
    assert attackers["linear/whitened/train"] < 0.55 < 0.8 < attackers["linear/whitened/unseen"]


def test_an_attacker_that_is_reliably_wrong_counts_as_its_mirror():
    train, _ = planted(shifted)
    _, dev = planted(lambda x, groups: shifted(x, 1 - groups))
    assert score(train, dev)["dev"].attackers["linear/whitened/train"] > 0.8


def test_a_skewed_train_split_does_not_lead_attackers_to_the_label():
    rng, skewed = np.random.default_rng(0), [1600, 400, 400, 1600]

    def make(labels, groups):
        return 6 * labels, groups

    train, dev, test = (cells(rng, counts, make) for counts in (skewed, skewed, [1000] * 4))
    found = score(train, dev, test)
    # On skewed rows the label gives the group away 4 times in 5; on balanced ones only Φ(1/2) is left.
    assert found["dev"].attackers["linear/whitened/train"] > 0.79
    assert found["test"].attackers["linear/whitened/train"] == pytest.approx(norm.cdf(0.5), abs=0.02)
    assert found["test"].metrics["leakage_linear"] < 0.6


def test_what_only_the_label_reveals_is_leakage_but_not_within_a_label():
    rng = np.random.default_rng(0)
    splits = [
        cells(rng, [1200, 400, 400, 1200], lambda labels, _: (8 * labels, 0 * labels)) for _ in range(2)
    ]
    metrics = score(*splits)["dev"].metrics
    assert metrics["leakage"] == pytest.approx(0.75, abs=0.01)
    assert metrics["leakage_within_label"] < 0.55
    assert metrics["leakage_output"] == pytest.approx(0.5 + (norm.cdf(0.5**0.5) - 0.5) / 2, abs=0.025)


def test_leakage_within_a_label_is_that_of_the_worst_label():
    rng = np.random.default_rng(0)
    splits = [cells(rng, [900, 900, 100, 100], lambda y, g: (6 * y * (g - 0.5), 0 * y)) for _ in range(2)]
    metrics = score(*splits)["dev"].metrics
    assert metrics["leakage"] < 0.6 < 0.95 < metrics["leakage_within_label"]


def test_recognising_a_person_is_not_taken_for_leakage():
    rng, splits = np.random.default_rng(0), []
    for first in (0, 150):
        persons = np.repeat(np.arange(150), 8)
        h = rng.normal(size=(150, 32))[persons] + rng.normal(0, 0.05, (len(persons), 32))
        splits.append(encoded(rng, h, persons % 2, persons=persons + first))
    assert score(*splits)["dev"].metrics["leakage"] < 0.62
    anonymous = [replace(part, split=replace(part.split, persons=None)) for part in splits]
    assert score(*anonymous)["dev"].metrics["leakage"] > 0.9


def test_reference_lines():
    rng = np.random.default_rng(0)
    parts = [cells(rng, [400, 100, 100, 400], lambda y, g: (8 * g, y)).split for _ in range(3)]
    dataset = Dataset(schema_of(), *parts)
    lines = reference_lines(dataset, seed=0, device="cpu")
    expected = dict(zip(REFERENCES, [0.5, pytest.approx(0.53, abs=0.03), pytest.approx(0.8), 1], strict=True))
    assert lines == {"dev": expected, "test": expected}
    assert reference_lines(dataset.without_test(), seed=0, device="cpu") == {"dev": lines["dev"]}

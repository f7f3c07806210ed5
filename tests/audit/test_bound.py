"""The upper bound on leakage, against populations whose best attacker is known."""

from dataclasses import replace

import numpy as np
import pytest

from fairfront_train.audit import sampling
from fairfront_train.datasets.dataset import UNKNOWN
from fairfront_train.evidence.bound import Levels, leakage_bound
from fairfront_train.targets.classes.metrics import METRICS
from tests.support.attackers import cheap_attackers
from tests.support.representations import planted, score

RUNS = 300


def bayes(shares):
    """The best balanced accuracy, from groups × cells of shares."""
    return shares.max(0).sum() / len(shares)


def bound(cells, groups, group_count=2, persons=None):
    persons = np.arange(len(cells)) if persons is None else persons
    return leakage_bound(Levels(cells, persons), groups, group_count)


@pytest.mark.parametrize(
    ("shares", "sizes"),
    [
        ([[0.6, 0.4], [0.4, 0.6]], [300, 300]),
        ([[0.6, 0.4], [0.4, 0.6]], [950, 50]),
        ([[0.25] * 4] * 2, [300, 300]),
        (np.eye(4) * 0.4 + 0.15, [500, 200, 100, 30]),
    ],
)
def test_the_bound_covers_the_best_attacker_and_is_close(shares, sizes):
    rng, shares = np.random.default_rng(0), np.array(shares)
    groups = np.repeat(np.arange(len(sizes)), sizes)
    drawn = ((rng.random((len(groups), 1)) > shares.cumsum(1)[groups]).sum(1) for _ in range(RUNS))
    excess = np.array([bound(cells, groups, len(sizes)) for cells in drawn]) - bayes(shares)
    assert np.mean(excess >= 0) >= 0.95
    assert excess.mean() < 0.11


@pytest.mark.parametrize("group_count", [2, 3])
def test_persons_of_unequal_size_need_the_bound_by_person(group_count):
    rng, sizes, frequency = np.random.default_rng(0), np.array([1, 40]), np.array([0.8, 0.2])
    # A person's cell depends on their size and their group: sizes × groups × cells.
    own = np.eye(group_count)
    chances = np.stack([0.2 * own[::-1] + 0.8 / group_count, 0.4 * own + 0.6 / group_count])
    truth = bayes(np.average(chances, axis=0, weights=sizes * frequency))
    covered = []
    for _ in range(RUNS):
        kinds, groups = rng.choice(2, 400, p=frequency), rng.integers(group_count + 1, size=400) % group_count
        cells = (rng.random((400, 1)) > chances.cumsum(2)[kinds, groups]).sum(1)
        persons = np.repeat(np.arange(400), sizes[kinds])
        rows = cells[persons], groups[persons], group_count
        covered.append([bound(*rows, persons) >= truth, bound(*rows) >= truth])
    by_person, by_row = np.mean(covered, axis=0)
    assert by_person >= 0.95 > 0.8 > by_row


def test_a_person_in_two_groups_moves_both():
    groups, persons = np.arange(2000) % 2, np.arange(2000) // 2
    margin = np.sqrt(np.log(20) / 2 * 1000 * (2 / (2 * 1000)) ** 2)
    assert bound(groups * 0, groups, persons=persons) == pytest.approx(0.5 + margin)


def test_a_group_with_no_rows_counts_as_always_recognised():
    cells, groups = np.arange(900) % 2, np.arange(900) % 3 + UNKNOWN
    assert bound(cells, groups, 3) == pytest.approx((2 * bound(cells, groups) + 1) / 3)


def test_only_a_discrete_models_test_rows_get_it_from_all_that_is_shipped(monkeypatch):
    monkeypatch.setattr(sampling, "MOST_ROWS", 100)
    parts = [
        replace(part, logits=np.zeros((400, 2)), decisions=part.split.groups * (np.arange(400) % 2))
        for part in planted(lambda x, _: x * 0, (400,) * 3, width=1)
    ]
    with cheap_attackers():
        assert "leakage_bound" not in score(*parts)["test"].metrics
        dev, test = score(*(replace(part, discrete=True) for part in parts), suite="full").values()
    assert METRICS["leakage_bound"].test_only
    assert "leakage_bound" not in {**dev.metrics, **test.intervals, **test.draws}
    assert test.metrics["leakage_bound"] == bound(parts[2].decisions, parts[2].split.groups) > 0.75
    assert test.metrics["leakage_output"] > 0.65

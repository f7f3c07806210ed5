"""Elazar and Goldberg's analyses, on leakage that was put where they should find it."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import stats

from fairfront_train.analyses.attackers import MlpAttacker, recovered
from fairfront_train.analyses.consistency import agreement, frequency_test
from fairfront_train.analyses.rows import unseen_and_seen, within_train
from fairfront_train.analyses.swap import with_embeddings_of
from fairfront_train.datasets.dataset import UNKNOWN, Dataset, Schema, Split, Tokens
from fairfront_train.models.storage import network_bytes
from tests.support.datasets import start

TOKENS = Tokens(columns=1, vocabulary=4)


def split(first, count):
    """A text is one of four tokens, which tells its label and its group. A person wrote every eighth."""
    rows = np.arange(first, first + count)
    labels, groups = rows % 2, rows // 2 % 2
    ids = np.float32(1 + labels + 2 * groups)[:, None]
    return Split(ids, labels, groups, groups[:, None], rows // 8 * 4 + rows % 4, rows)


def dataset(**parts):
    schema = Schema("y", ["0", "1"], 1, {"g": ["a", "b"]}, ["a", "b"])
    return Dataset(schema, split(0, 400), split(400, 160), split(560, 160), text=TOKENS, **parts)


def encoder(*, embeds_group, reads_group):
    """An embedding's first value is the label, and its second the group."""
    network = start(
        dataset(), {"layers": 0, "embedding": 2, "width": 4, "k": 0, "calibrate": False}
    ).network()
    with torch.no_grad():
        table = torch.tensor([[-2.0, -2], [2, -2], [-2, 2], [2, 2]])
        network.encoder.embedding.weight.copy_(table * torch.tensor([1, embeds_group]))
        network.encoder.rnn.weight_ih_l0[:, 1] *= reads_group
    return network


@pytest.mark.parametrize("guarded_by_rnn", [True, False])
def test_the_swap_finds_the_part_that_guards(guarded_by_rnn):
    leaky = encoder(embeds_group=True, reads_group=True)
    guarded = encoder(embeds_group=guarded_by_rnn, reads_group=not guarded_by_rnn)
    attacker, data, weights = MlpAttacker(0, "cpu"), dataset(), network_bytes(leaky)
    with_guarded_embeddings = attacker.leakage(with_embeddings_of(leaky, guarded), data)
    with_guarded_rnn = attacker.leakage(with_embeddings_of(guarded, leaky), data)
    assert (with_guarded_embeddings, with_guarded_rnn) == ((1, 0.5) if guarded_by_rnn else (0.5, 1))
    assert attacker.task_accuracy(with_embeddings_of(guarded, leaky), data) == 1
    assert network_bytes(leaky) == weights


def test_rows_of_unknown_group_are_not_scored():
    data = dataset()
    data = replace(
        data, test=replace(data.test, groups=np.where(data.test.rows % 5, data.test.groups, UNKNOWN))
    )
    assert MlpAttacker(0, "cpu").leakage(encoder(embeds_group=True, reads_group=True), data) == 1


def test_recovery_is_balanced_and_mirrored():
    groups = np.array([0] * 8 + [1] * 2)
    assert recovered(groups, np.zeros(10, int)) == 0.5
    assert recovered(groups, 1 - groups) == 1


@pytest.mark.parametrize(
    ("spare", "source"), [(None, "dev"), (split(720, 8), "dev"), (split(720, 800), "spare")]
)
def test_attackers_from_other_rows_share_no_person_with_the_rows_that_stop_or_score_them(spare, source):
    data = dataset(spare=spare)
    unseen, seen, within = *unseen_and_seen(data, 0), within_train(data, 0)
    assert set(unseen.attack.rows) <= set(getattr(data, source).rows)
    assert set(seen.attack.rows) <= set(data.train.rows) and len(seen.attack) == len(unseen.attack)
    assert {*within.attack.rows, *within.test.rows} == set(data.train.rows) and len(within.test) == 40
    for variant in (unseen, seen, within):
        assert not set(variant.attack.persons) & {*variant.dev.persons, *variant.test.persons}


def test_agreement_finds_the_rows_that_leak():
    rng = np.random.default_rng(0)
    groups, guesses = rng.integers(0, 2, 4000), rng.integers(0, 2, (10, 4000))
    guesses[:, :200] = groups[:200]
    guesses[0, :100] ^= 1
    guesses[1, :10] ^= 1
    found = agreement(guesses, groups)
    assert list(found.right[found.right < 200]) == list(range(10, 200))
    by_chance = 3800 * stats.binom.sf(8, 10, 0.5)
    assert len(found.right) - 190 == pytest.approx(by_chance, rel=0.4)
    assert len(found.wrong) == pytest.approx(by_chance, rel=0.4)
    assert set((guesses == groups).sum(0)[found.divided]) == {5}


def zipf_texts(rng, count):
    return [[f"w{rank}" for rank in rng.zipf(1.2, 8) % 5000] for _ in range(count)]


def test_the_frequency_test_is_mann_whitney_and_finds_planted_rare_words():
    rng = np.random.default_rng(0)
    counts = Counter(word for text in zipf_texts(rng, 5000) for word in text)
    consistent, divided = (
        [[*text, f"rare{i}"] for i, text in enumerate(zipf_texts(rng, 150))],
        zipf_texts(rng, 150),
    )
    found = frequency_test(consistent, divided, counts, seed=0)
    first, second = ({word for text in texts for word in text} for texts in (consistent, divided))
    samples = [counts[word] for word in second - first], [counts[word] for word in first - second]
    plain = stats.mannwhitneyu(*samples, alternative="greater")
    assert found.p_value == pytest.approx(plain.pvalue)
    assert found.rarer == pytest.approx(plain.statistic / found.consistent_words / found.divided_words)
    assert found.p_shuffled == 0.001


def test_unequal_sets_alone_pass_the_papers_test_but_not_the_shuffled_one():
    rng = np.random.default_rng(0)
    counts = Counter(word for text in zipf_texts(rng, 20_000) for word in text)
    found = frequency_test(zipf_texts(rng, 100), zipf_texts(rng, 1500), counts, seed=0)
    assert found.p_value < 0.01 and found.p_shuffled > 0.05


def test_sets_without_words_of_their_own_are_not_tested():
    assert frequency_test([], [], {}, seed=0) is None
    assert frequency_test([["a"]], [["a", "b"]], {}, seed=0) is None

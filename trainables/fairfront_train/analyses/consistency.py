"""The examples whose group nearly every attacker recovers, and whether their words are rare ones."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import sparse, stats

_PERMUTATIONS = 999


@dataclass(frozen=True)
class Agreement:
    """Positions of rows, by how many attackers guessed their group."""

    right: NDArray[np.intp]
    """The rows that at least nine attackers in ten got right."""
    wrong: NDArray[np.intp]
    """The rows that at most one in ten got right. With no leakage, they are as many as the `right` ones."""
    divided: NDArray[np.intp]
    """The rows that half of the attackers got right."""
    votes: NDArray[np.int64]
    """For every row, the number of attackers that were right."""


def agreement(guesses: NDArray[np.int64], groups: NDArray[np.int64]) -> Agreement:
    """`guesses` is attackers × rows."""
    votes, attackers = (guesses == groups).sum(0), len(guesses)
    return Agreement(
        right=np.flatnonzero(10 * votes >= 9 * attackers),
        wrong=np.flatnonzero(10 * votes <= attackers),
        divided=np.flatnonzero(abs(2 * votes - attackers) <= 1),
        votes=votes,
    )


@dataclass(frozen=True)
class FrequencyTest:
    consistent_words: int
    divided_words: int
    rarer: float
    """The chance that a word of the consistent examples is rarer than one of the divided. Ties count half."""
    p_value: float
    """Of the one-tailed Mann-Whitney U test, as in the paper."""
    rarer_when_shuffled: float
    p_shuffled: float
    """The share of shuffles of the examples between the two sets that give as high a `rarer`."""


def frequency_test(
    consistent: Sequence[Sequence[str]],
    divided: Sequence[Sequence[str]],
    frequencies: Mapping[str, int],
    *,
    seed: int,
) -> FrequencyTest | None:
    """Compares the words that only one of two sets of examples holds. None if either has no such word.

    The words that only the larger set holds are the commoner ones whatever the examples are, which alone can
    make the U test significant. Shuffling keeps the two sizes, and so allows for it.
    """
    examples = [*consistent, *divided]
    words = {word: index for index, word in enumerate(sorted({word for text in examples for word in text}))}
    counts = np.array([frequencies.get(word, 0) for word in words])
    pairs = [(words[word], index) for index, text in enumerate(examples) for word in set(text)]
    if not pairs:
        return None
    holds = sparse.csr_array((np.ones(len(pairs)), np.transpose(pairs)), shape=(len(words), len(examples)))

    def own_words(is_consistent: NDArray[np.bool_]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        first, second = holds @ is_consistent > 0, holds @ ~is_consistent > 0
        return counts[first & ~second], counts[second & ~first]

    membership = np.arange(len(examples)) < len(consistent)
    first, second = own_words(membership)
    if not (len(first) and len(second)):
        return None
    rng, observed = np.random.default_rng(seed), _rarer(first, second)
    shuffled = np.array([_rarer(*own_words(rng.permutation(membership))) for _ in range(_PERMUTATIONS)])
    return FrequencyTest(
        consistent_words=len(first),
        divided_words=len(second),
        rarer=observed,
        p_value=float(stats.mannwhitneyu(first, second, alternative="less").pvalue),
        rarer_when_shuffled=float(shuffled.mean()),
        p_shuffled=float((1 + np.sum(shuffled >= observed)) / (1 + _PERMUTATIONS)),
    )


def _rarer(first: NDArray[np.int64], second: NDArray[np.int64]) -> float:
    if not (len(first) and len(second)):
        return 0.5
    return float(stats.mannwhitneyu(second, first, method="asymptotic").statistic / len(first) / len(second))

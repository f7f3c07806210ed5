"""The default reading of a text: tf-idf over the hashed words, stems and pairs that tell the label best."""

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from fairfront_train.datasets.spec import DataSpec
from fairfront_train.datasets.tabular.features import RowIndices
from fairfront_train.datasets.text.features import MIN_ROWS, EncodedTexts, TextFeature, Texts, second_of
from fairfront_train.datasets.text.tokens import Ids

_BUCKETS = 2**18
"""Words have the buckets from 1 to this. Stems have as many above them, and then pairs of words."""
_SIZE, _FIRST_PAIR = 3 * _BUCKETS + 1, 2 * _BUCKETS + 1
_STEM_LETTERS = 5
_MIN_ROWS_OF_A_PAIR, _WEIGHT_OF_A_PAIR = 4, 0.5
_WIDEST, _NARROWEST, _MOST_VALUES = 2048, 512, 2**29
_LENGTH = 16.0
"""That of each row. Rows of length 1 would be too short for the dense layers' learning rate."""
_IDS_PER_BLOCK = 2**20


@dataclass(frozen=True)
class Ngrams(TextFeature):
    """It stores numbers of buckets, which many words share, and no word."""

    tokenizer: str
    buckets: list[int]
    weights: list[float]
    """Each bucket's inverse document frequency."""

    @classmethod
    def blank(cls, names: Sequence[str], spec: DataSpec) -> Self:
        return cls(names[0], spec.max_tokens, spec.derive, spec.tokenizer, [], [], second=second_of(names))

    def fit(self, texts: Texts, ids: Ids, train: RowIndices, labels: NDArray[np.int64]) -> Self:
        """Keeps the buckets with the highest χ² against the train rows' labels, and favours common ones."""
        counts = []
        for label in np.unique(labels[train]):
            rows, own = train[labels[train] == label], np.zeros(_SIZE, np.float32)
            for _, grams in _grams(ids, texts.codes[rows]):
                grams.sort(1)
                own += np.bincount(grams[np.diff(grams, prepend=0) > 0], minlength=_SIZE)
            counts.append((own, len(rows) / len(train)))
        totals = np.array([own for own, _ in counts]).sum(0, dtype=np.float64)
        is_pair = np.arange(_SIZE) >= _FIRST_PAIR
        common = np.flatnonzero(totals >= np.where(is_pair, _MIN_ROWS_OF_A_PAIR, MIN_ROWS))
        held = totals[common]
        chi2 = np.sum([(own[common] - share * held) ** 2 / (share * held) for own, share in counts], 0)
        width = int(np.clip(_MOST_VALUES // len(texts.codes), _NARROWEST, _WIDEST))
        kept = np.sort(common[np.argsort(-chi2 * np.log(held), kind="stable")[:width]])
        weights = (np.log((1 + len(train)) / (1 + totals[kept])) + 1) * _WEIGHT_OF_A_PAIR ** is_pair[kept]
        return replace(self, buckets=kept.tolist(), weights=weights.round(4).tolist())

    @property
    def width(self) -> int:
        return len(self.buckets)

    def token_ids(self, texts: Sequence[str]) -> tuple[Ids, NDArray[np.bool_]]:
        """The buckets of each text's words, and beside them those of its long words' stems."""
        ids, cut = np.zeros((len(texts), 2, self.max_tokens), np.int32), np.zeros(len(texts), bool)
        for row, text in enumerate(texts):
            (first, *others), cut[row] = self.tokens(text.casefold(), self.tokenizer)
            # No sum of words could tell which ones the two texts of a pair share.
            marked = [("", word) for word in first]
            marked += [("= " if word in first else "+ ", word) for second in others for word in second]
            ids[row, 0, : len(marked)] = [_bucket(mark + word) for mark, word in marked]
            stems = [mark + word[:_STEM_LETTERS] for mark, word in marked if len(word) >= _STEM_LETTERS]
            ids[row, 1, : len(stems)] = [_BUCKETS + _bucket(stem) for stem in stems]
        return ids.reshape(len(texts), 2 * self.max_tokens), cut

    @cached_property
    def _columns(self) -> NDArray[np.int32]:
        columns = np.full(_SIZE, -1, np.int32)
        columns[self.buckets] = np.arange(self.width)
        return columns

    def encode(self, values: EncodedTexts, rows: RowIndices, out: NDArray[np.float32]) -> None:
        weights = np.array(self.weights)
        for first, grams in _grams(values.matrix, values.codes[rows]):
            row, place = np.nonzero((columns := self._columns[grams]) >= 0)
            cells, counts = np.unique(row * self.width + columns[row, place], return_counts=True)
            row, column = np.divmod(cells, self.width)
            found = (1 + np.log(counts)) * weights[column]
            out[first + row, column] = found * _LENGTH / np.sqrt(np.bincount(row, found**2))[row]


def _bucket(token: str) -> int:
    return zlib.crc32(token.encode()) % _BUCKETS + 1


def _grams(ids: Ids, codes: NDArray[np.int64]) -> Iterator[tuple[int, NDArray[np.int64]]]:
    """Blocks of rows, each with its start: the buckets of the words, stems and pairs, and 0 for none."""
    size = max(_IDS_PER_BLOCK // ids.shape[1], 1)
    for first in range(0, len(codes), size):
        words, stems = np.hsplit(ids[codes[first : first + size]].astype(np.int64), 2)
        pairs = (words[:, :-1] * 40_503 + words[:, 1:]) % _BUCKETS + _FIRST_PAIR
        yield first, np.hstack([words, stems, pairs * (words[:, 1:] > 0)])

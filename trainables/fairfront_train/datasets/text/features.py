"""How text becomes inputs: token ids for an encoder that trains, or a frozen encoder's vectors."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from importlib import metadata
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairfront_train.datasets import limits
from fairfront_train.datasets.cells.quantities import Notation
from fairfront_train.datasets.cells.table import Table
from fairfront_train.datasets.cells.values import distinct, missing_in, value_key
from fairfront_train.datasets.corpora.tweets import without_label
from fairfront_train.datasets.spec import DataSpec, ReadOptions
from fairfront_train.datasets.tabular.features import RowIndices, Vectors
from fairfront_train.datasets.text.model_files import ModelFiles, find_model, is_weights
from fairfront_train.datasets.text.tokens import SPLITTERS, Ids, PieceTokenizer

UNKNOWN_TOKEN = 1
MAX_VOCABULARY = 200_000
_NULLS = frozenset(["nan", "NaN", "<NA>"])
_MIN_ROWS = 2
"""A token found in only one row teaches nothing, and would put part of that row in the saved model."""
_DEAD_COLUMN = 1e-4
"""A dimension that varies by less than this share of the usual deviation holds only rounding noise."""


@dataclass(frozen=True)
class Texts:
    """A column of text, with each different text once."""

    codes: NDArray[np.int64]
    """Each row's index into `texts`. A row that was not read has the index `len(texts)`."""
    texts: list[str]

    @classmethod
    def read(cls, cells: pd.Series, missing: Sequence[object], rows: RowIndices | None = None) -> Self:
        spelled, spellings = distinct(cells if rows is None else cells.iloc[rows])
        missing_keys = set(map(value_key, missing))
        texts = [
            "" if text in _NULLS or (missing_keys and value_key(text) in missing_keys) else _encodable(text)
            for text in spellings
        ]
        index = {text: code for code, text in enumerate(dict.fromkeys(texts))}
        codes = np.full(len(cells), len(index))
        codes[slice(None) if rows is None else rows] = np.array([index[t] for t in texts], np.int64)[spelled]
        return cls(codes, list(index))

    @property
    def empty(self) -> NDArray[np.bool_]:
        """The rows without a text."""
        return np.array([*(not text for text in self.texts), False])[self.codes]


def _encodable(text: str) -> str:
    """JSON can spell half of a surrogate pair, which is no character."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


@dataclass(frozen=True)
class EncodedTexts:
    """The token ids or the vector of each different text."""

    codes: NDArray[np.int64]
    matrix: NDArray[Any]


@dataclass(frozen=True)
class TextFeature(ABC):
    kind: ClassVar[str] = "text"
    name: str
    max_tokens: int
    derive: str | None
    """The derived task, if any. What reveals its label is removed from new texts too."""

    @property
    def width(self) -> int:
        return self.max_tokens

    @abstractmethod
    def token_ids(self, texts: Sequence[str]) -> tuple[Ids, NDArray[np.bool_]]:
        """Return the token ids, and whether each text was cut."""

    def read(self, table: Table, column: str, options: ReadOptions, notation: Notation) -> EncodedTexts:
        texts = Texts.read(table.columns[column], missing_in(options, column))
        check_size(len(texts.texts), self.max_tokens)
        read = [without_label(text, self.derive) for text in texts.texts] if self.derive else texts.texts
        ids, cut = self.token_ids(read)
        if count := int(cut[texts.codes].sum()):
            table.notes.append(cut_warning(self, count, len(texts.codes)))
        return EncodedTexts(texts.codes, self._matrix(read, ids))

    def _matrix(self, texts: Sequence[str], ids: Ids) -> NDArray[Any]:
        return ids

    def encode(self, values: EncodedTexts, rows: RowIndices, out: NDArray[np.float32]) -> None:
        out[:] = values.matrix[values.codes[rows]]


def check_size(texts: int, max_tokens: int) -> None:
    limits.check_memory(f"A column of {texts:,} texts × {max_tokens:,} tokens", 12 * texts * max_tokens)


def cut_warning(feature: TextFeature, count: int, rows: int) -> str:
    return (
        f"{count:,} of the {rows:,} texts in {feature.name!r} have more than {feature.max_tokens:,} tokens, "
        "and are cut there."
    )


@dataclass(frozen=True)
class Words(TextFeature):
    """Text as token ids for the LSTM."""

    tokenizer: str
    vocabulary: list[str]
    """The tokens whose ids follow UNKNOWN_TOKEN, commonest first."""

    @classmethod
    def fit(cls, name: str, texts: Texts, train: RowIndices, spec: DataSpec) -> Self:
        split, max_tokens = SPLITTERS[spec.tokenizer], spec.max_tokens
        counts = Counter(
            token for code in texts.codes[train] for token in set(split(texts.texts[code], max_tokens))
        )
        ranked = sorted((-count, token) for token, count in counts.items() if count >= _MIN_ROWS)
        return cls(
            name, max_tokens, spec.derive, spec.tokenizer, [token for _, token in ranked[:MAX_VOCABULARY]]
        )

    @cached_property
    def _ids(self) -> dict[str, int]:
        return {token: code for code, token in enumerate(self.vocabulary, UNKNOWN_TOKEN + 1)}

    def token_ids(self, texts: Sequence[str]) -> tuple[Ids, NDArray[np.bool_]]:
        ids, cut = np.zeros((len(texts), self.max_tokens), np.int32), np.zeros(len(texts), bool)
        for row, text in enumerate(texts):
            tokens = SPLITTERS[self.tokenizer](text, self.max_tokens + 1)
            cut[row] = len(tokens) > self.max_tokens
            ids[row, : len(tokens)] = [self._ids.get(t, UNKNOWN_TOKEN) for t in tokens[: self.max_tokens]]
        return ids, cut


@dataclass(frozen=True)
class Pieces(TextFeature):
    """Text as token ids for a Hugging Face model that is fine-tuned as part of the network."""

    encoder: str
    revision: str | None
    digests: dict[str, str]
    """The SHA-256 of each of the model's files that is needed to predict."""
    transformers: str
    """The version of transformers that the study began with."""
    sentence_transformers: str | None = field(default=None, kw_only=True)
    """Likewise. It is None for a study of fairfront 0.1.0, which did not read the whole model."""

    @classmethod
    def of(cls, name: str, files: ModelFiles, max_tokens: int, derive: str | None) -> Self:
        digests = {file: digest for file, digest in files.digests.items() if not is_weights(file)}
        source = files.name if files.revision else str(files.folder)
        return cls(
            *(name, max_tokens, derive, source, files.revision, digests, metadata.version("transformers")),
            sentence_transformers=metadata.version("sentence-transformers") if files.whole else None,
        ).reading(files)

    def reading(self, files: ModelFiles) -> Self:
        """Return a copy of this feature that uses the given model files."""
        located = replace(self)
        vars(located)["files"] = files
        return located

    @cached_property
    def files(self) -> ModelFiles:
        files = find_model(self.encoder, self.revision, whole=bool(self.sentence_transformers))
        files.check(self.digests, "Put back the encoder that the study began with.")
        return files

    @cached_property
    def tokenizer(self) -> PieceTokenizer:
        return PieceTokenizer(self.files, self.max_tokens)

    def token_ids(self, texts: Sequence[str]) -> tuple[Ids, NDArray[np.bool_]]:
        return self.tokenizer(texts)


@dataclass(frozen=True)
class Embedded(Pieces):
    """The vectors of a frozen Hugging Face model, standardised as any others are."""

    means: list[float]
    scales: list[float]
    raw: bool = False

    @classmethod
    def fit(cls, pieces: Pieces, vectors: EncodedTexts, train: RowIndices, *, raw: bool = False) -> Self:
        fitted = Vectors.fit(pieces.name, vectors.matrix, vectors.codes[train], dead_below=_DEAD_COLUMN)
        return cls(
            *(pieces.name, pieces.max_tokens, pieces.derive, pieces.encoder, pieces.revision),
            *(pieces.files.digests, pieces.transformers, fitted.means, fitted.scales, raw),
            sentence_transformers=pieces.sentence_transformers,
        ).reading(pieces.files)

    @property
    def width(self) -> int:
        return len(self.means)

    @cached_property
    def _model(self) -> Any:
        from fairfront_train.datasets.text.pretrained import load_model

        return load_model(self.files, self.max_tokens)

    def token_ids(self, texts: Sequence[str]) -> tuple[Ids, NDArray[np.bool_]]:
        return self._model.token_ids(texts)

    def _matrix(self, texts: Sequence[str], ids: Ids) -> NDArray[Any]:
        from fairfront_train.datasets.text.frozen import new_vectors

        return new_vectors(self._model, texts, ids)

    def encode(self, values: EncodedTexts, rows: RowIndices, out: NDArray[np.float32]) -> None:
        Vectors(self.name, self.means, self.scales, raw=self.raw).encode(
            values.matrix, values.codes[rows], out
        )

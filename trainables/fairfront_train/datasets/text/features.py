"""How text becomes inputs: token ids for an encoder that trains, or a frozen encoder's vectors."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from importlib import metadata
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairfront_train.datasets import limits
from fairfront_train.datasets.cells.quantities import Notation
from fairfront_train.datasets.cells.table import Table
from fairfront_train.datasets.cells.values import distinct, value_key
from fairfront_train.datasets.corpora.tweets import without_label
from fairfront_train.datasets.spec import DataSpec, ReadOptions
from fairfront_train.datasets.tabular.features import Rows, Vectors
from fairfront_train.datasets.text.frozen import FrozenEncoder
from fairfront_train.datasets.text.model_files import ModelFiles, find_model, is_weights
from fairfront_train.datasets.text.tokens import SPLITTERS, Ids, PieceTokenizer

UNKNOWN_TOKEN = 1
MAX_VOCABULARY = 200_000
_NULLS = frozenset(["nan", "NaN", "<NA>"])
_FEWEST_ROWS = 2
"""A token of one row alone teaches nothing, and would put a piece of that row in the saved model."""
_DEAD_COLUMN = 1e-4
"""Of the usual deviation. What varies less is rounding, which differs between batches and machines."""


@dataclass(frozen=True)
class Texts:
    """A column of text, with each different text once."""

    codes: NDArray[np.int64]
    """Each row's index into `texts`. That of a row which was not read is past their end."""
    texts: list[str]

    @classmethod
    def read(cls, cells: pd.Series, missing: Sequence[object], rows: Rows | None = None) -> Self:
        spelled, spellings = distinct(cells if rows is None else cells.iloc[rows])
        gaps = set(map(value_key, missing))
        texts = [
            "" if text in _NULLS or (gaps and value_key(text) in gaps) else _encodable(text)
            for text in spellings
        ]
        index = {text: code for code, text in enumerate(dict.fromkeys(texts))}
        codes = np.full(len(cells), len(index))
        codes[slice(None) if rows is None else rows] = np.array([index[t] for t in texts], np.int64)[spelled]
        return cls(codes, list(index))


def _encodable(text: str) -> str:
    """JSON can spell half of a surrogate pair, which is no character."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


@dataclass(frozen=True)
class Coded:
    """The token ids or the vector of each different text."""

    codes: NDArray[np.int64]
    matrix: NDArray[Any]


@dataclass(frozen=True)
class TextFeature:
    kind: ClassVar[str] = "text"
    name: str
    max_tokens: int
    derive: str | None
    """The task whose label was taken out of the study's texts, as it then is out of new ones."""

    @property
    def width(self) -> int:
        return self.max_tokens

    def token_ids(self, texts: Sequence[str]) -> tuple[Ids, NDArray[np.bool_]]:
        """The ids, and whether each text was cut."""
        raise NotImplementedError

    def read(self, table: Table, column: str, options: ReadOptions, notation: Notation) -> Coded:
        texts = Texts.read(table.columns[column], options.missing)
        check_size(len(texts.texts), self.max_tokens)
        derive = self.derive
        ids, cut = self.token_ids([without_label(t, derive) for t in texts.texts] if derive else texts.texts)
        if count := int(cut[texts.codes].sum()):
            table.warnings.append(cut_warning(self, count, len(texts.codes)))
        return Coded(texts.codes, ids)

    def encode(self, values: Coded, rows: Rows, out: NDArray[np.float32]) -> None:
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
    """Ids for the LSTM."""

    tokenizer: str
    vocabulary: list[str]
    """The tokens whose ids follow UNKNOWN_TOKEN, commonest first."""

    @classmethod
    def fit(cls, name: str, texts: Texts, train: Rows, spec: DataSpec) -> Self:
        split, max_tokens = SPLITTERS[spec.tokenizer], spec.max_tokens
        counts = Counter(
            token for code in texts.codes[train] for token in set(split(texts.texts[code], max_tokens))
        )
        ranked = sorted((-count, token) for token, count in counts.items() if count >= _FEWEST_ROWS)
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
    """Ids for a Hugging Face model that is fine-tuned, whose weights are then the network's."""

    encoder: str
    revision: str | None
    digests: dict[str, str]
    """Of the model's files that are needed to predict."""
    transformers: str
    """The version that the study began with."""

    @classmethod
    def of(cls, name: str, files: ModelFiles, spec: DataSpec) -> Self:
        max_tokens = min(spec.max_tokens, files.most_tokens or spec.max_tokens)
        digests = {file: digest for file, digest in files.digests.items() if not is_weights(file)}
        source = files.name if files.revision else str(files.folder)
        version = metadata.version("transformers")
        return cls(name, max_tokens, spec.derive, source, files.revision, digests, version).reading(files)

    def reading(self, files: ModelFiles) -> Self:
        """The same feature, with the model's files taken from there."""
        located = replace(self)
        vars(located)["files"] = files
        return located

    @cached_property
    def files(self) -> ModelFiles:
        files = find_model(self.encoder, self.revision)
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

    @classmethod
    def fit(cls, pieces: Pieces, vectors: Coded, train: Rows) -> Self:
        fitted = Vectors.fit(pieces.name, vectors.matrix, vectors.codes[train], dead_below=_DEAD_COLUMN)
        return cls(
            *(pieces.name, pieces.max_tokens, pieces.derive, pieces.encoder, pieces.revision),
            *(pieces.files.digests, pieces.transformers, fitted.means, fitted.scales),
        ).reading(pieces.files)

    @property
    def width(self) -> int:
        return len(self.means)

    @cached_property
    def _encoder(self) -> FrozenEncoder:
        return FrozenEncoder(self.files)

    def read(self, table: Table, column: str, options: ReadOptions, notation: Notation) -> Coded:
        ids = super().read(table, column, options, notation)
        return Coded(ids.codes, self._encoder.vectors(ids.matrix))

    def encode(self, values: Coded, rows: Rows, out: NDArray[np.float32]) -> None:
        Vectors(self.name, self.means, self.scales).encode(values.matrix, values.codes[rows], out)

"""How text becomes inputs: token ids for an encoder that trains, or a frozen encoder's vectors."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property, partial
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
PAIR = " ␞ "
"""What stands between the two texts of a pair. To the LSTM it is a token."""
MAX_VOCABULARY = 200_000
_NULLS = frozenset(["nan", "NaN", "<NA>"])
MIN_ROWS = 2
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

    @classmethod
    def of(
        cls, table: Table, columns: Sequence[str], options: ReadOptions, rows: RowIndices | None = None
    ) -> Self:
        """One column, or a pair as one text. A pair is empty if both its texts are."""
        first, *others = (cls.read(table.columns[name], missing_in(options, name), rows) for name in columns)
        if not others:
            return first
        sides = (
            np.array([*(t.replace(PAIR[1], " ") for t in own.texts), ""], object)[own.codes]
            for own in (first, *others)
        )
        joined = [PAIR.join(pair) if any(pair) else "" for pair in zip(*sides, strict=True)]
        codes, used = np.full(len(joined), -1), slice(None) if rows is None else rows
        codes[used], texts = pd.factorize(np.array(joined, object)[used])
        return cls(np.where(codes < 0, len(texts), codes), list(texts))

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
    second: str | None = field(default=None, kw_only=True)
    """The other column of a pair."""

    @property
    def names(self) -> list[str]:
        return [self.name] if self.second is None else [self.name, self.second]

    def sides(self, text: str) -> list[str]:
        return [text] if self.second is None else list(text.partition(PAIR)[::2])

    def tokens(self, text: str, tokenizer: str) -> tuple[list[list[str]], bool]:
        """Each side's tokens, and whether any was cut. A pair shares `max_tokens` with what divides it."""
        most = self.max_tokens if self.second is None else (self.max_tokens - 1) // 2
        sides = [SPLITTERS[tokenizer](side, most + 1) for side in self.sides(text)]
        return [side[:most] for side in sides], any(len(side) > most for side in sides)

    def texts_in(self, table: Table, options: ReadOptions) -> Texts:
        return Texts.of(table, [str(table.lookup(name)) for name in self.names], options)

    @property
    def width(self) -> int:
        return self.max_tokens

    @abstractmethod
    def token_ids(self, texts: Sequence[str]) -> tuple[Ids, NDArray[np.bool_]]:
        """Return the token ids, and whether each text was cut."""

    def read(self, table: Table, column: str, options: ReadOptions, notation: Notation) -> EncodedTexts:
        texts = self.texts_in(table, options)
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


def second_of(names: Sequence[str]) -> str | None:
    return names[1] if len(names) > 1 else None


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
    def fit(cls, names: Sequence[str], texts: Texts, train: RowIndices, spec: DataSpec) -> Self:
        blank = cls(names[0], spec.max_tokens, spec.derive, spec.tokenizer, [], second=second_of(names))
        counts = Counter(
            token for code in texts.codes[train] for token in set(blank._words(texts.texts[code])[0])
        )
        ranked = sorted((-count, token) for token, count in counts.items() if count >= MIN_ROWS)
        return replace(blank, vocabulary=[token for _, token in ranked[:MAX_VOCABULARY]])

    def _words(self, text: str) -> tuple[list[str], bool]:
        (first, *others), cut = self.tokens(text, self.tokenizer)
        return [*first, PAIR[1], *others[0]] if others and text else first, cut

    @cached_property
    def _ids(self) -> dict[str, int]:
        return {token: code for code, token in enumerate(self.vocabulary, UNKNOWN_TOKEN + 1)}

    def token_ids(self, texts: Sequence[str]) -> tuple[Ids, NDArray[np.bool_]]:
        ids, cut = np.zeros((len(texts), self.max_tokens), np.int32), np.zeros(len(texts), bool)
        for row, text in enumerate(texts):
            tokens, cut[row] = self._words(text)
            ids[row, : len(tokens)] = [self._ids.get(token, UNKNOWN_TOKEN) for token in tokens]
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
    prompt: str | None = field(default=None, kw_only=True)
    """The study's own. With None, a frozen model reads the one that it declares."""

    @classmethod
    def of(cls, names: Sequence[str], files: ModelFiles, max_tokens: int, spec: DataSpec) -> Self:
        # The network holds the weights of a model that is trained whole.
        digests = {
            f: own for f, own in files.digests.items() if spec.fine_tune is not True or not is_weights(f)
        }
        source = files.name if files.revision else str(files.folder)
        return cls(
            *(names[0], max_tokens, spec.derive, source, files.revision, digests),
            metadata.version("transformers"),
            sentence_transformers=metadata.version("sentence-transformers") if files.whole else None,
            second=second_of(names),
            prompt=spec.prompt,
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
        return self.tokenizer([self.sides((self.prompt or "") + text) for text in texts])


@dataclass(frozen=True)
class Embedded(Pieces):
    """The vectors of a frozen Hugging Face model, standardised as any others are."""

    means: list[float]
    scales: list[float]
    raw: bool = False

    @classmethod
    def fit(cls, pieces: Pieces, vectors: EncodedTexts, train: RowIndices, *, raw: bool = False) -> Self:
        fitted = Vectors.fit(pieces.name, vectors.matrix, vectors.codes[train], dead_below=_DEAD_COLUMN)
        return cls(**asdict(pieces), means=fitted.means, scales=fitted.scales, raw=raw).reading(pieces.files)

    @property
    def width(self) -> int:
        return len(self.means)

    @cached_property
    def _model(self) -> Any:
        from fairfront_train.datasets.text.pretrained import load_model

        return load_model(self.files, self.max_tokens, self.prompt)

    def token_ids(self, texts: Sequence[str]) -> tuple[Ids, NDArray[np.bool_]]:
        return ids_by_side(self._model, self, texts)

    def _matrix(self, texts: Sequence[str], ids: Ids) -> NDArray[Any]:
        from fairfront_train.datasets.text.frozen import new_vectors

        return vectors_by_side(partial(new_vectors, self._model), self, texts, ids)

    def encode(self, values: EncodedTexts, rows: RowIndices, out: NDArray[np.float32]) -> None:
        Vectors(self.name, self.means, self.scales, raw=self.raw).encode(
            values.matrix, values.codes[rows], out
        )


def ids_by_side(model: Any, feature: Pieces, texts: Sequence[str]) -> tuple[Ids, NDArray[np.bool_]]:
    """A frozen model reads each text of a pair alone, so a row holds both their ids."""
    sides = len(feature.names)
    ids, cut = model.token_ids([side for text in texts for side in feature.sides(text)])
    return ids.reshape(len(texts), sides * ids.shape[1]), cut.reshape(len(texts), sides).any(1)


def vectors_by_side(
    encode: Callable[[list[str], Ids], NDArray[np.float32]], feature: Pieces, texts: Sequence[str], ids: Ids
) -> NDArray[np.float32]:
    """A pair's vectors u and v become (u, v, |u − v|), as in Reimers and Gurevych (2019)."""
    sides = [side for text in texts for side in feature.sides(text)]
    vectors = encode(sides, ids.reshape(len(sides), ids.shape[1] // len(feature.names)))
    if feature.second is None:
        return vectors
    return np.hstack([u := vectors[::2], v := vectors[1::2], abs(u - v)])

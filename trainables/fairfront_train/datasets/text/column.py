"""A study's `text` column: read, tokenised, checked and described. Only train rows decide anything."""

import hashlib
import json
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from fairfront_train.datasets import limits
from fairfront_train.datasets.cells.table import Table
from fairfront_train.datasets.dataset import Pretrained, Tokens
from fairfront_train.datasets.spec import LORA, LSTM, NGRAMS, DataSpec
from fairfront_train.datasets.tabular.features import RowIndices
from fairfront_train.datasets.text.features import (
    UNKNOWN_TOKEN,
    Embedded,
    EncodedTexts,
    Pieces,
    TextFeature,
    Texts,
    Words,
    check_size,
    cut_warning,
    ids_by_side,
    vectors_by_side,
)
from fairfront_train.datasets.text.model_files import find_model
from fairfront_train.datasets.text.ngrams import Ngrams
from fairfront_train.datasets.text.tokens import Ids, PieceTokenizer
from fairfront_train.errors import InputError

if TYPE_CHECKING:
    from fairfront_train.datasets.text.frozen import Encode
    from fairfront_train.datasets.text.pretrained import TextModel

MAX_TOKENS = 8192
_FEWEST_TOKENS_OF_A_PAIR = 8
_MANY_UNKNOWN = 0.3
_FINE_TUNED_STEPS = {"Transformer", "Pooling", "Normalize"}


@dataclass(frozen=True)
class TextColumn:
    feature: TextFeature
    values: EncodedTexts
    texts: Texts
    summary: dict[str, Any]
    tokens: Tokens | None
    """This is None with n-grams or a frozen encoder, whose inputs are vectors."""

    def fingerprint(self, rows: RowIndices) -> str:
        digest = hashlib.sha256()
        for code in self.texts.codes[rows]:
            digest.update(self.texts.texts[code].encode() + b"\xff")
        return digest.hexdigest()[:12]

    @property
    def encoder_fingerprint(self) -> str:
        """A digest of the vocabulary or the model's files. It does not depend on where they are kept."""
        feature = self.feature
        own = getattr(feature, "buckets" if isinstance(feature, Ngrams) else "vocabulary", None)
        basis = feature.files.digests if isinstance(feature, Pieces) else own
        return hashlib.sha256(json.dumps(basis).encode()).hexdigest()[:12]


def check_text_keys(spec: DataSpec) -> None:
    given = [key for key in ("encoder", "fine_tune", "prompt") if getattr(spec, key) not in (None, False)]
    if given and spec.text is None:
        raise InputError(f"`{given[0]}` is for text. Name the column that holds it with `text`.")
    for key in (key for key in given if key != "encoder" and not spec.is_pretrained):
        raise InputError(
            f"`{key}` needs a Hugging Face model as `encoder`, such as "
            "sentence-transformers/all-MiniLM-L6-v2."
        )
    if len(spec.text_columns) > 1 and spec.max_tokens < _FEWEST_TOKENS_OF_A_PAIR:
        raise InputError(f"A pair of texts needs a `max_tokens` of {_FEWEST_TOKENS_OF_A_PAIR} or more.")
    if not 1 <= spec.max_tokens <= MAX_TOKENS:
        raise InputError(f"`max_tokens` must be from 1 to {MAX_TOKENS:,}, not {spec.max_tokens:,}.")


def read_text_column(
    table: Table,
    names: list[str],
    spec: DataSpec,
    *,
    train: RowIndices,
    kept: RowIndices,
    used: RowIndices,
    labels: NDArray[np.int64],
    encode: "Encode | bool",
    quiet: bool,
) -> TextColumn:
    """`used` has the rows beyond `kept` that need inputs too. Without `encode`, frozen vectors are zeros."""
    texts, name = Texts.of(table, names, spec, used), names[0]
    if not any(texts.texts[code] for code in texts.codes[train]):
        raise InputError(f"{table.source}: {name!r} (`text`) is empty in every train row.")
    check_size(len(used), spec.max_tokens)

    feature: Words | Ngrams | Pieces
    default, at_limit = NGRAMS if table.rules.knows_ngrams else LSTM, False
    encoder = default if spec.encoder is None else spec.encoder
    if encoder == NGRAMS:
        ids, cut = (feature := Ngrams.blank(names, spec)).token_ids(texts.texts)
        feature = feature.fit(texts, ids, train, labels)
        size, unknown, is_empty = feature.width, -1, not feature.width
    elif encoder == LSTM:
        ids, cut = (feature := Words.fit(names, texts, train, spec)).token_ids(texts.texts)
        size, unknown, is_empty = (
            len(feature.vocabulary) + UNKNOWN_TOKEN,
            UNKNOWN_TOKEN,
            not feature.vocabulary,
        )
    else:
        model = _model(table, spec)
        feature = Pieces.of(names, model.files, model.max_tokens, spec)
        size, unknown, is_empty = feature.tokenizer.size, feature.tokenizer.unknown or -1, False
        ids, cut = (
            feature.token_ids(texts.texts) if spec.fine_tune else ids_by_side(model, feature, texts.texts)
        )
        at_limit = model.max_tokens == model.token_limit
    if is_empty:
        raise InputError(
            f"No token of {name!r} (`text`) is in two train rows, so nothing can be learnt from it. "
            "Is it the right column? A Hugging Face model as `encoder` needs fewer rows."
        )
    summary = {
        "column": " and ".join(names),
        "encoder": encoder,
        "fine_tune": spec.fine_tune,
        "derive": spec.derive,
        "max_tokens": feature.max_tokens,
        "vocabulary": size,
        **_counts(texts, ids, cut, unknown, kept),
    }
    table.warnings += _warnings(feature, summary, len(kept), at_limit)

    values = EncodedTexts(texts.codes, ids)
    if not isinstance(feature, Pieces):
        tokens = Tokens(feature.max_tokens, size) if encoder == LSTM else None
        return TextColumn(feature, values, texts, summary, tokens)
    if spec.fine_tune:
        pretrained = _pretrained(model, lora=spec.fine_tune == LORA) if encode else None
        return TextColumn(feature, values, texts, summary, Tokens(feature.max_tokens, size, pretrained))
    frozen = partial(_frozen_vectors, table, model, encode, quiet)
    values = EncodedTexts(texts.codes, vectors_by_side(frozen, feature, texts.texts, ids))
    return TextColumn(Embedded.fit(feature, values, train, raw=spec.is_encoder), values, texts, summary, None)


def _model(table: Table, spec: DataSpec) -> "TextModel":
    files = find_model(str(spec.encoder), whole=table.rules.reads_whole_encoders)
    size = PieceTokenizer(files, spec.max_tokens).size
    if size > files.config.get("vocab_size", size):
        raise InputError(
            f"The tokenizer of {files.name!r} has {size:,} tokens, and its model only "
            f"{files.config['vocab_size']:,}. Save a model with its own tokenizer."
        )
    from fairfront_train.datasets.text.pretrained import load_model

    model = load_model(files, spec.max_tokens, spec.prompt)
    skipped = [f"{step} step" for step in files.steps if step not in _FINE_TUNED_STEPS]
    skipped += ["prompt"] if model.prompt and spec.prompt is None else []
    if skipped and (spec.fine_tune or not files.whole):
        table.warnings.append(f"The encoder is used without its {' and '.join(skipped)}.")
    return model


def _frozen_vectors(
    table: Table, model: "TextModel", encode: "Encode | bool", quiet: bool, texts: list[str], ids: Ids
) -> Any:
    from fairfront_train.datasets.text.frozen import cached_vectors

    shape = len(ids), model.width
    limits.check_memory(f"A table of {shape[0]:,} texts × {shape[1]:,} inputs", 16 * shape[0] * shape[1])
    if not encode:
        return np.broadcast_to(np.float32(0), shape)
    vectors, cache_warning = cached_vectors(
        model, texts, ids, quiet=quiet, encode=encode if callable(encode) else None
    )
    table.warnings += [cache_warning] if cache_warning else []
    return vectors


def _pretrained(model: "TextModel", *, lora: bool) -> Pretrained:
    from fairfront_train.datasets.text.transformer import pretrained_weights

    return Pretrained(
        model.files.config, model.pooling, model.pooled_width, pretrained_weights(model.files), lora
    )


def _counts(
    texts: Texts, ids: NDArray[np.int32], cut: NDArray[np.bool_], unknown: int, kept: RowIndices
) -> dict[str, Any]:
    rows = np.bincount(texts.codes[kept], minlength=len(ids))
    return {
        "empty": int(rows[texts.texts.index("")]) if "" in texts.texts else 0,
        "cut": int(rows @ cut),
        "unknown_tokens": round(float(rows @ (ids == unknown).sum(1) / max(rows @ (ids > 0).sum(1), 1)), 4),
    }


def _warnings(feature: TextFeature, summary: dict[str, Any], rows: int, at_limit: bool) -> list[str]:
    warnings = []
    if empty := summary["empty"]:
        warnings.append(
            f"{empty:,} of the {rows:,} texts in {feature.name!r} are empty. Their rows are kept."
        )
    if summary["cut"]:
        advice = "The encoder takes no more." if at_limit else "To read more of them, raise `max_tokens`."
        warnings.append(f"{cut_warning(feature, summary['cut'], rows)} {advice}")
    if (share := summary["unknown_tokens"]) > _MANY_UNKNOWN:
        advice = (
            "Choose an encoder that was made for this language."
            if isinstance(feature, Pieces)
            else "The LSTM knows the tokens of two or more train rows. Try a Hugging Face model."
        )
        warnings.append(f"{share:.0%} of the tokens in {feature.name!r} are unknown to the encoder. {advice}")
    return warnings

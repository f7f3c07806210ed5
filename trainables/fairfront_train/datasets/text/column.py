"""A study's `text` column: read, tokenised, checked and described. Only train rows decide anything."""

import hashlib
import json
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from fairfront_train.datasets import limits
from fairfront_train.datasets.cells.table import Table
from fairfront_train.datasets.cells.values import missing_in
from fairfront_train.datasets.dataset import Pretrained, Tokens
from fairfront_train.datasets.spec import LSTM, DataSpec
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
)
from fairfront_train.datasets.text.model_files import find_model
from fairfront_train.datasets.text.tokens import Ids, PieceTokenizer
from fairfront_train.errors import InputError

if TYPE_CHECKING:
    from fairfront_train.datasets.text.pretrained import TextModel

MAX_TOKENS = 8192
_MANY_UNKNOWN = 0.3
_FINE_TUNED_STEPS = {"Transformer", "Pooling", "Normalize"}


@dataclass(frozen=True)
class TextColumn:
    feature: TextFeature
    values: EncodedTexts
    texts: Texts
    summary: dict[str, Any]
    tokens: Tokens | None
    """This is None with a frozen encoder, whose inputs are vectors."""

    def fingerprint(self, rows: RowIndices) -> str:
        digest = hashlib.sha256()
        for code in self.texts.codes[rows]:
            digest.update(self.texts.texts[code].encode() + b"\xff")
        return digest.hexdigest()[:12]

    @property
    def encoder_fingerprint(self) -> str:
        """A digest of the vocabulary or the model's files. It does not depend on where they are kept."""
        feature = self.feature
        basis = feature.files.digests if isinstance(feature, Pieces) else getattr(feature, "vocabulary", None)
        return hashlib.sha256(json.dumps(basis).encode()).hexdigest()[:12]


def check_text_keys(spec: DataSpec) -> None:
    if spec.text is None and (spec.encoder is not None or spec.fine_tune):
        key = "fine_tune" if spec.encoder is None else "encoder"
        raise InputError(f"`{key}` is for text. Name the column that holds it with `text`.")
    if spec.fine_tune and spec.uses_lstm:
        raise InputError(
            "`fine_tune` needs a Hugging Face model as `encoder`, such as "
            "sentence-transformers/all-MiniLM-L6-v2. The LSTM is always trained."
        )
    if not 1 <= spec.max_tokens <= MAX_TOKENS:
        raise InputError(f"`max_tokens` must be from 1 to {MAX_TOKENS:,}, not {spec.max_tokens:,}.")


def read_text_column(
    table: Table,
    name: str,
    spec: DataSpec,
    *,
    train: RowIndices,
    kept: RowIndices,
    used: RowIndices,
    encode: bool,
    quiet: bool,
) -> TextColumn:
    """`used` has the rows beyond `kept` that need inputs too. Without `encode`, frozen vectors are zeros."""
    texts = Texts.read(table.columns[name], missing_in(spec, name), used)
    if not any(texts.texts[code] for code in texts.codes[train]):
        raise InputError(f"{table.source}: {name!r} (`text`) is empty in every train row.")
    check_size(len(used), spec.max_tokens)

    feature: Words | Pieces
    if spec.uses_lstm:
        feature = Words.fit(name, texts, train, spec)
        size, unknown = len(feature.vocabulary) + UNKNOWN_TOKEN, UNKNOWN_TOKEN
        if not feature.vocabulary:
            raise InputError(
                f"No token of {name!r} (`text`) is in two train rows, so an LSTM can learn nothing from it. "
                "Is it the right column? A Hugging Face model as `encoder` needs fewer rows."
            )
        (ids, cut), at_limit = feature.token_ids(texts.texts), False
    else:
        model = _model(table, spec)
        feature = Pieces.of(name, model.files, model.max_tokens, spec.derive)
        size, unknown = feature.tokenizer.size, feature.tokenizer.unknown or -1
        ids, cut = (feature if spec.fine_tune else model).token_ids(texts.texts)
        at_limit = model.max_tokens == model.token_limit
    summary = {
        "column": name,
        "encoder": LSTM if spec.uses_lstm else spec.encoder,
        "fine_tune": spec.fine_tune,
        "derive": spec.derive,
        "max_tokens": feature.max_tokens,
        "vocabulary": size,
        **_counts(texts, ids, cut, unknown, kept),
    }
    table.warnings += _warnings(feature, summary, len(kept), at_limit)

    values = EncodedTexts(texts.codes, ids)
    if isinstance(feature, Words):
        return TextColumn(feature, values, texts, summary, Tokens(feature.max_tokens, size))
    if spec.fine_tune:
        pretrained = _pretrained(model) if encode else None
        return TextColumn(feature, values, texts, summary, Tokens(feature.max_tokens, size, pretrained))
    values = EncodedTexts(texts.codes, _frozen_vectors(table, model, texts, ids, encode, quiet))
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

    model = load_model(files, spec.max_tokens)
    skipped = [f"{step} step" for step in files.steps if step not in _FINE_TUNED_STEPS]
    skipped += ["prompt"] if model.prompt else []
    if skipped and (spec.fine_tune or not files.whole):
        table.warnings.append(f"The encoder is used without its {' and '.join(skipped)}.")
    return model


def _frozen_vectors(
    table: Table, model: "TextModel", texts: Texts, ids: Ids, encode: bool, quiet: bool
) -> Any:
    from fairfront_train.datasets.text.frozen import cached_vectors

    shape = len(ids), model.width
    limits.check_memory(f"A table of {shape[0]:,} texts × {shape[1]:,} inputs", 16 * shape[0] * shape[1])
    if not encode:
        return np.broadcast_to(np.float32(0), shape)
    vectors, cache_warning = cached_vectors(model, texts.texts, ids, quiet=quiet)
    table.warnings += [cache_warning] if cache_warning else []
    return vectors


def _pretrained(model: "TextModel") -> Pretrained:
    from fairfront_train.datasets.text.transformer import load_transformer

    # Trials build the transformer without sentence-transformers, and its weights must have their names.
    transformer = load_transformer(model.files)
    weights = {name: tensor.numpy().copy() for name, tensor in transformer.state_dict().items()}
    width = transformer.config.hidden_size * len(model.pooling)
    return Pretrained(model.files.config, model.pooling, width, weights)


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

"""The vectors of a Hugging Face model that is not trained."""

import hashlib
import random
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from tqdm import tqdm

from fairfront_train.datasets.text.buckets import length_buckets
from fairfront_train.datasets.text.pretrained import TextModel
from fairfront_train.datasets.text.tokens import Ids
from fairfront_train.datasets.text.transformer import BUCKET_TOKENS
from fairfront_train.datasets.text.vector_cache import KEY_BYTES, VectorCache
from fairfront_train.errors import InputError

_TOKENS_PER_STEP = 16_384
"""This many tokens are encoded between two updates of the cache and the progress bar."""


def new_vectors(model: TextModel, texts: Sequence[str], ids: Ids) -> NDArray[np.float32]:
    """Encode rows to predict. Nothing is cached, and progress is shown only after five seconds."""
    vectors = np.zeros((len(ids), model.width), np.float32)
    with _progress(len(ids), 0, delay=5) as bar:
        for rows in length_buckets((ids > 0).sum(1), _TOKENS_PER_STEP):
            vectors[rows] = _compute(model, texts, ids, rows)
            bar.update(len(rows))
    return vectors


def cached_vectors(
    model: TextModel, texts: Sequence[str], ids: Ids, *, quiet: bool = False
) -> tuple[NDArray[np.float32], str | None]:
    """Encode a study's texts. Return the vectors, and a warning if they could not be cached."""
    lengths = (ids > 0).sum(1)
    keys = [
        hashlib.blake2b(row[:length].astype("<i4").tobytes(), digest_size=KEY_BYTES).digest()
        for row, length in zip(ids, lengths, strict=True)
    ]
    _, first, key_of = np.unique(np.array(keys), return_index=True, return_inverse=True)
    cache = VectorCache(model.cache_name, [keys[row] for row in first], model.width)
    cache.refresh()
    if len(missing := np.flatnonzero(~cache.known)):
        steps = [missing[rows] for rows in length_buckets(lengths[first[missing]], _TOKENS_PER_STEP)]
        # Runs that start together then share the work, and the time left is estimated well.
        random.Random().shuffle(steps)
        with _progress(len(first), len(first) - len(missing), disable=quiet) as bar:
            for step in steps:
                if len(rows := step[~cache.known[step]]):
                    cache.add(rows, _compute(model, texts, ids, first[rows]))
                bar.update(len(step))
        # The trials need the GPU's memory.
        model.module.cpu()
        torch.cuda.empty_cache()
    return cache.vectors[key_of], cache.cache_warning


@torch.no_grad()
def _compute(
    model: TextModel, texts: Sequence[str], ids: Ids, rows: NDArray[np.int64]
) -> NDArray[np.float32]:
    """A text with no token at all gets zeros."""
    model.module.to(device := "cuda" if torch.cuda.is_available() else "cpu")
    vectors = np.zeros((len(rows), model.width), np.float32)
    lengths = (ids[rows] > 0).sum(1)
    # The library would batch by characters, which leaves more padding than by tokens.
    for bucket in length_buckets(lengths, BUCKET_TOKENS[device]):
        if len(read := bucket[lengths[bucket] > 0]):
            vectors[read] = model.encode([texts[row] for row in rows[read]], ids[rows[read]]).cpu().numpy()
    if not np.isfinite(vectors).all():
        raise InputError(f"The encoder {model.files.name!r} gives vectors that are not finite.")
    return vectors


def _progress(total: int, done: int, **options: Any) -> Any:
    seconds = 0.2 if sys.stderr.isatty() else 20
    return tqdm(
        desc="Encoding texts", total=total, initial=done, unit=" texts", mininterval=seconds, **options
    )

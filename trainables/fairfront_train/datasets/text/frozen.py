"""The vectors of a Hugging Face model that is not trained."""

import hashlib
import random
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import tee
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
from fairfront_train.nn.devices import default_device

_TOKENS_PER_STEP = 16_384
"""This many tokens are encoded between two updates of the cache and the progress bar."""


Shard = tuple[list[str], Ids]
Encode = Callable[[TextModel, Iterable[Shard]], Iterator[NDArray[np.float32]]]
"""Gives each shard's vectors, in order."""


def encode_here(
    model: TextModel, shards: Iterable[Shard], *, may_use_card: bool = True
) -> Iterator[NDArray[np.float32]]:
    try:
        yield from (
            encode_shard(model, shard, default_device() if may_use_card else "cpu") for shard in shards
        )
    finally:
        # The trials need the card's memory.
        model.module.cpu()
        torch.cuda.empty_cache()


def new_vectors(model: TextModel, texts: Sequence[str], ids: Ids) -> NDArray[np.float32]:
    """Encode rows to predict. Nothing is cached, and progress is shown only after five seconds."""
    vectors = np.zeros((len(ids), model.width), np.float32)
    steps = list(length_buckets((ids > 0).sum(1), _TOKENS_PER_STEP))
    shards = (([texts[row] for row in rows], ids[rows]) for rows in steps)
    with _progress(len(ids), 0, delay=5) as bar:
        for rows, found in zip(steps, encode_here(model, shards), strict=True):
            vectors[rows] = found
            bar.update(len(rows))
    return vectors


def cached_vectors(
    model: TextModel, texts: Sequence[str], ids: Ids, *, quiet: bool = False, encode: Encode | None = None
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
        asked, answered = tee(rows for step in steps if len(rows := step[~cache.known[step]]))
        shards = (([texts[row] for row in first[rows]], ids[first[rows]]) for rows in asked)
        with _progress(len(first), len(first) - len(missing), disable=quiet) as bar:
            for found, rows in zip((encode or encode_here)(model, shards), answered, strict=True):
                cache.add(rows, found)
                bar.update(int(cache.known.sum()) - bar.n)
    return cache.vectors[key_of], cache.cache_warning


@torch.no_grad()
def encode_shard(model: TextModel, shard: Shard, device: str) -> NDArray[np.float32]:
    """A text with no token at all gets zeros."""
    model.module.to(device)
    texts, ids = shard
    vectors, lengths = np.zeros((len(ids), model.width), np.float32), (ids > 0).sum(1)
    # The library would batch by characters, which leaves more padding than by tokens.
    for bucket in length_buckets(lengths, BUCKET_TOKENS["cpu" if device == "cpu" else "cuda"]):
        if len(read := bucket[lengths[bucket] > 0]):
            vectors[read] = model.encode([texts[row] for row in read], ids[read]).cpu().numpy()
    if not np.isfinite(vectors).all():
        raise InputError(f"The encoder {model.files.name!r} gives vectors that are not finite.")
    return vectors


def _progress(total: int, done: int, **options: Any) -> Any:
    seconds = 0.2 if sys.stderr.isatty() else 20
    return tqdm(
        desc="Encoding texts", total=total, initial=done, unit=" texts", mininterval=seconds, **options
    )

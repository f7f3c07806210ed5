"""The vectors of a Hugging Face model that is not trained."""

import hashlib
import random
import sys
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairfront_train.datasets.text.buckets import length_buckets
from fairfront_train.datasets.text.model_files import ModelFiles
from fairfront_train.datasets.text.tokens import Ids
from fairfront_train.datasets.text.vector_cache import KEY_BYTES, VectorCache
from fairfront_train.errors import InputError

_TOKENS_PER_STEP = 16_384
"""This many tokens are encoded between two updates of the cache and the progress bar."""


class FrozenEncoder:
    """Computes the vectors of texts. It loads the model only when a vector is not in the cache."""

    def __init__(self, files: ModelFiles) -> None:
        self._files = files

    def vectors(self, ids: Ids) -> NDArray[np.float32]:
        """Encode rows to predict. Nothing is cached, and progress is shown only after five seconds."""
        vectors = np.zeros((len(ids), self._files.width), np.float32)
        steps = list(length_buckets((ids > 0).sum(1), _TOKENS_PER_STEP))
        with _progress(len(ids), 0, delay=5) as bar:
            for rows in steps:
                vectors[rows] = self._compute(ids[rows])
                bar.update(len(rows))
        return vectors

    def cached_vectors(self, ids: Ids, *, quiet: bool = False) -> tuple[NDArray[np.float32], str | None]:
        """Encode a study's texts. Return the vectors, and a warning if they could not be cached."""
        lengths = (ids > 0).sum(1)
        keys = [
            hashlib.blake2b(row[:length].astype("<i4").tobytes(), digest_size=KEY_BYTES).digest()
            for row, length in zip(ids, lengths, strict=True)
        ]
        _, first, key_of = np.unique(np.array(keys), return_index=True, return_inverse=True)
        cache = VectorCache(self._files.digest, [keys[row] for row in first], self._files.width)
        cache.refresh()
        if len(missing := np.flatnonzero(~cache.known)):
            steps = [missing[rows] for rows in length_buckets(lengths[first[missing]], _TOKENS_PER_STEP)]
            # Runs that start together then share the work, and the time left is estimated well.
            random.Random().shuffle(steps)
            with _progress(len(first), len(first) - len(missing), disable=quiet) as bar:
                for step in steps:
                    if len(rows := step[~cache.known[step]]):
                        cache.add(rows, self._compute(ids[first[rows]]))
                    bar.update(len(step))
        return cache.vectors[key_of], cache.cache_warning

    @cached_property
    def _model(self) -> Any:
        import torch

        from fairfront_train.datasets.text.transformer import load_transformer

        return load_transformer(self._files).to("cuda" if torch.cuda.is_available() else "cpu")

    def _compute(self, ids: Ids) -> NDArray[np.float32]:
        import torch

        from fairfront_train.datasets.text.transformer import text_vectors

        model = self._model
        with torch.no_grad():
            vectors = text_vectors(model, torch.from_numpy(ids).to(model.device), self._files.pooling)
        if not vectors.isfinite().all():
            raise InputError(f"The encoder {self._files.name!r} gives vectors that are not finite.")
        if "Normalize" in self._files.modules:
            vectors = torch.nn.functional.normalize(vectors)
        return vectors.cpu().numpy()

    def release(self) -> None:
        """Leave the GPU's memory to the trials."""
        if (model := vars(self).pop("_model", None)) is not None and model.device.type == "cuda":
            import torch

            model.cpu()
            torch.cuda.empty_cache()


def _progress(total: int, done: int, **options: Any) -> Any:
    from tqdm import tqdm

    seconds = 0.2 if sys.stderr.isatty() else 20
    return tqdm(
        desc="Encoding texts", total=total, initial=done, unit=" texts", mininterval=seconds, **options
    )

"""A Hugging Face model, loaded as sentence-transformers defines it, to turn texts into vectors."""

import zlib
from collections.abc import Sequence
from itertools import compress
from typing import Any

import numpy as np
import sentence_transformers
import torch
from numpy.typing import NDArray
from sentence_transformers.sentence_transformer.modules import Pooling

from fairfront_train.datasets.text.model_files import ModelFiles
from fairfront_train.datasets.text.tokens import TEXTS_PER_CALL, Ids, PieceTokenizer
from fairfront_train.datasets.text.transformer import load_transformer, loading, text_vectors
from fairfront_train.errors import InputError

_STEPS = {"Transformer", "Pooling", "WeightedLayerPooling", "Dense", "Dropout", "LayerNorm", "Normalize"}
"""The steps that load nothing but their settings and safetensors."""


class SentenceModel:
    """Gives the vectors of `SentenceTransformer.encode`, with the default prompt and every declared step."""

    def __init__(self, files: ModelFiles, max_tokens: int, prompt: str | None = None) -> None:
        self.files, self.module = files, _load_steps(files)
        # Some models leave a prompt's tokens out of the pooling, so the same ids can give other vectors.
        own = "" if prompt is None else f"-{zlib.crc32(prompt.encode()):08x}"
        self.cache_name = f"{files.digest}-{sentence_transformers.__version__}{own}"
        self.token_limit: int = min(files.token_limit, self.module.max_seq_length)
        self.max_tokens = min(max_tokens, self.token_limit)
        self.width: int = self.module.get_embedding_dimension()
        self.prompt = self.module.prompts.get(self.module.default_prompt_name) if prompt is None else prompt
        pooling = next((step for step in self.module if isinstance(step, Pooling)), None)
        if pooling is None:
            raise InputError(f"The encoder {files.name!r} has no Pooling step to give one vector for a text.")
        self.pooling = _modes(pooling.pooling_mode)
        self.pooled_width: int = pooling.get_embedding_dimension()

    def token_ids(self, texts: Sequence[str]) -> tuple[Ids, NDArray[np.bool_]]:
        """The ids that `encode` will read, and whether each text was cut."""
        ids = self._ids(texts, self.max_tokens)
        cut = ids[:, -1] > 0
        cut[cut] = self._ids(list(compress(texts, cut)), self.max_tokens + 1)[:, -1] > 0
        return ids, cut

    def encode(self, texts: list[str], ids: Ids) -> torch.Tensor:
        return self.module.encode(
            texts,
            prompt=self.prompt,
            processing_kwargs={"text": {"max_length": self.max_tokens}},
            batch_size=len(texts),
            show_progress_bar=False,
            convert_to_tensor=True,
        )

    def _ids(self, texts: Sequence[str], length: int) -> Ids:
        ids = np.zeros((len(texts), length), np.int32)
        for first in range(0, len(texts), TEXTS_PER_CALL):
            some = texts[first : first + TEXTS_PER_CALL]
            found = self.module.preprocess(
                some, self.prompt, processing_kwargs={"text": {"max_length": length}}
            )
            codes, present = found["input_ids"].numpy(), found["attention_mask"].numpy() > 0
            ids[first : first + len(some)][np.arange(length) < present.sum(1)[:, None]] = codes[present] + 1
        return ids


class PooledModel:
    """For studies and models of fairfront 0.1.0, which read no prompt and no step but pooling and scaling."""

    prompt = None

    def __init__(self, files: ModelFiles, max_tokens: int) -> None:
        self.files, self.module, self.cache_name = files, load_transformer(files), files.digest
        self.token_limit, self.max_tokens = files.token_limit, min(max_tokens, files.token_limit)
        self._tokenizer = PieceTokenizer(files, self.max_tokens)
        step = files.steps.get("Pooling")
        self.pooling = _modes(
            Pooling.load_config(str(files.folder), step)["pooling_mode"] if step else "mean"
        )
        self.width = self.pooled_width = int(self.module.config.hidden_size) * len(self.pooling)

    def token_ids(self, texts: Sequence[str]) -> tuple[Ids, NDArray[np.bool_]]:
        return self._tokenizer([[text] for text in texts])

    def encode(self, texts: list[str], ids: Ids) -> torch.Tensor:
        vectors = text_vectors(self.module, torch.from_numpy(ids).to(self.module.device), self.pooling)
        return torch.nn.functional.normalize(vectors) if "Normalize" in self.files.steps else vectors


TextModel = SentenceModel | PooledModel


def load_model(files: ModelFiles, max_tokens: int, prompt: str | None = None) -> TextModel:
    return SentenceModel(files, max_tokens, prompt) if files.whole else PooledModel(files, max_tokens)


def _modes(pooling: str | Sequence[str]) -> list[str]:
    return [pooling] if isinstance(pooling, str) else list(pooling)


def _load_steps(files: ModelFiles) -> Any:
    if unknown := sorted(set(files.steps) - _STEPS):
        raise InputError(f"The encoder {files.name!r} has a {unknown[0]} step, which fairfront does not run.")
    # sentence-transformers would fill missing weights with random numbers, and this refuses them.
    load_transformer(files)
    with loading(files) as view:
        model = sentence_transformers.SentenceTransformer(
            view,
            device="cpu",
            local_files_only=True,
            trust_remote_code=False,
            model_kwargs={"dtype": torch.float32, "use_safetensors": True},
            # With padding on the left, a text's positions would depend on the others in its batch.
            processor_kwargs={"padding_side": "right"},
        )
        tokenizer = model.tokenizer
        tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token or tokenizer.convert_ids_to_tokens(0)
    return model

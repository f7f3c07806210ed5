"""The encoders that learn from token ids. Table columns join the text's vector before the MLP."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from fairfront_train.datasets.text.transformer import blank_transformer, text_vectors
from fairfront_train.models.encoders.base import DataShape, Weights
from fairfront_train.models.encoders.mlp import MlpConfig, MlpEncoder
from fairfront_train.nn import lora
from fairfront_train.nn.devices import in_bf16
from fairfront_train.nn.layers import Dropout, Linear
from fairfront_train.nn.tensors import shared_tensor, uploaded
from fairfront_train.settings import TrainSettings

_EMBEDDING_BOUND = 0.1
_BUCKET_VALUES = 2**20
"""The most tokens × LSTM width in one bucket. Larger gates would make glibc map fresh pages at each step."""


@dataclass(frozen=True, kw_only=True)
class _TextVector:
    token_columns: int
    text_width: int
    """The width of the text's vector."""


@dataclass(frozen=True, kw_only=True)
class TextConfig(MlpConfig, _TextVector):
    """A text's vector, and the dense layers that read it beside the table columns."""


def _text_fields(settings: TrainSettings, data: DataShape, text_width: int) -> dict[str, Any]:
    assert data.text is not None
    columns = data.text.columns
    dense = MlpConfig.from_settings(settings, data._replace(inputs=data.inputs - columns + text_width))
    assert dense is not None
    return asdict(dense) | {"token_columns": columns, "text_width": text_width}


@dataclass(frozen=True, kw_only=True)
class LstmConfig(TextConfig):
    vocabulary: int
    embedding: int

    @classmethod
    def from_settings(cls, settings: TrainSettings, data: DataShape) -> Self | None:
        if data.text is None or data.text.pretrained is not None:
            return None
        state_is_h = not settings.layers and data.inputs == data.text.columns
        shared = _text_fields(settings, data, settings.width if state_is_h else settings.hidden)
        return cls(**shared, vocabulary=data.text.vocabulary, embedding=settings.embedding)

    def build(self) -> nn.Module:
        return LstmEncoder(self)


@dataclass(frozen=True, kw_only=True)
class TransformerConfig(TextConfig):
    pretrained_module = "transformer"

    config: dict[str, Any]
    pooling: list[str]
    lora_rank: int = 0
    """With 0, the whole model trains."""

    @classmethod
    def from_settings(cls, settings: TrainSettings, data: DataShape) -> Self | None:
        if data.text is None or (model := data.text.pretrained) is None:
            return None
        shared = _text_fields(settings, data, model.width)
        return cls(
            **shared, config=model.config, pooling=model.pooling, lora_rank=settings.lora_rank * model.lora
        )

    def build(self) -> nn.Module:
        return TransformerEncoder(self)

    def load_pretrained(self, encoder: nn.Module, weights: Weights, *, is_new: bool) -> None:
        assert isinstance(encoder, TransformerEncoder)
        if self.lora_rank:
            lora.load_base(encoder.transformer, _tensors(weights))
            encoder.lacks_base = False
        elif is_new:
            encoder.transformer.load_state_dict(_tensors(weights))

    def initialize_head(self, head: Linear) -> None:
        # A random bias can outweigh a narrow h, and fine-tuning may take too few steps to undo it.
        nn.init.zeros_(head.bias)


def _tensors(weights: Weights) -> dict[str, Tensor]:
    return {name: shared_tensor(array, torch.device("cpu")) for name, array in weights().items()}


class TextEncoder(nn.Module, ABC):
    def __init__(self, config: TextConfig) -> None:
        super().__init__()
        self.config = config
        # `forward` and `read` apply the input dropout themselves.
        self.input_dropout = Dropout(config.input_dropout)
        self.mlp = MlpEncoder(replace(config, input_dropout=0.0))

    @abstractmethod
    def read(self, ids: Tensor) -> Tensor:
        """A vector for each text."""

    def forward(self, features: Tensor) -> Tensor:
        table, ids = features[:, : -self.config.token_columns], features[:, -self.config.token_columns :]
        values = self.read(ids)
        if table.shape[1]:
            values = torch.cat([self.input_dropout(table), values], 1)
        return self.mlp(values[None])[0]


class LstmEncoder(TextEncoder):
    """Embeddings learned from scratch, one LSTM layer, and its last state. An empty text gives zeros."""

    rnn: Any

    def __init__(self, config: LstmConfig) -> None:
        super().__init__(config)
        device, width = torch.get_default_device(), config.text_width
        self.dropout = Dropout(config.dropout if len(config.sizes) > 1 else 0.0)
        self.embedding: nn.Embedding = nn.utils.skip_init(
            nn.Embedding, config.vocabulary, config.embedding, sparse=True, device=device
        )
        self.rnn = nn.LSTM(config.embedding, width, device="meta").to_empty(device=device)
        with torch.no_grad():
            self.embedding.weight.uniform_(-_EMBEDDING_BOUND, _EMBEDDING_BOUND)
            bounds = (3 / config.embedding) ** 0.5, width**-0.5
            for weight, bound in zip((self.rnn.weight_ih_l0, self.rnn.weight_hh_l0), bounds, strict=True):
                weight.uniform_(-bound, bound)
            # Random biases would drown the words, and leave a state that tells little but the text's length.
            self.rnn.bias_ih_l0.zero_()
            # An open forget gate lets the first words reach the last state from the start.
            self.rnn.bias_hh_l0.zero_()[width : 2 * width] = 1

    def read(self, ids: Tensor) -> Tensor:
        codes = ids.cpu().numpy().astype(np.int64) - 1
        present = codes >= 0
        # Each different token is looked up once, so that the sparse gradient has one row for it.
        used, codes[present] = np.unique(codes[present], return_inverse=True)
        lengths, codes = present.sum(1), codes.clip(0)
        buckets = list(_buckets(lengths, _BUCKET_VALUES / self.config.text_width))
        by_step = [codes[rows, : max(lengths[rows[0]], 1)].T for rows in buckets]
        last = [(lengths[rows] - 1).clip(0) * len(rows) + np.arange(len(rows)) for rows in buckets]
        order = np.concatenate([np.zeros(0, np.int64), *buckets])
        tokens, places, has_text, *parts = uploaded(
            [used if len(used) else np.zeros(1, np.int64), order.argsort(), lengths > 0, *by_step, *last],
            ids.device,
        )
        # cuDNN is quicker to train with, but its products have too few digits for an h that is audited.
        exact = ids.is_cuda and not self.training
        with (
            torch.autocast(ids.device.type, enabled=False),
            torch.backends.cudnn.flags(enabled=False) if exact else nullcontext(),
        ):
            embedded = self.input_dropout(self.embedding(tokens))
            self.rnn.flatten_parameters()
            # On a CPU, padded buckets of similar length are faster than one packed batch.
            states = [embedded.new_zeros(0, self.config.text_width)] + [
                self.rnn(functional.embedding(steps, embedded))[0].flatten(0, 1).index_select(0, ends)
                for steps, ends in zip(parts[: len(buckets)], parts[len(buckets) :], strict=True)
            ]
        return self.dropout(torch.cat(states).index_select(0, places) * has_text[:, None])


def _buckets(lengths: np.ndarray, most_tokens: float) -> Iterator[np.ndarray]:
    """Equal shares of the rows, longest first. The CPU's LSTM is faster when the same shapes recur."""
    if not len(lengths):
        return
    # More buckets mean less padding but more calls. This gives 2 for 32 rows and 8 for 512.
    for rows in np.array_split(np.argsort(-lengths, kind="stable"), math.ceil(math.sqrt(len(lengths) / 8))):
        parts = math.ceil(len(rows) * max(lengths[rows[0]], 1) / most_tokens)
        yield from np.array_split(rows, min(parts, len(rows)))


class TransformerEncoder(TextEncoder):
    """A Hugging Face model that is fine-tuned. It is blank until weights are loaded."""

    config: TransformerConfig
    transformer: Any

    def __init__(self, config: TransformerConfig) -> None:
        super().__init__(config)
        self.transformer = blank_transformer(config.config)
        self.lacks_base = config.lora_rank > 0
        if config.lora_rank:
            lora.adapt(self.transformer, config.lora_rank)
        elif isinstance(embedding := self.transformer.get_input_embeddings(), nn.Embedding):
            for module in self.transformer.modules():
                if isinstance(module, nn.Embedding) and module.weight is embedding.weight:
                    module.sparse = True

    def read(self, ids: Tensor) -> Tensor:
        assert not self.lacks_base, "A stored network holds only the adapters."
        with in_bf16(ids.device):
            vectors = text_vectors(self.transformer, ids, self.config.pooling)
        # Models differ widely in the size of their vectors, and table columns have unit variance.
        vectors = functional.layer_norm(vectors.to(ids.dtype), vectors.shape[1:])
        return self.input_dropout(vectors)

"""The encoders that learn from token ids. Table columns join the text's vector before the MLP."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import PackedSequence

from fairfront_train.datasets.dataset import Tokens
from fairfront_train.datasets.text.transformer import blank_transformer, text_vectors
from fairfront_train.models.encoders.mlp import MlpConfig, MlpEncoder
from fairfront_train.models.encoders.recurrence import Packed, last_states, pack
from fairfront_train.models.layers import drop
from fairfront_train.settings import Activation, TrainSettings

_EMBEDDING_BOUND = 0.1
_BUCKET_VALUES = 2**20
"""Tokens × the LSTM's width. A bucket's gates then stay under the size from which glibc maps fresh pages."""


@dataclass(frozen=True, kw_only=True)
class TextConfig:
    token_columns: int
    text_width: int
    """Of the text's vector."""
    sizes: list[int]
    """The number of table columns plus `text_width`, then each dense layer's width."""
    activation: Activation
    activate_output: bool
    dropout: float
    input_dropout: float

    @classmethod
    def _around(cls, settings: TrainSettings, inputs: int, tokens: Tokens, width: int, **own: Any) -> Self:
        layers = [*[settings.hidden] * (settings.layers - 1), settings.width] if settings.layers else []
        return cls(
            token_columns=tokens.columns,
            text_width=width,
            sizes=[inputs - tokens.columns + width, *layers],
            activation=settings.activation,
            activate_output=settings.normalization == "none",
            dropout=settings.dropout,
            input_dropout=settings.input_dropout,
            **own,
        )


@dataclass(frozen=True, kw_only=True)
class LstmConfig(TextConfig):
    vocabulary: int
    embedding: int


@dataclass(frozen=True, kw_only=True)
class TransformerConfig(TextConfig):
    config: dict[str, Any]
    pooling: list[str]


def text_config(settings: TrainSettings, inputs: int, tokens: Tokens) -> TextConfig:
    if (model := tokens.pretrained) is not None:
        own: dict[str, Any] = {"config": model.config, "pooling": model.pooling}
        return TransformerConfig._around(settings, inputs, tokens, model.width, **own)
    width = settings.width if not settings.layers and inputs == tokens.columns else settings.hidden
    own = {"vocabulary": tokens.vocabulary, "embedding": settings.embedding}
    return LstmConfig._around(settings, inputs, tokens, width, **own)


class TextEncoder(nn.Module):
    def __init__(self, shape: TextConfig, generator: torch.Generator) -> None:
        super().__init__()
        self.shape = shape
        dense = MlpConfig(
            sizes=shape.sizes,
            activation=shape.activation,
            activate_output=shape.activate_output,
            dropout=shape.dropout,
            input_dropout=0.0,
        )
        self.mlp = MlpEncoder(dense, generator)

    def read(self, ids: Tensor, generator: torch.Generator | None) -> Tensor:
        """A vector for each text."""
        raise NotImplementedError

    def forward(self, features: Tensor, generator: torch.Generator | None = None) -> Tensor:
        table, ids = features[:, : -self.shape.token_columns], features[:, -self.shape.token_columns :]
        values = self.read(ids, generator)
        if table.shape[1]:
            values = torch.cat([drop(table, self.shape.input_dropout, generator), values], 1)
        return self.mlp(values, generator)


class LstmEncoder(TextEncoder):
    """Embeddings learned from scratch, one LSTM layer, and its last state. An empty text gives zeros."""

    rnn: Any

    def __init__(self, shape: LstmConfig, generator: torch.Generator) -> None:
        super().__init__(shape, generator)
        device, width = torch.get_default_device(), shape.text_width
        self.embedding: nn.Embedding = nn.utils.skip_init(
            nn.Embedding, shape.vocabulary, shape.embedding, sparse=True, device=device
        )
        self.rnn = nn.LSTM(shape.embedding, width, device="meta").to_empty(device=device)
        with torch.no_grad():
            self.embedding.weight.uniform_(-_EMBEDDING_BOUND, _EMBEDDING_BOUND, generator=generator)
            bounds = (3 / shape.embedding) ** 0.5, width**-0.5
            for weight, bound in zip((self.rnn.weight_ih_l0, self.rnn.weight_hh_l0), bounds, strict=True):
                weight.uniform_(-bound, bound, generator=generator)
            # Random biases would drown the words, and leave a state that tells little but the text's length.
            self.rnn.bias_ih_l0.zero_()
            # An open forget gate lets the first words reach the last state from the start.
            self.rnn.bias_hh_l0.zero_()[width : 2 * width] = 1

    def read(self, ids: Tensor, generator: torch.Generator | None) -> Tensor:
        rnn, shape, device = self.rnn, self.shape, ids.device
        codes = ids.cpu().numpy().astype(np.int64) - 1
        present = codes >= 0
        used, codes[present] = np.unique(codes[present], return_inverse=True)
        with torch.autocast(device.type, enabled=False):
            embedded = self.embedding(torch.from_numpy(used).to(device))
            embedded = drop(embedded, shape.input_dropout, generator)
            # cuDNN is quicker to train with, but its products have too few digits for an h that is audited.
            if ids.is_cuda and torch.is_grad_enabled() and len(used):
                states = self.torch_states(embedded, next(pack(codes, codes.size, device)), len(ids))
            else:
                inputs = functional.linear(embedded, rnn.weight_ih_l0, rnn.bias_ih_l0 + rnn.bias_hh_l0)
                buckets = list(pack(codes, max(_BUCKET_VALUES // shape.text_width, 1), device))
                states = last_states(inputs, rnn.weight_hh_l0, buckets, len(ids))
        return drop(states, shape.dropout, generator) if len(shape.sizes) > 1 else states

    def torch_states(self, embedded: Tensor, packed: Packed, rows: int) -> Tensor:
        """The last states by torch's own LSTM."""
        self.rnn.flatten_parameters()
        sequences = PackedSequence(functional.embedding(packed.tokens, embedded), torch.tensor(packed.sizes))
        states = self.rnn(sequences)[1][0][0]
        return states.new_zeros(rows, states.shape[1]).index_copy(0, packed.rows, states)


class TransformerEncoder(TextEncoder):
    """A Hugging Face model that is fine-tuned. It is blank until weights are loaded."""

    shape: TransformerConfig
    transformer: Any

    def __init__(self, shape: TransformerConfig, generator: torch.Generator) -> None:
        super().__init__(shape, generator)
        self.transformer = blank_transformer(shape.config)
        if isinstance(embedding := self.transformer.get_input_embeddings(), nn.Embedding):
            for module in self.transformer.modules():
                if isinstance(module, nn.Embedding) and module.weight is embedding.weight:
                    module.sparse = True

    def read(self, ids: Tensor, generator: torch.Generator | None) -> Tensor:
        vectors = text_vectors(self.transformer, ids, self.shape.pooling)
        # Models differ widely in the size of their vectors, and table columns have unit variance.
        vectors = functional.layer_norm(vectors, vectors.shape[1:])
        return drop(vectors, self.shape.input_dropout, generator)

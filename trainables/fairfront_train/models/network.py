"""The network that is trained, audited and exported."""

import copy
from collections.abc import Iterable
from typing import Any, NamedTuple, Self
from weakref import WeakKeyDictionary

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from fairfront_train.datasets.dataset import Schema, Tokens
from fairfront_train.methods.base import NORMALIZATIONS
from fairfront_train.models.architecture import Architecture
from fairfront_train.models.encoders.base import PackedEncoder
from fairfront_train.models.encoders.text import TextEncoder
from fairfront_train.models.normalizer import Normalizer
from fairfront_train.nn.adversaries import Adversaries
from fairfront_train.nn.erasure import Erasure
from fairfront_train.nn.fitted import Fitted
from fairfront_train.nn.layers import Dropout, Head, Rounding
from fairfront_train.nn.modes import mode, seeded
from fairfront_train.nn.tensors import resident, shared_tensor
from fairfront_train.targets import target_of

CHUNK_ROWS = 2048
_CPU = torch.device("cpu")
# These are kept beside a network, so that no copy of it holds them.
_EXACT = WeakKeyDictionary[nn.Module, Any]()
_ENCODED = WeakKeyDictionary[nn.Module, list[tuple[NDArray[np.float32], Tensor]]]()


class Outputs(NamedTuple):
    """All that a model gives out for some rows."""

    h: NDArray[np.float32]
    logits: NDArray[Any]
    """The target's finished scores: the logits of classes, or a regression's one rate in float64."""
    decisions: NDArray[np.int64]
    """With classes, the head's own choice, which need not be the most probable class."""


class Network(nn.Module):
    """The encoder, the head and the adversaries, of one model or of a pack.

    h is the encoder's output after it is normalised, rounded and erased, and is exactly what the head reads.
    A network starts in `eval()` mode. Its methods that take arrays are for one finished model.
    """

    def __init__(self, architecture: Architecture, seed: int = 0) -> None:
        super().__init__()
        self.architecture, self.target = architecture, target_of(architecture)
        width, method, adversaries = architecture.width, architecture.normalization, architecture.adversaries
        with seeded(seed, _CPU):
            self.encoder = architecture.encoder.build()
            self.head = Head(width, architecture.head_hidden, architecture.outputs)
            if not architecture.head_hidden:
                architecture.encoder.initialize_head(self.head.last)
            self.adversaries = Adversaries(width, adversaries) if adversaries else None
        self.normalizer = Normalizer(NORMALIZATIONS[method["name"]](**method["settings"])) if method else None
        self.rounding = Rounding(architecture.rounding)
        self.dropout = Dropout(architecture.representation_dropout, width)
        self.eraser: Fitted | None = None
        self.output: Fitted | None = None
        """What the target makes of h and the head. Like the eraser, it is fitted once training has ended."""
        self.eval()

    @property
    def device(self) -> torch.device:
        return self.head.last.weight.device

    @property
    def pretrained(self) -> nn.Module | None:
        """The part of the encoder that is fine-tuned, at `pretrained_lr`."""
        name = self.architecture.encoder.pretrained_module
        return None if name is None else self.encoder.get_submodule(name)

    def may_be_undone(self, schema: Schema) -> bool:
        """Whether h is meant to keep a fixed input, or was bent by an eraser. An audit then rebuilds that."""
        is_erased = isinstance(self.eraser, Erasure) and not isinstance(self.encoder, TextEncoder)
        return schema.measures_kept or is_erased

    def load_pretrained(self, text: Tokens | None, *, is_new: bool) -> Self:
        if text is not None and (model := text.pretrained) is not None:
            self.architecture.encoder.load_pretrained(self.encoder, lambda: model.weights, is_new=is_new)
        return self

    def first_stage(self, features: Tensor) -> Tensor:
        """The encoder's inputs, as rows × columns. They are the same for all members."""
        return self.encoder.first_stage(features) if isinstance(self.encoder, PackedEncoder) else features

    def encode(self, inputs: Tensor) -> Tensor:
        """From members × rows × columns to members × units × rows, not yet normalised."""
        has_members = isinstance(self.encoder, PackedEncoder)
        return (self.encoder(inputs) if has_members else self.encoder(inputs[0])[None]).mT

    def normalize(self, encoded: Tensor, sample: Tensor | None = None) -> Tensor:
        """h, unless there is an eraser. With a `sample` of encoded rows, their statistics are used."""
        normalized = encoded if self.normalizer is None else self.normalizer(encoded, sample)
        return self.rounding(normalized.float())

    def attack(self, h: Tensor, labels: Tensor, *, detached: bool = False) -> tuple[Tensor, Tensor]:
        """Each adversary's logits and last hidden layer. If `detached`, no gradient passes what they read."""
        assert self.adversaries is not None
        seen = self.head(h) if self.adversaries.config.logit_inputs else h
        return self.adversaries(seen.detach() if detached else seen, labels)

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The fields of `Outputs`, from one finished model."""
        return self.give_out(self.encode(self.first_stage(features)[None]))

    def give_out(self, encoded: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        assert self.output is not None
        return self.output(self.represent(encoded), self.head)

    def represent(self, encoded: Tensor) -> Tensor:
        """One model's h as rows × width, before the target may cut it into levels."""
        h = self.normalize(encoded)[0].T.contiguous()
        return h if self.eraser is None else self.eraser(h)

    def for_prediction(self) -> tuple[Self, torch.dtype]:
        """The network that predicts, and the precision of its inputs.

        Errors of float32 vary with the batch and the machine, and could change how a value rounds. So a
        network that rounds predicts with a copy whose encoder is in float64.
        """
        if not self.architecture.rounding:
            return self, torch.float32
        if self.output is None or (exact := _EXACT.get(self)) is None or exact.device != self.device:
            exact = copy.deepcopy(self)
            exact.encoder.double()
        if self.output is not None:
            _EXACT[self] = exact
        return exact, torch.float64

    @torch.no_grad()
    def encode_rows(self, features: NDArray[np.float32]) -> Tensor:
        """`encode`, as a prediction does it, for any number of rows.

        A text encoder is costly, so `outputs` uses the result again. Its weights must not change after this.
        """
        network, precision = self.for_prediction()
        with mode(network, training=False):
            chunks = (chunk.to(precision) for chunk in resident(features, self.device).split(CHUNK_ROWS))
            encoded = torch.cat([network.encode(network.first_stage(chunk)[None]) for chunk in chunks], 2)
        if isinstance(self.encoder, TextEncoder):
            _ENCODED.setdefault(self, []).append((features, encoded))
        return encoded

    @torch.no_grad()
    def outputs(self, features: NDArray[np.float32], rows: NDArray[np.int64] | None = None) -> Outputs:
        """What an exported model gives out for preprocessed rows, or some. No row depends on another."""
        network, precision = self.for_prediction()
        encoded = next((own for given, own in _ENCODED.get(self, ()) if given is features), None)
        values = resident(np.asarray(features, np.float32), self.device) if encoded is None else encoded[0].T
        chunks: Iterable[Tensor] = values.split(CHUNK_ROWS)
        if rows is not None:
            chunks = (values[own] for own in shared_tensor(rows, values.device).split(CHUNK_ROWS))
        with mode(network, training=False):
            found = [
                network(chunk.to(precision))
                if encoded is None
                else network.give_out(chunk.T[None].to(self.device))
                for chunk in chunks
            ]
        return Outputs(*(torch.cat(parts).cpu().numpy() for parts in zip(*found, strict=True)))

    @torch.no_grad()
    def infer(self, features: NDArray[np.float32]) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """h and the head's own scores, before any calibration."""
        h = self.outputs(features).h
        return h, self.head.of_rows(shared_tensor(h, self.device)).cpu().numpy()

    @torch.no_grad()
    def guess_groups(self, h: Tensor, labels: Tensor) -> NDArray[np.int64]:
        """The group that each adversary guesses, as adversaries × rows. All members share the `labels`."""
        chunks = zip(h.split(CHUNK_ROWS, 2), labels[None].split(CHUNK_ROWS, 1), strict=True)
        with mode(self, training=False):
            return torch.cat([self.attack(*chunk)[0].max(1).indices for chunk in chunks], 1).cpu().numpy()

    def adversary_predictions(
        self, h: NDArray[np.float32], labels: NDArray[np.int64]
    ) -> NDArray[np.int64] | None:
        """`guess_groups` for arrays, or None with no adversary."""
        if self.adversaries is None:
            return None
        return self.guess_groups(shared_tensor(h, self.device).T[None], shared_tensor(labels, self.device))

"""The model, and the form in which it is stored."""

import copy
import json
from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np
import safetensors.torch
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from fairfront_train.datasets.dataset import Tokens
from fairfront_train.errors import InputError
from fairfront_train.models.adversaries import Adversaries, AdversaryConfig
from fairfront_train.models.encoders.mlp import MlpConfig, MlpEncoder
from fairfront_train.models.encoders.random import RandomConfig, RandomEncoder
from fairfront_train.models.encoders.text import (
    LstmConfig,
    LstmEncoder,
    TextConfig,
    TransformerConfig,
    TransformerEncoder,
    text_config,
)
from fairfront_train.models.layers import Linear, shared_tensor
from fairfront_train.models.normalization import FixedAffine, fit_normalization, round_to
from fairfront_train.settings import Normalization, TrainSettings

FORMAT = 1
_METADATA_KEY = "fairfront"
_CHUNK_ROWS = 2048
_ENCODERS: dict[str, tuple[type, type[nn.Module]]] = {
    "mlp": (MlpConfig, MlpEncoder),
    "lottery": (RandomConfig, RandomEncoder),
    "lstm": (LstmConfig, LstmEncoder),
    "transformer": (TransformerConfig, TransformerEncoder),
}


@dataclass(frozen=True, kw_only=True)
class Architecture:
    """All that is needed to rebuild a network. It is stored, so a field added later needs a default."""

    encoder: MlpConfig | RandomConfig | TextConfig
    width: int
    normalized: bool
    rounding: float
    erased: bool
    """h is the encoder's output, normalised, rounded and erased, in this order and each only if set."""
    classes: int
    adversaries: AdversaryConfig | None
    head_hidden: int = 0

    @property
    def encoder_kind(self) -> str:
        return next(kind for kind, (shape, _) in _ENCODERS.items() if isinstance(self.encoder, shape))

    @classmethod
    def from_settings(
        cls, settings: TrainSettings, *, inputs: int, classes: int, groups: int, text: Tokens | None = None
    ) -> Self:
        if settings.model == "random":
            lottery = RandomConfig(inputs=inputs, classes=classes)
            return cls(
                encoder=lottery,
                width=classes,
                normalized=False,
                rounding=0.0,
                erased=False,
                classes=classes,
                adversaries=None,
            )
        layers = [*[settings.hidden] * (settings.layers - 1), settings.width] if settings.layers else []
        dense = MlpConfig(
            sizes=[inputs, *layers],
            activation=settings.activation,
            activate_output=settings.normalization == "none",
            dropout=settings.dropout,
            input_dropout=settings.input_dropout,
        )
        encoder = dense if text is None else text_config(settings, inputs, text)
        adversaries = AdversaryConfig(
            k=settings.k,
            hidden=[settings.capacity] * settings.adversary_layers,
            activation=settings.adversary_activation,
            dropout=settings.adversary_dropout,
            groups=groups,
            label_inputs=classes if settings.adversary_sees_label else 0,
        )
        return cls(
            encoder=encoder,
            width=encoder.sizes[-1],
            normalized=settings.normalization != "none",
            rounding=settings.rounding,
            erased=settings.eraser != "none",
            classes=classes,
            adversaries=adversaries if settings.k else None,
            head_hidden=settings.head_hidden,
        )

    def to_json(self) -> dict[str, Any]:
        return asdict(self) | {"encoder": {"kind": self.encoder_kind, **asdict(self.encoder)}}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        encoder, adversaries = dict(stored["encoder"]), stored["adversaries"]
        if (kind := encoder.pop("kind")) not in _ENCODERS:
            raise ValueError(f"unknown encoder {kind!r}")
        parts: dict[str, Any] = {
            "encoder": _ENCODERS[kind][0](**encoder),
            "adversaries": adversaries and AdversaryConfig(**adversaries),
        }
        return cls(**stored | parts)


def _head(architecture: Architecture, generator: torch.Generator) -> nn.Module:
    width, hidden, classes = architecture.width, architecture.head_hidden, architecture.classes
    if hidden:
        return nn.Sequential(Linear(width, hidden, generator), nn.Tanh(), Linear(hidden, classes, generator))
    head = Linear(width, classes, generator)
    if isinstance(architecture.encoder, RandomConfig):
        nn.init.eye_(head.weight)
    # Fine-tuning may take few steps: too few to undo a narrow h's drawn bias, which can outweigh h itself.
    if isinstance(architecture.encoder, RandomConfig | TransformerConfig):
        nn.init.zeros_(head.bias)
    return head


class Network(nn.Module):
    """Encoder, head and adversaries. The h that it gives out is exactly what its head reads."""

    def __init__(self, architecture: Architecture, generator: torch.Generator) -> None:
        super().__init__()
        self.architecture = architecture
        width, shape = architecture.width, architecture.adversaries
        self.encoder = _ENCODERS[architecture.encoder_kind][1](architecture.encoder, generator)
        self.head = _head(architecture, generator)
        self.adversaries = Adversaries(width, shape, generator) if shape else None
        self.normalizer = FixedAffine(width) if architecture.normalized else None
        self.eraser = FixedAffine(width) if architecture.erased else None

    @property
    def device(self) -> torch.device:
        return next(self.head.parameters()).device

    def pretrained_parameters(self) -> list[nn.Parameter]:
        """The encoder's parameters that learn at `pretrained_lr`."""
        encoder = self.encoder
        return list(encoder.transformer.parameters()) if isinstance(encoder, TransformerEncoder) else []

    def initialize(self, text: Tokens | None) -> None:
        """Give a Hugging Face model the weights that its fine-tuning starts from."""
        if isinstance(self.encoder, TransformerEncoder) and text is not None and text.pretrained is not None:
            cpu = torch.device("cpu")
            weights = {name: shared_tensor(array, cpu) for name, array in text.pretrained.weights.items()}
            self.encoder.transformer.load_state_dict(weights)

    @torch.no_grad()
    def fit_normalizer(self, features: Tensor, kind: Normalization) -> None:
        if self.normalizer is not None:
            outputs = torch.cat([self.encoder(chunk) for chunk in features.split(_CHUNK_ROWS)])
            self.normalizer.assign(fit_normalization(outputs, kind))

    @torch.no_grad()
    def represent(self, features: Tensor) -> Tensor:
        """h, with each row independent of the others."""
        encoder, precision = self.encoder, torch.float32
        if self.architecture.rounding:
            # Errors of float32 vary with the batch and the machine, and would now and then tip a whole step.
            encoder, precision = copy.deepcopy(encoder).double(), torch.float64
        chunks = []
        for chunk in features.split(_CHUNK_ROWS):
            h = encoder(chunk.to(self.device, precision))
            h = self.normalizer(h) if self.normalizer else h.float()
            h = round_to(h, self.architecture.rounding)
            chunks.append(self.eraser(h) if self.eraser else h)
        return torch.cat(chunks)

    @torch.no_grad()
    def guess_groups(self, h: Tensor, labels: Tensor) -> Tensor | None:
        if self.adversaries is None:
            return None
        chunks = zip(h.split(_CHUNK_ROWS), labels.split(_CHUNK_ROWS), strict=True)
        return torch.cat([self.adversaries(*chunk)[0].max(1).indices for chunk in chunks], 1)

    @torch.no_grad()
    def infer(self, features: NDArray[np.float32]) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """h and the logits of preprocessed rows."""
        h = self.represent(shared_tensor(np.asarray(features, np.float32), torch.device("cpu")))
        return h.cpu().numpy(), self.head(h).cpu().numpy()

    def adversary_predictions(
        self, h: NDArray[np.float32], labels: NDArray[np.int64]
    ) -> NDArray[np.int64] | None:
        """The group that each adversary guesses, k × rows; None with no adversary."""
        guesses = self.guess_groups(shared_tensor(h, self.device), shared_tensor(labels, self.device))
        return None if guesses is None else guesses.cpu().numpy()

    def to_bytes(self) -> bytes:
        """A safetensors file that holds the architecture in its metadata."""
        # Copies, since safetensors refuses weights that a Hugging Face model ties together.
        tensors = {name: tensor.cpu().contiguous().clone() for name, tensor in self.state_dict().items()}
        description = json.dumps({"format": FORMAT, "architecture": self.architecture.to_json()})
        return safetensors.torch.save(tensors, {_METADATA_KEY: description})

    @classmethod
    def from_bytes(cls, data: bytes, device: str = "cpu") -> Self:
        try:
            tensors = safetensors.torch.load(data)
            # safetensors gives metadata only for a path. Its header is a length, then JSON.
            header = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])
            description = json.loads(header["__metadata__"][_METADATA_KEY])
            if description["format"] > FORMAT:
                raise InputError(
                    f"This model has format {description['format']}, and this fairfront reads up to "
                    f"format {FORMAT}. Upgrade fairfront."
                )
            # On `meta`, sizes that the weights do not bear out are refused before memory is taken for them.
            with torch.device("meta"):
                network = cls(Architecture.from_json(description["architecture"]), torch.Generator())
            network.load_state_dict(tensors, assign=True)
        except InputError:
            raise
        except (safetensors.SafetensorError, KeyError, TypeError, ValueError, RuntimeError) as error:
            raise InputError(f"The model's weights are damaged, or not fairfront's: {error}") from error
        return network.to(device)

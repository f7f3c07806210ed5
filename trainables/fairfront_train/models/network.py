"""The model, and the form in which it is stored."""

import copy
import json
from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import safetensors.torch
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from fairfront_train.datasets.dataset import TableLayout, Tokens
from fairfront_train.datasets.decision import Decision
from fairfront_train.errors import InputError
from fairfront_train.models.adversaries import Adversaries, AdversaryConfig
from fairfront_train.models.calibration import Calibrator
from fairfront_train.models.deciding import find_cut, neutral_calibrator, reaches
from fairfront_train.models.encoders import encoder_for, encoder_from_json, encoder_to_json
from fairfront_train.models.encoders.base import DataShape, EncoderConfig
from fairfront_train.models.layers import shared_tensor
from fairfront_train.models.modes import mode, seeded
from fairfront_train.models.normalization import FixedAffine, fit_normalization, round_to
from fairfront_train.models.quantizer import Quantizer
from fairfront_train.settings import Normalization, TrainSettings
from fairfront_train.user_code.source import Source, UntrustedCode, explained

FORMAT = 2
_METADATA_KEY = "fairfront"
_CHUNK_ROWS = 2048
_CPU = torch.device("cpu")


@dataclass(frozen=True, kw_only=True)
class Architecture:
    """All that is needed to rebuild a network. It is stored, so a field added later needs a default."""

    encoder: EncoderConfig
    width: int
    normalized: bool
    rounding: float
    erased: bool
    """h is the encoder's output, normalised, rounded and erased, in this order and each only if set."""
    classes: int
    adversaries: AdversaryConfig | None
    head_hidden: int = 0
    cells: int = 0
    """If not 0, h is finally replaced by the centre of one of this many cells."""
    calibrated: bool = False

    @classmethod
    def from_settings(
        cls,
        settings: TrainSettings,
        *,
        inputs: int,
        classes: int,
        groups: int,
        text: Tokens | None = None,
        table: TableLayout | None = None,
        module: Source | None = None,
        row_shape: tuple[int, ...] | None = None,
    ) -> Self:
        encoder = encoder_for(settings, DataShape(inputs, classes, text, table, module, row_shape))
        if settings.model == "random":
            return cls(
                encoder=encoder,
                width=classes,
                normalized=False,
                rounding=0.0,
                erased=False,
                classes=classes,
                adversaries=None,
            )
        adversaries = AdversaryConfig(
            k=settings.k,
            hidden=[settings.capacity] * settings.adversary_layers,
            activation=settings.adversary_activation,
            dropout=settings.adversary_dropout,
            groups=groups,
            label_inputs=classes if settings.adversary_sees_label else 0,
            logit_inputs=classes if settings.adversary_input == "logits" else 0,
        )
        return cls(
            encoder=encoder,
            width=encoder.width,
            normalized=settings.normalization != "none",
            rounding=settings.rounding,
            erased=settings.chosen_eraser is not None,
            classes=classes,
            adversaries=adversaries if settings.k else None,
            head_hidden=settings.head_hidden,
        )

    def to_json(self) -> dict[str, Any]:
        return asdict(self) | {"encoder": encoder_to_json(self.encoder)}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        adversaries = stored["adversaries"]
        parts: dict[str, Any] = {
            "encoder": encoder_from_json(stored["encoder"]),
            "adversaries": adversaries and AdversaryConfig(**adversaries),
        }
        return cls(**stored | parts)


def _head(architecture: Architecture) -> nn.Module:
    width, hidden, classes = architecture.width, architecture.head_hidden, architecture.classes
    if hidden:
        return nn.Sequential(nn.Linear(width, hidden), nn.Tanh(), nn.Linear(hidden, classes))
    head = nn.Linear(width, classes)
    architecture.encoder.initialize_head(head)
    return head


class Outputs(NamedTuple):
    """All that a model gives out for some rows."""

    h: NDArray[np.float32]
    logits: NDArray[np.float32]
    """Their softmax is the probabilities."""
    decisions: NDArray[np.int64]
    """The head's own choice, which `fit_decision` sets. It need not be the most probable class."""


class Network(nn.Module):
    """The encoder, the head and the adversaries. The h that it gives out is exactly what its head reads.

    Its initial weights follow from the generator's seed. It starts in `eval()` mode, and its methods that
    compute h or predictions use that mode whichever one it is in.
    """

    def __init__(self, architecture: Architecture, generator: torch.Generator) -> None:
        super().__init__()
        self.architecture = architecture
        width, adversaries = architecture.width, architecture.adversaries
        with seeded(generator.initial_seed(), _CPU):
            self.encoder = architecture.encoder.build()
            self.head = _head(architecture)
            self.adversaries = Adversaries(width, adversaries) if adversaries else None
        self.normalizer = FixedAffine(width) if architecture.normalized else None
        self.eraser = FixedAffine(width) if architecture.erased else None
        self.quantizer = Quantizer(architecture.cells, width) if architecture.cells else None
        self.calibrator = Calibrator(architecture.classes) if architecture.calibrated else None
        self.eval()

    @property
    def device(self) -> torch.device:
        return next(self.head.parameters()).device

    @property
    def pretrained(self) -> nn.Module | None:
        """The part of the encoder that is fine-tuned, at `pretrained_lr`."""
        name = self.architecture.encoder.pretrained_module
        return None if name is None else self.encoder.get_submodule(name)

    def load_pretrained(self, text: Tokens | None) -> None:
        """Give a Hugging Face model the weights that its fine-tuning starts from."""
        if self.pretrained is not None and text is not None and text.pretrained is not None:
            weights = {name: shared_tensor(array, _CPU) for name, array in text.pretrained.weights.items()}
            self.pretrained.load_state_dict(weights)

    @torch.no_grad()
    def fit_normalizer(self, features: Tensor, kind: Normalization) -> None:
        if self.normalizer is not None:
            with mode(self.encoder, training=False):
                outputs = torch.cat([self.encoder(chunk) for chunk in features.split(_CHUNK_ROWS)])
            self.normalizer.assign(fit_normalization(outputs, kind))

    @torch.no_grad()
    def fit_decision(
        self, features: Tensor, weights: NDArray[np.float32] | None, decision: Decision, positive: int
    ) -> None:
        """Moves the head's bias until its choice is the user's decision. No probability changes.

        So the cells, and whatever runs an exported model, follow the decision without knowing of it.
        """
        calibrator = self.calibrator or neutral_calibrator().to(self.device)
        cut = find_cut(decision, positive, self.head(self._continuous(features)), weights, calibrator)
        last = self.head[-1] if isinstance(self.head, nn.Sequential) else self.head
        last.get_parameter("bias")[positive] -= cut
        calibrator.knots[positive] -= cut
        calibrator.knots[1 - positive] += cut
        self.calibrator, self.architecture = calibrator, replace(self.architecture, calibrated=True)

    @torch.no_grad()
    def decide_cells(self, threshold: float, positive: int) -> None:
        """A cell has a probability of its own, which chance can put across the threshold from its rows'."""
        assert self.quantizer is not None and self.calibrator is not None
        selected = reaches(self.calibrator(self.head(self.quantizer.centres)), positive, threshold)
        self.quantizer.decisions.copy_(torch.where(selected, positive, 1 - positive))

    @torch.no_grad()
    def fit_quantizer(self, features: Tensor, levels: int, weights: Tensor | None = None) -> None:
        h = self._continuous(features)
        self.quantizer = Quantizer.fit(h, self.head(h).argmax(1), levels, weights)
        self.architecture = replace(self.architecture, cells=len(self.quantizer.centres))

    def fit_calibrator(self, features: Tensor, labels: Tensor, weights: Tensor | None = None) -> None:
        self.calibrator = Calibrator.fit(self.head(self.represent(features)), labels, weights)
        self.architecture = replace(self.architecture, calibrated=True)

    @torch.no_grad()
    def represent(self, features: Tensor) -> Tensor:
        """The representation h. Each row's h is independent of the other rows."""
        h = self._continuous(features)
        return h if self.quantizer is None else self.quantizer.centres[self._cells(h)]

    def _cells(self, h: Tensor) -> Tensor:
        assert self.quantizer is not None
        return torch.cat([self.quantizer(part, self.head(part).argmax(1)) for part in h.split(_CHUNK_ROWS)])

    def _continuous(self, features: Tensor) -> Tensor:
        encoder, precision = self.encoder, torch.float32
        if self.architecture.rounding:
            # Errors of float32 vary with the batch and the machine, and could change how a value rounds.
            encoder, precision = copy.deepcopy(encoder).double(), torch.float64
        chunks = []
        with mode(encoder, training=False):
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
        seen = self.head(h) if self.adversaries.config.logit_inputs else h
        chunks = zip(seen.split(_CHUNK_ROWS), labels.split(_CHUNK_ROWS), strict=True)
        with mode(self.adversaries, training=False):
            return torch.cat([self.adversaries(*chunk)[0].max(1).indices for chunk in chunks], 1)

    @torch.no_grad()
    def infer(self, features: NDArray[np.float32]) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """h and the head's logits, before calibration, of preprocessed rows."""
        h = self.represent(shared_tensor(np.asarray(features, np.float32), _CPU))
        return h.cpu().numpy(), self.head(h).cpu().numpy()

    @torch.no_grad()
    def outputs(self, features: NDArray[np.float32]) -> Outputs:
        """What an exported model gives out for preprocessed rows."""
        h = self._continuous(shared_tensor(np.asarray(features, np.float32), _CPU))
        rows: Any = slice(None)
        if self.quantizer is not None:
            # Computed once for each cell and looked up, so that not even a last bit tells two rows apart.
            h, rows = self.quantizer.centres, self._cells(h)
        logits = self.head(h)
        decisions = logits.argmax(1) if self.quantizer is None else self.quantizer.decisions
        if self.calibrator is not None:
            logits = torch.cat([self.calibrator(part) for part in logits.split(_CHUNK_ROWS)])
        return Outputs(*(values[rows].cpu().numpy() for values in (h, logits, decisions)))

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
    def from_bytes(cls, data: bytes, device: str = "cpu", *, trust_code: bool = False) -> Self:
        """Raises `UntrustedCode` for a network that holds a user's module, unless `trust_code`."""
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
            architecture = Architecture.from_json(description["architecture"])
            if (source := architecture.encoder.source) and not trust_code:
                raise UntrustedCode(source)
            # Building on `meta` takes no memory, so a false size in a damaged file is harmless. But a user's
            # module may compute as it is built.
            with explained(f"{source} failed as it was built") if source else torch.device("meta"):
                network = cls(architecture, torch.Generator())
            network.load_state_dict(tensors, assign=source is None)
        except InputError:
            raise
        except (safetensors.SafetensorError, KeyError, TypeError, ValueError, RuntimeError) as error:
            raise InputError(f"The model's weights are damaged, or not fairfront's: {error}") from error
        return network.to(device)

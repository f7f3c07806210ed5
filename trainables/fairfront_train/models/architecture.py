"""All that is needed to build a network."""

from dataclasses import asdict, dataclass
from typing import Any, Self

from fairfront_train.datasets.dataset import Dataset
from fairfront_train.datasets.response import Response
from fairfront_train.models.encoders import encoder_for, encoder_from_json, encoder_to_json
from fairfront_train.models.encoders.base import DataShape, EncoderConfig
from fairfront_train.nn.adversaries import AdversaryConfig
from fairfront_train.settings import TrainSettings
from fairfront_train.targets import target_of


@dataclass(frozen=True, kw_only=True)
class Architecture:
    """It is stored, so a field that is added later needs a default."""

    encoder: EncoderConfig
    target: str
    """A key of `TARGETS`."""
    outputs: int
    """The number of the head's scores."""
    normalization: dict[str, Any] | None = None
    """The `name` of a registered normalisation, and the values of its `settings`."""
    rounding: float = 0.0
    representation_dropout: float = 0.0
    head_hidden: int = 0
    adversaries: AdversaryConfig | None = None
    response: Response | None = None

    @property
    def width(self) -> int:
        return self.encoder.width

    @classmethod
    def of(cls, settings: TrainSettings, dataset: Dataset) -> Self:
        schema = dataset.schema
        outputs = target_of(schema).outputs(schema)
        encoder = encoder_for(settings, DataShape.of(dataset, outputs))
        if settings.model != "trained":
            return cls(encoder=encoder, target=schema.target, outputs=outputs, response=schema.response)
        adversaries = AdversaryConfig(
            k=settings.k,
            hidden=[settings.capacity] * settings.adversary_layers,
            activation=settings.adversary_activation,
            dropout=settings.adversary_dropout,
            groups=len(schema.groups),
            label_inputs=len(schema.classes) if settings.adversary_sees_label else 0,
            logit_inputs=outputs if settings.adversary_input == "logits" else 0,
        )
        method = settings.chosen_normalization
        return cls(
            encoder=encoder,
            target=schema.target,
            outputs=outputs,
            normalization={"name": method.name, "settings": vars(method)} if method else None,
            rounding=settings.rounding,
            representation_dropout=settings.representation_dropout,
            head_hidden=settings.head_hidden,
            adversaries=adversaries if settings.k else None,
            response=schema.response,
        )

    def to_json(self) -> dict[str, Any]:
        return asdict(self) | {"encoder": encoder_to_json(self.encoder)}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        adversaries = stored["adversaries"]
        parts: dict[str, Any] = {
            "encoder": encoder_from_json(stored["encoder"]),
            "adversaries": adversaries and AdversaryConfig(**adversaries),
            "response": Response.of(stored.get("response")),
        }
        return cls(**stored | parts)

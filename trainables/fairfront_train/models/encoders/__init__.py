"""Encoders map a batch of inputs to h. To add one, subclass `EncoderConfig` and add it to `ENCODERS`."""

from dataclasses import asdict
from typing import Any

from fairfront_train.models.encoders.base import DataShape, EncoderConfig
from fairfront_train.models.encoders.mlp import MlpConfig
from fairfront_train.models.encoders.module import ModuleConfig
from fairfront_train.models.encoders.random import RandomConfig
from fairfront_train.models.encoders.simple import LogisticConfig, RuleConfig
from fairfront_train.models.encoders.tables import BinsConfig, TreesConfig
from fairfront_train.models.encoders.text import LstmConfig, TransformerConfig
from fairfront_train.settings import TrainSettings

ENCODERS: dict[str, type[EncoderConfig]] = {
    "mlp": MlpConfig,
    "trees": TreesConfig,
    "bins": BinsConfig,
    "lstm": LstmConfig,
    "transformer": TransformerConfig,
    "module": ModuleConfig,
    "logistic": LogisticConfig,
    "rule": RuleConfig,
    "lottery": RandomConfig,
}
"""The keys are the kinds that stored models name. A trial gets the last entry that accepts it."""


def encoder_for(settings: TrainSettings, data: DataShape) -> EncoderConfig:
    configs = (config.from_settings(settings, data) for config in reversed(ENCODERS.values()))
    return next(config for config in configs if config is not None)


def encoder_to_json(config: Any) -> dict[str, Any]:
    kinds = {config_class: kind for kind, config_class in ENCODERS.items()}
    return {"kind": kinds[type(config)], **asdict(config)}


def encoder_from_json(stored: dict[str, Any]) -> EncoderConfig:
    values = dict(stored)
    if (kind := values.pop("kind")) not in ENCODERS:
        raise ValueError(f"unknown encoder {kind!r}")
    return ENCODERS[kind](**values)

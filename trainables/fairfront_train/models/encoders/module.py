"""A user's own `nn.Module` as the encoder."""

from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor, nn

from fairfront_train.errors import InputError
from fairfront_train.models.encoders.base import DataShape, EncoderConfig
from fairfront_train.nn.layers import Dropout
from fairfront_train.settings import TrainSettings
from fairfront_train.user_code.source import Source, is_plain


@dataclass(frozen=True, kw_only=True)
class ModuleConfig(EncoderConfig):
    file: str
    name: str
    text: str
    shape: list[int]
    """That of one row."""
    outputs: int
    params: dict[str, Any]
    input_dropout: float

    @classmethod
    def from_settings(cls, settings: TrainSettings, data: DataShape) -> Self | None:
        # With no layers h is the input, as in any other study.
        if (source := data.module) is None or not settings.layers:
            return None
        plain = {name for name, keyword in source.keywords().items() if is_plain(keyword.default)}
        # A default that the record cannot hold, such as a tuple, is stored as None.
        params = {k: value for k, value in settings.module_params.items() if value is not None or k in plain}
        return cls(
            file=source.file,
            name=source.name,
            text=source.text,
            shape=list(data.row_shape or [data.inputs]),
            outputs=settings.width,
            params=params,
            input_dropout=settings.input_dropout,
        )

    @property
    def width(self) -> int:
        return self.outputs

    @property
    def source(self) -> Source:
        return Source(self.file, self.name, self.text)

    def build(self) -> nn.Module:
        return ModuleEncoder(self)


class ModuleEncoder(nn.Module):
    def __init__(self, config: ModuleConfig) -> None:
        super().__init__()
        self.config, self.input_dropout = config, Dropout(config.input_dropout)
        self.module = config.source.load()(tuple(config.shape), config.outputs, **config.params)
        if not isinstance(self.module, nn.Module):
            raise InputError(f"{config.source} must be an nn.Module, not {type(self.module).__name__}.")
        self.eval()
        with torch.no_grad():
            # Lazy layers get their weights here. Rows and width differ, so that swapped axes show.
            rows = 3 if config.outputs == 2 else 2
            h = self(torch.zeros(rows, *config.shape).flatten(1))
        if not isinstance(h, Tensor) or h.shape != (rows, config.outputs):
            found = f"shape {tuple(h.shape)}" if isinstance(h, Tensor) else f"a {type(h).__name__}"
            raise InputError(
                f"{config.source} must return a tensor of rows × width. For {rows} rows and width "
                f"{config.outputs}, it returned {found}."
            )
        for parameter in self.parameters():
            # The fused optimisers pair a weight with its gradient by their places in memory.
            parameter.data = parameter.data.contiguous()

    def __reduce__(self) -> tuple[Any, ...]:
        """In another process, pickle finds the user's class only once its file has run."""
        return _blank_encoder, (self.config.source,), self.__getstate__()

    def forward(self, features: Tensor) -> Tensor:
        # A copy, since the module may change its input in place, and the features are shared.
        rows = self.input_dropout(features.clone())
        return self.module(rows.unflatten(1, self.config.shape))


def _blank_encoder(source: Source) -> ModuleEncoder:
    source.load()
    return ModuleEncoder.__new__(ModuleEncoder)

"""The config from which an encoder is built. The encoder is an ordinary module, or one for packs."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, NamedTuple, Self

from numpy.typing import NDArray
from torch import Tensor, nn

from fairfront_train.datasets.dataset import Dataset, Split, TableLayout, Tokens
from fairfront_train.nn.layers import Linear
from fairfront_train.settings import TrainSettings
from fairfront_train.user_code.source import Source

Weights = Callable[[], Mapping[str, NDArray[Any]]]
"""Reads those of a Hugging Face model, if they are needed."""


class DataShape(NamedTuple):
    inputs: int
    """The number of columns of the features, token ids included."""
    classes: int
    outputs: int
    """The number of the head's scores."""
    text: Tokens | None
    table: TableLayout | None = None
    module: Source | None = None
    row_shape: tuple[int, ...] | None = None

    @classmethod
    def of(cls, dataset: Dataset, outputs: int) -> Self:
        sizes = dataset.train.features.shape[1], len(dataset.schema.classes), outputs
        return cls(*sizes, dataset.text, dataset.table, dataset.code.module, dataset.row_shape)


class PackedEncoder(nn.Module):
    """Its `forward` maps members × rows × inputs to members × rows × width.

    Its trials can share a pack if all its parameters are in `Packed` layers.
    """

    def first_stage(self, features: Tensor) -> Tensor:
        """The inputs, as rows × columns. It learns nothing, and is the same in every trial of a study."""
        return features


class EncoderConfig(ABC):
    """A subclass is a frozen dataclass of JSON values, which are stored with the model."""

    pretrained_module: ClassVar[str | None] = None
    """The submodule that starts from the data's pretrained weights and learns at `pretrained_lr`."""
    reads_trees: ClassVar[bool] = False
    """Whether its inputs are the estimates of the study's boosted trees, in place of the features."""

    @classmethod
    @abstractmethod
    def from_settings(cls, settings: TrainSettings, data: DataShape) -> Self | None:
        """The config for this trial, or None if the trial does not call for this kind of encoder."""

    @property
    @abstractmethod
    def width(self) -> int:
        """The width of h."""

    @property
    def source(self) -> Source | None:
        """The user's code that building it runs."""
        return None

    @abstractmethod
    def build(self) -> nn.Module:
        """A `PackedEncoder`, or any module from rows × inputs to rows × width that obeys `eval()`."""

    def fit_first_stage(self, encoder: nn.Module, train: Split) -> None:  # noqa: B027
        """Before training, fill in whatever a new encoder takes from the train rows."""

    def load_pretrained(self, encoder: nn.Module, weights: Weights, *, is_new: bool) -> None:  # noqa: B027
        """Give it the weights that it starts from, or unless it `is_new`, those that are not stored."""

    def initialize_head(self, head: Linear) -> None:  # noqa: B027
        """Change a new linear head's random weights, if this encoder needs others."""

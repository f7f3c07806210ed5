"""The arrays that trials train on and are scored on."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fairfront_train.datasets.decision import Decision
from fairfront_train.datasets.response import Response
from fairfront_train.metrics import Metric, probe_metrics
from fairfront_train.user_code import UserCode
from fairfront_train.user_code.metrics import UserMetric

UNKNOWN = -1
"""The code of a missing protected value."""
NUMBERS, UNLABELLED = "numbers", "unlabelled"
"""The `Schema.target` of a regression, and of an encoder."""


@dataclass(frozen=True)
class Schema:
    """The names behind the integer codes, in the user's spelling."""

    label: str
    classes: list[str]
    """For a label that is a number, these are its ranges."""
    positive: int | None
    """The index of the positive class; None with more than two classes."""
    attributes: dict[str, list[str]]
    """Each protected column's own groups."""
    groups: list[str]
    """The groups of the intersection of the protected columns."""
    target: str = "classes"
    """The kind of target, as a key of `targets.TARGETS`."""
    own_metrics: tuple[UserMetric, ...] = ()
    """The study's own, which whatever is scored under this schema gets as well."""
    response: Response | None = None
    """None unless the label is a number."""
    probes: list[str] = field(default_factory=list)
    """The columns that linear probes predict from h."""
    measures_kept: bool = False
    """Whether its models are scored on what their h keeps of the input."""

    @property
    def has_label(self) -> bool:
        return self.target != UNLABELLED

    @property
    def probe_metrics(self) -> list[Metric]:
        return probe_metrics(self.probes)

    @property
    def added_metrics(self) -> list[Metric]:
        """Those beyond its target's."""
        return [*self.probe_metrics, *(metric.row() for metric in self.own_metrics)]

    def __post_init__(self) -> None:
        object.__setattr__(self, "response", Response.of(self.response))

    def to_json(self) -> dict[str, Any]:
        """The names alone."""
        return {key: value for key, value in asdict(self).items() if key != "own_metrics"}


@dataclass(frozen=True)
class Split:
    features: NDArray[np.float32]
    """Rows × inputs, preprocessed. May be read-only shared memory."""
    labels: NDArray[np.int64]
    groups: NDArray[np.int64]
    """Indexes into `Schema.groups`, or UNKNOWN."""
    attributes: NDArray[np.int64]
    """Rows × protected columns: indexes into `Schema.attributes`, or UNKNOWN."""
    persons: NDArray[np.int64] | None
    """A code that the rows of one person share, or None without `group_by`."""
    rows: NDArray[np.int64]
    """Each row's position among the rows read."""
    weights: NDArray[np.float64] | None = None
    """Each row's sample weight, scaled to a mean of 1, or None without `weight`."""
    values: NDArray[np.float64] | None = None
    """The label itself, if it is a number."""
    exposure: NDArray[np.float64] | None = None
    probes: NDArray[np.int64] | None = None
    """Rows × `Schema.probes`: a code for each class, or UNKNOWN."""

    def __len__(self) -> int:
        return len(self.labels)


@dataclass(frozen=True)
class Pretrained:
    """A Hugging Face model to fine-tune. It travels with the data, so workers need no hub and no folder."""

    config: dict[str, Any]
    pooling: list[str]
    width: int
    weights: dict[str, NDArray[Any]]
    lora: bool = False
    """Whether only adapters train."""


@dataclass(frozen=True)
class Tokens:
    """Says that the last columns of the features are token ids: from 1, with 0 after a text's end."""

    columns: int
    vocabulary: int
    """The highest id."""
    pretrained: Pretrained | None = None
    """The model to fine-tune, or None for the LSTM."""


@dataclass(frozen=True)
class TableLayout:
    """Which of the features come from which kind of column."""

    numbers: list[int]
    """The features that are numbers, or that mark a missing number."""
    categories: list[list[int]]
    """The start and the end of each categorical column's one-hot features."""


@dataclass(frozen=True)
class Dataset:
    schema: Schema
    train: Split
    dev: Split
    test: Split | None
    attack: Split | None = None
    """The rows that attackers are fitted on, if not `train`."""
    spare: Split | None = None
    """Balanced rows that a protocol left out of train, dev and test."""
    text: Tokens | None = None
    """None without text, and with n-grams or a frozen encoder, whose vectors are ordinary columns."""
    table: TableLayout | None = None
    """None if the inputs hold text or vectors."""
    teacher: NDArray[np.float32] | None = None
    """The trees' out-of-fold estimates for the train rows, for a trial that learns from them."""
    decision: Decision | None = None
    """When every model predicts the positive class. With None, each follows its highest score."""
    incumbent: NDArray[np.float64] | None = None
    """The scores of the model in use, which `Split.rows` index. No model reads them."""
    folds: tuple["Dataset", ...] = ()
    """With `folds`: the train and dev rows split anew for each. Its `test` is the rows that it holds out."""
    row_shape: tuple[int, ...] | None = None
    """That of one row before it was flattened, if the inputs are one array whose rows have several axes."""
    code: UserCode = field(default_factory=UserCode)

    def with_code(self, code: UserCode) -> Self:
        schema, folds = (
            replace(self.schema, own_metrics=code.metrics),
            (f.with_code(code) for f in self.folds),
        )
        return replace(self, code=code, schema=schema, folds=tuple(folds))

    def without_test(self) -> Self:
        """Return the data without its test split, which the search must never see."""
        return replace(self, test=None)

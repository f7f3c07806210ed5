"""What a kind of target must provide."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar

from fairfront_train.metrics import Codes, Floats, MetricTable

if TYPE_CHECKING:
    from torch import Tensor

    from fairfront_train.datasets.dataset import Dataset, Schema, Split
    from fairfront_train.evidence.base import Evidence
    from fairfront_train.nn.fitted import Fitted
    from fairfront_train.nn.layers import Head
    from fairfront_train.settings import TrainSettings


class Target(ABC):
    """What a model learns: its loss, its outputs, when its training stops, and how it is measured.

    Whatever the target, `Split.labels` holds codes, within which groups can be compared. Every command reads
    the metrics, so a target imports torch and SciPy inside its methods.
    """

    name: ClassVar[str]
    """Its key in `TARGETS`, which stored studies and models hold."""
    stopping_curve: ClassVar[str]
    """The curve whose least value marks the best epoch."""
    leading_curves: ClassVar[Mapping[str, str]]
    """The curves that are shown while a trial trains, with their titles."""
    headline: ClassVar[tuple[str, ...]]
    """The metrics that are shown whatever the objectives, since what a search ignores it may spoil."""
    skill: ClassVar[str]
    """The metric that tells whether a model has learnt the task at all. `chance` must give its level."""
    least_skill: ClassVar[float]
    """Under this share of the way from chance to a perfect score, a model has hardly learnt the task."""

    @property
    @abstractmethod
    def metrics(self) -> MetricTable: ...

    @staticmethod
    @abstractmethod
    def chance(summary: Mapping[str, Any]) -> dict[str, float]:
        """What the task's metrics read with no model, given the summary of the data that a study stores."""

    @abstractmethod
    def outputs(self, schema: Schema) -> int:
        """The number of the head's scores."""

    def targets(self, split: Split, taught: Floats | None = None) -> Floats | None:
        """What `loss` reads for each row, if that is not its code. `taught` holds a teacher's estimates."""
        return None

    @abstractmethod
    def loss(self, scores: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
        """Each member's weighted mean, from members × outputs × rows and two that begin members × rows."""

    @abstractmethod
    def curves(self, scores: Floats, dev: Split, weights: Floats) -> dict[str, float]:
        """An epoch's point on `dev_loss` and the other curves, from outputs × rows and the loss's weights."""

    @abstractmethod
    def output_module(self) -> type[Fitted]:
        """The class of what `fit_output` returns."""

    @abstractmethod
    def fit_output(
        self, head: Head, h_of: Callable[[str], Tensor], dataset: Dataset, settings: TrainSettings
    ) -> Fitted:
        """The last stage of a trained model, which maps h and the head to the fields of `Outputs`.

        `h_of` gives the h of `train` or `dev`. This may change the head.
        """

    @abstractmethod
    def evidence_class(self) -> type[Evidence]:
        """The class of what its metrics' functions are given."""

    def as_classes(self, outputs: Mapping[str, tuple[Floats, Codes]]) -> dict[str, tuple[Floats, Codes]]:
        """One model's scores and decisions on each split, as the logits and decisions of a classifier."""
        return dict(outputs)

    def class_names(self, schema: Schema) -> tuple[list[str], int | None]:
        """That classifier's classes, and which of two is positive."""
        return schema.classes, schema.positive

    def evidence(
        self, schema: Schema, split: Split, scores: Floats, decisions: Codes, weights: Floats, **more: Any
    ) -> Evidence:
        return self.evidence_class()(schema, self.metrics, split, scores, decisions, weights, **more)

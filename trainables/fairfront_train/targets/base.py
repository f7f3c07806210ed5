"""What a kind of target must provide."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

from fairfront_train.metrics import MetricTable


class Target(ABC):
    name: ClassVar[str]
    metrics: ClassVar[MetricTable]
    headline: ClassVar[tuple[str, ...]]
    """The metrics that are shown whatever the objectives, since what a search ignores it may spoil."""
    skill: ClassVar[str]
    """The metric that tells whether a model has learnt the task at all. `chance` must give its level."""

    @staticmethod
    @abstractmethod
    def chance(summary: Mapping[str, Any]) -> dict[str, float]:
        """What the task's metrics read with no model, given the summary of the data that a study stores."""

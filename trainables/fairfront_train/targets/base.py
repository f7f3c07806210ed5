"""What a kind of target must provide."""

from abc import ABC
from typing import ClassVar

from fairfront_train.metrics import MetricTable


class Target(ABC):
    name: ClassVar[str]
    metrics: ClassVar[MetricTable]

"""A label with classes."""

from fairfront_train.targets.base import Target
from fairfront_train.targets.classes.metrics import METRICS


class Classes(Target):
    name = "classes"
    metrics = METRICS

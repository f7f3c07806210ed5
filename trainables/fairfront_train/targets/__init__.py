"""The kinds of target that a model can learn. Importing this does not import torch."""

from collections.abc import Iterable, Mapping

from fairfront_train.metrics import MetricTable
from fairfront_train.targets.base import Target
from fairfront_train.targets.classes import Classes
from fairfront_train.user_code.metrics import Direction, declared

TARGETS: dict[str, Target] = {Classes.name: Classes()}
"""The keys are the names that stored studies and models hold."""


def metric_table(target: str | None, own: Mapping[str, Iterable[Direction]] | None = None) -> MetricTable:
    """A target's metrics, and then a study's own as its spec names them. None stands for every target.

    A study's own metric replaces a built-in one of its name, which a later release may have added.
    """
    targets = TARGETS.values() if target is None else [TARGETS[target]]
    table = {name: metric for each in targets for name, metric in each.metrics.items()}
    return table | {name: declared(name, way) for name, entry in (own or {}).items() for way in entry}

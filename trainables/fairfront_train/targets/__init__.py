"""The kinds of target that a model can learn. Importing this does not import torch."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Protocol

from fairfront_train.datasets.response import Response
from fairfront_train.metrics import MetricTable, probe_metrics
from fairfront_train.targets.base import Target
from fairfront_train.targets.classes import Classes
from fairfront_train.targets.numbers import Numbers
from fairfront_train.targets.unlabelled import Unlabelled
from fairfront_train.user_code.metrics import Direction, declared

TARGETS: dict[str, Target] = {own.name: own for own in (Classes(), Numbers(Response()), Unlabelled())}
"""The keys are the names that stored studies and models hold."""


class HasTarget(Protocol):
    """A schema, an architecture or a study's results."""

    @property
    def target(self) -> str: ...
    @property
    def response(self) -> Response | None: ...


def target_of(holder: HasTarget) -> Target:
    return Numbers(holder.response) if holder.response else TARGETS[holder.target]


def metric_table(
    target: HasTarget | str | None,
    own: Mapping[str, Iterable[Direction]] | None = None,
    probes: Sequence[str] = (),
) -> MetricTable:
    """A target's metrics, and then a study's own as its spec names them. None stands for every target.

    A study's own metric replaces a built-in one of its name, which a later release may have added.
    """
    if target is None:
        table = {name: metric for each in TARGETS.values() for name, metric in each.metrics.items()}
    else:
        table = dict((TARGETS[target] if isinstance(target, str) else target_of(target)).metrics)
    table |= {metric.name: metric for metric in probe_metrics(probes)}
    return table | {name: declared(name, way) for name, entry in (own or {}).items() for way in entry}

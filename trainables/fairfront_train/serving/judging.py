"""Why some rows cannot say whether a figure meets a bound: it is absent, or leaves someone out."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairfront_train.datasets.cells.values import quoted
from fairfront_train.datasets.dataset import UNKNOWN, Schema, Split
from fairfront_train.datasets.labels.evaluated import LEAST_ROWS, has_two_groups
from fairfront_train.metrics import Metric

_OF_ALL_CLASSES = ("balanced_accuracy", "macro_f1", "auc", "average_precision", "precision")
_OF_POSITIVES, _OF_NEGATIVES = ("tpr_gap", "fnr_gap", "recall"), ("tnr_gap", "fpr_gap")


@dataclass(frozen=True)
class Grounds:
    """What the figures of an evaluation rest on."""

    schema: Schema
    split: Split
    decisions: NDArray[Any]
    """Or a regression's rates."""
    are_probabilities: bool = True
    ignores_inputs: bool = False
    """Whether a model gives every row the same scores."""
    absent_groups: Mapping[str | None, list[str]] = field(default_factory=dict)
    """The model's groups that no row is in, for each protected column and under None for all together."""

    def obstacle(self, metric: Metric, attribute: str | None, is_measured: bool) -> str | None:
        found = [*self._of_outputs(metric), *self._of_labels(metric), *self._of_groups(metric, attribute)]
        return next(iter(found), None if is_measured else "these rows leave it undefined")

    def _of_outputs(self, metric: Metric) -> Iterator[str]:
        if self.ignores_inputs:
            yield "the model gives every row the same scores, as it does when its inputs are missing"
        if metric.of_probabilities and not self.are_probabilities:
            yield "the scores are no probabilities"
        if metric.compares and metric.needs == "predictions" and not np.ptp(self.decisions):
            yield f"every row gets the same {'prediction' if self.schema.response else 'decision'}"

    def _of_labels(self, metric: Metric) -> Iterator[str]:
        labels = self.split.labels
        if not metric.needs_label:
            return
        if not len(decided := self.decisions[labels != UNKNOWN]):
            yield "no row has a label"
        elif self.schema.response:
            return
        elif np.ptp(self.decisions) and not np.ptp(decided) and metric.name != "precision":
            yield f"only rows that are predicted {quoted(self.schema.classes[decided[0]])} have a label"
        for code in self._classes(metric):
            if code not in labels:
                yield f"no row has the label {quoted(self.schema.classes[code])}"

    def _of_groups(self, metric: Metric, attribute: str | None) -> Iterator[str]:
        if not (metric.compares or metric.per_attribute):
            return
        names, groups, members = self.schema.groups, self.split.groups, self.split.attributes
        if attribute is not None:
            names = self.schema.attributes[attribute]
            groups = members[:, list(self.schema.attributes).index(attribute)]
        for name in self.absent_groups.get(attribute, ()):
            yield f"no row is in the model's group {quoted(name)}"
        if not has_two_groups(members if metric.needs == "attackers" else groups[:, None]):
            yield f"fewer than two groups have {LEAST_ROWS} rows"
        for code, name in enumerate(names if metric.needs_label else ()):
            held = set(self.split.labels[groups == code].tolist()) - {UNKNOWN}
            if not held:
                yield f"no row of {quoted(name)} has a label"
            for label in sorted(set(self._classes(metric)) - held)[:1]:
                yield f"no row of {quoted(name)} has the label {quoted(self.schema.classes[label])}"

    def _classes(self, metric: Metric) -> list[int]:
        """Those that the metric needs rows of."""
        positive = self.schema.positive or 0
        if metric.name in _OF_POSITIVES + _OF_NEGATIVES:
            return [positive if metric.name in _OF_POSITIVES else 1 - positive]
        needs_all = metric.name in _OF_ALL_CLASSES or metric.compares == "cells"
        return list(range(len(self.schema.classes))) if needs_all and not self.schema.response else []

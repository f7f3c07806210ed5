"""A target that is not classes, in one file: the label's code as a number, under squared loss."""

from copy import copy
from types import MappingProxyType

import numpy as np
import torch

from fairfront_train.evidence.base import Evidence
from fairfront_train.evidence.bootstrap import ratio, totals
from fairfront_train.metrics import LEAKAGE_METRICS, LOSS, Metric
from fairfront_train.nn.fitted import Fitted
from fairfront_train.targets.base import Target

METRICS = (
    Metric("mse", "squared error", "minimize", LOSS, lambda e: e.mean((e.scores[:, 0] - e.labels) ** 2)),
    Metric("mean_gap", "mean gap", "minimize", LOSS, lambda e: e.gap(e.group_means[:, None])),
    *LEAKAGE_METRICS,
)


class Shifted(Fitted):
    def forward(self, h, head):
        return h, head.of_rows(h) + self.config["shift"], torch.zeros(len(h), dtype=torch.int64)


class RankEvidence(Evidence):
    def __init__(self, *arguments, **keywords):
        super().__init__(*arguments, **keywords)
        self.group_means = self._means(self.groups, self.weights)

    def _means(self, groups, weights):
        count = len(self.group_names)
        return ratio(totals(groups, count, weights, self.scores[:, 0]), totals(groups, count, weights))

    def regrouped(self, groupings):
        found = copy(self)
        found.group_means = np.hstack([self._means(groups, self.weights[:, :1]) for groups in groupings])
        return found

    def by_group(self):
        return {name: {"mean": own[0]} for name, own in zip(self.group_names, self.group_means, strict=True)}

    @property
    def is_constant(self):
        return not np.ptp(self.scores)


class Ranks(Target):
    name, stopping_curve, skill, headline = "ranks", "dev_loss", "mse", ("mse", "mean_gap", "leakage")
    metrics = MappingProxyType({metric.name: metric for metric in METRICS})

    @staticmethod
    def chance(summary):
        sizes = [sum(groups.values()) for groups in summary["counts"].values()]
        return {"mse": float(np.cov(range(len(sizes)), fweights=sizes, ddof=0))}

    def outputs(self, schema):
        return 1

    def loss(self, scores, labels, weights):
        return ((scores[:, 0] - labels).square() * weights).mean(1)

    def curves(self, scores, dev, weights):
        return {"dev_loss": float(np.mean((scores[0] - dev.labels) ** 2 * weights))}

    def output_module(self):
        return Shifted

    def fit_output(self, head, h_of, dataset, settings):
        return Shifted(shift=float(dataset.dev.labels.mean() - head.of_rows(h_of("dev")).mean()))

    def evidence_class(self):
        return RankEvidence

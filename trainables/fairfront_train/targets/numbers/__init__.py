"""A label that is a number."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from fairfront_train.datasets.response import Response
from fairfront_train.metrics import Codes, Floats, MetricTable
from fairfront_train.targets.base import Target
from fairfront_train.targets.numbers.metrics import metrics_for

if TYPE_CHECKING:
    from torch import Tensor

    from fairfront_train.datasets.dataset import Dataset, Schema, Split
    from fairfront_train.evidence.base import Evidence
    from fairfront_train.nn.fitted import Fitted
    from fairfront_train.nn.layers import Head
    from fairfront_train.settings import TrainSettings

LARGEST_SCORE = 20.0
"""Under a log link a score is clipped at this, so that its exponential stays finite."""


class Numbers(Target):
    """The head's one score is the standardised rate, or its logarithm. A finished model gives the rate."""

    name = "numbers"
    stopping_curve = "dev_loss"
    leading_curves = {"dev_r2": "dev R²", "dev_ks_gap": "dev KS gap"}  # noqa: RUF012
    headline = ("r2", "ks_gap", "leakage")
    skill = "r2"
    # R² is a square, so this is a correlation of 0.07.
    least_skill = 0.005

    def __init__(self, response: Response) -> None:
        self.response = response

    @property
    def metrics(self) -> MetricTable:
        return metrics_for(self.response)

    @staticmethod
    def chance(summary: Mapping[str, Any]) -> dict[str, float]:
        return dict(summary["chance"])

    def outputs(self, schema: Schema) -> int:
        return 1

    def targets(self, split: Split, taught: Floats | None = None) -> Floats:
        """Each row's standardised rate, and its weight in the loss. A constant model's loss is a half."""
        assert split.values is not None
        units = np.ones(len(split)) if split.exposure is None else split.exposure
        rates, mass = self.response.standardized(split.values / units), units / units.mean()
        constant = self.response.unit_deviance(rates, np.full(len(rates), float(self.response.has_log_link)))
        rates = rates if taught is None else self._expected(taught[:, 0].astype(np.float64), np.exp)
        return np.c_[rates, mass / (2 * (constant * mass).mean() or 1)].astype(np.float32)

    def loss(self, scores: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
        import torch

        errors = self.response.unit_deviance(
            targets[..., 0], self._expected(scores[:, 0], torch.exp), torch.log
        )
        return (errors * targets[..., 1] * weights).mean(1)

    @np.errstate(all="ignore")
    def curves(self, scores: Floats, dev: Split, weights: Floats) -> dict[str, float]:
        from fairfront_train.targets.numbers.distances import exact_distances

        response, expected = self.response, self._expected(scores[0].astype(np.float64), np.exp)
        rates, mass = self.targets(dev).T.astype(np.float64)
        found = {"dev_loss": float((response.unit_deviance(rates, expected) * mass * weights).mean())}
        predicted = (
            expected * response.mean if response.has_log_link else response.mean + expected * response.spread
        )
        assert dev.values is not None
        errors = dev.values - predicted * (1 if dev.exposure is None else dev.exposure)
        variance = np.cov(dev.values, aweights=dev.weights, ddof=0)
        found["dev_r2"] = (
            float(1 - np.average(errors**2, weights=dev.weights) / variance) if variance else 0.0
        )
        rows = np.ones(len(dev)) if dev.weights is None else dev.weights
        gaps = exact_distances(expected, dev.groups, rows) if np.isfinite(expected).all() else None
        return found | ({"dev_ks_gap": gaps.ks} if gaps else {})

    def output_module(self) -> type[Fitted]:
        from fairfront_train.targets.numbers.output import NumberOutput

        return NumberOutput

    def fit_output(
        self, head: Head, h_of: Callable[[str], Tensor], dataset: Dataset, settings: TrainSettings
    ) -> Fitted:
        from fairfront_train.targets.numbers.output import fit_output

        return fit_output(self.response, head, h_of, dataset, settings)

    def evidence_class(self) -> type[Evidence]:
        from fairfront_train.targets.numbers.evidence import NumberEvidence

        return NumberEvidence

    def as_classes(self, outputs: Mapping[str, tuple[Floats, Codes]]) -> dict[str, tuple[Floats, Codes]]:
        """A prediction is above the model's own median on dev rows, or it is not."""
        dev = outputs["dev"][0]
        middle, spread = np.median(dev), dev.std() or 1
        margins = {name: (scores[:, 0] - middle) / spread for name, (scores, _) in outputs.items()}
        return {name: (np.c_[0 * own, own], (own > 0).astype(np.int64)) for name, own in margins.items()}

    def class_names(self, schema: Schema) -> tuple[list[str], int | None]:
        return ["its median or less", "more than its median"], 1

    def _expected(self, scores: Any, exp: Callable[[Any], Any]) -> Any:
        return exp(scores.clip(-LARGEST_SCORE, LARGEST_SCORE)) if self.response.has_log_link else scores

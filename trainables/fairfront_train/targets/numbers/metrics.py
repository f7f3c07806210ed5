"""The metrics of a label that is a number."""

import math
from functools import lru_cache

from fairfront_train.datasets.response import Response
from fairfront_train.metrics import KEPT_METRICS, LEAKAGE_METRICS, RATIO, Metric, MetricTable, Unit


def _sized(typical: float) -> Unit:
    """Four digits of a typical value are shown, and a hundredth of it matters."""
    return Unit(
        low=0,
        decimals=min(max(3 - math.floor(math.log10(typical)), 0), 20),
        point=typical / 100,
        of_label=True,
    )


@lru_cache(8)
def metrics_for(response: Response) -> MetricTable:
    amount = _sized(response.rmse)
    # fmt: off
    return {metric.name: metric for metric in (
        Metric("r2", "R²", "maximize", Unit(high=1, point=0.005),
               lambda e: e.r2(), task=True),
        Metric("rmse", "RMSE", "minimize", amount,
               lambda e: e.mean(e.errors**2) ** 0.5, task=True),
        Metric("mae", "MAE", "minimize", amount,
               lambda e: e.mean(abs(e.errors)), task=True),
        Metric("deviance", "deviance", "minimize", _sized(response.deviance),
               lambda e: e.deviance(), task=True),
        Metric("actual_over_expected", "actual over expected", "minimize", Unit(low=0),
               lambda e: e.actual_over_expected(), reads_label=True, ideal=1),
        Metric("mean_gap", "mean gap", "minimize", amount,
               lambda e: e.gap(e.group_means[:, :1]), per_attribute=True, compares="groups"),
        Metric("ks_gap", "KS gap", "minimize", RATIO,
               lambda e: e.ks_gap(), per_attribute=True, compares="groups"),
        Metric("wasserstein_gap", "Wasserstein gap", "minimize", amount,
               lambda e: e.wasserstein_gap(), per_attribute=True, compares="groups"),
        Metric("residual_gap", "residual gap", "minimize", amount,
               lambda e: e.gap(e.group_means[:, 1:]), per_attribute=True, compares="groups",
               reads_label=True),
        *LEAKAGE_METRICS, *KEPT_METRICS,
    )}
    # fmt: on

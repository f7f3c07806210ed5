"""The task metrics and the gaps apart, as benchmarks/fairlib_grid.py asks for them."""

from fairfront_train.audit.evidence import Predictions as Confusion
from fairfront_train.metrics import METRICS, Estimate

__all__ = ["Confusion", "gaps", "task_metrics"]


def task_metrics(predictions: Confusion, *_: object) -> dict[str, Estimate]:
    return {name: found for name, found in predictions.estimates().items() if METRICS[name].task}


def gaps(predictions: Confusion, positive: int) -> dict[str, Estimate]:
    found = {name: found for name, found in predictions.estimates().items() if not METRICS[name].task}
    labels = {"tpr_gap": positive, "tnr_gap": 1 - positive}
    return found | {name: predictions.recall_gap(label=label) for name, label in labels.items()}

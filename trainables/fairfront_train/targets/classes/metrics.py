"""The metrics of a label with classes. To add one, add a row to `METRICS`."""

import math
import sys
from typing import Any

import numpy as np

from fairfront_train.metrics import (
    FRACTION,
    KEPT_METRICS,
    LEAKAGE_METRICS,
    LOSS,
    RATIO,
    SQUARED_ERROR,
    Draws,
    Metric,
)

_LARGEST_LOSS = -math.log(sys.float_info.epsilon)


def _log_loss(evidence: Any) -> Draws:
    """As in scikit-learn, which takes no probability to be less than the precision of a float."""
    own = evidence.log_probabilities[np.arange(len(evidence.labels)), evidence.labels]
    return evidence.mean(np.minimum(-own, _LARGEST_LOSS))


def _brier(evidence: Any) -> Draws:
    """As in scikit-learn: summed over the classes, and halved when there are two."""
    classes = evidence.probabilities.shape[1]
    errors = evidence.probabilities - (evidence.labels[:, None] == np.arange(classes))
    return evidence.mean((errors**2).sum(1)) / (2 if classes == 2 else 1)


# fmt: off
METRICS = {metric.name: metric for metric in (
    Metric("accuracy", "accuracy", "maximize", FRACTION,
           lambda e: e.right.sum(0) / e.actual.sum(0), task=True),
    Metric("balanced_accuracy", "balanced accuracy", "maximize", FRACTION,
           lambda e: e.class_mean(e.right, e.actual), task=True),
    Metric("macro_f1", "macro F1", "maximize", FRACTION,
           lambda e: e.class_mean(2 * e.right, e.actual + e.predicted), task=True),
    Metric("auc", "AUC", "maximize", FRACTION,
           lambda e: e.area_under_curve(), task=True),
    Metric("average_precision", "average precision", "maximize", FRACTION,
           lambda e: e.average_precision(), task=True, binary=True),
    Metric("precision", "precision", "maximize", FRACTION,
           lambda e: e.hit_rate(e.predicted), task=True, binary=True),
    Metric("recall", "recall", "maximize", FRACTION,
           lambda e: e.hit_rate(e.actual), task=True, binary=True),
    Metric("worst_group_accuracy", "worst-group accuracy", "maximize", FRACTION,
           lambda e: np.fmin.reduce(e.group_accuracy), task=True, per_attribute=True, compares="groups"),
    Metric("brier", "Brier score", "minimize", SQUARED_ERROR,
           _brier, of_probabilities=True),
    Metric("log_loss", "log loss", "minimize", LOSS,
           _log_loss, of_probabilities=True),
    Metric("ece", "calibration error", "minimize", FRACTION,
           lambda e: e.calibration_error(), of_probabilities=True),
    Metric("gap", "gap", "minimize", FRACTION,
           lambda e: e.recall_gap(power=2), per_attribute=True, compares="cells"),
    Metric("tpr_gap", "TPR gap", "minimize", FRACTION,
           lambda e: e.recall_gap(label=e.positive), binary=True, per_attribute=True, compares="cells"),
    Metric("tnr_gap", "TNR gap", "minimize", FRACTION,
           lambda e: e.recall_gap(label=1 - e.positive), binary=True, per_attribute=True, compares="cells"),
    Metric("fpr_gap", "FPR gap", "minimize", FRACTION,
           lambda e: e.recall_gap(label=1 - e.positive), binary=True, per_attribute=True, compares="cells"),
    Metric("fnr_gap", "FNR gap", "minimize", FRACTION,
           lambda e: e.recall_gap(label=e.positive), binary=True, per_attribute=True, compares="cells"),
    Metric("eo_gap", "equalised-odds gap", "minimize", FRACTION,
           lambda e: e.recall_gap(), per_attribute=True, compares="cells"),
    Metric("dp_gap", "demographic-parity gap", "minimize", FRACTION,
           lambda e: e.gap(e.group_rate), per_attribute=True, compares="groups"),
    Metric("impact_ratio", "impact ratio", "maximize", RATIO,
           lambda e: e.ratio(e.group_rate[:, e.positive]), binary=True, per_attribute=True,
           compares="groups"),
    *LEAKAGE_METRICS, *KEPT_METRICS,
)}
# fmt: on

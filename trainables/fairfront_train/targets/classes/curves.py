"""The scores on the dev rows that each epoch adds to a member's curves."""

import numpy as np

from fairfront_train.datasets.dataset import UNKNOWN, Split
from fairfront_train.metrics import Floats


@np.errstate(all="ignore")
def dev_curves(logits: Floats, dev: Split, loss_weights: Floats) -> dict[str, float]:
    """From classes × rows of logits."""
    classes, groups = len(logits), max(int(dev.groups.max()) + 1, 1)
    weights = np.ones(len(dev)) if dev.weights is None else dev.weights
    actual = dev.labels == np.arange(classes)[:, None]
    shifted = logits - logits.max(0)
    odds = np.exp(shifted)
    total = odds.sum(0)
    right = logits.argmax(0) == dev.labels
    cells = dev.labels * groups + dev.groups.clip(0)
    recalls = _shares(right, cells, weights * (dev.groups != UNKNOWN), classes * groups)
    scores = {
        "dev_loss": ((np.log(total) - (shifted * actual).sum(0)) * loss_weights).mean(),
        "dev_brier": (np.square(odds / total - actual).sum(0) * loss_weights).mean(),
        "dev_accuracy": (right * weights).mean(),
        "dev_balanced_accuracy": np.nanmean(_shares(right, dev.labels, weights, classes)),
    } | _gap(recalls.reshape(classes, -1))
    return {name: float(value) for name, value in scores.items()}


def _shares(right: np.ndarray, cells: np.ndarray, weights: np.ndarray, size: int) -> np.ndarray:
    """The share of each cell's weight that is right; NaN where it has none."""
    return np.bincount(cells, right * weights, size) / np.bincount(cells, weights, size)


def _gap(recalls: np.ndarray) -> dict[str, float]:
    """The root mean square, over classes, of the spread of recall among the groups that have rows.

    As the metric does, it needs both classes of two, and any one of more.
    """
    comparable = recalls[np.isfinite(recalls).sum(1) > 1]
    spreads = np.nanmax(comparable, 1) - np.nanmin(comparable, 1)
    return {"dev_gap": np.sqrt(np.square(spreads).mean())} if len(spreads) > (len(recalls) == 2) else {}

"""Each group's own figures."""

import numpy as np

from fairfront_train.audit.evidence import Predictions
from fairfront_train.datasets.labels.weights import effective_rows
from fairfront_train.evidence.bootstrap import percentile
from fairfront_train.metrics import Estimate, Floats
from fairfront_train.scores import end_names

_NORMAL_QUANTILE = 1.96


def by_group(predictions: Predictions, groups: list[str], classes: list[str]) -> dict[str, dict[str, float]]:
    """`Scores.by_group`. Groups with no rows, and figures that a group's rows leave undefined, are absent."""
    table, resampled = {}, predictions.weights.shape[1] > 1
    for index, group in enumerate(groups):
        if not len(rows := np.flatnonzero(predictions.groups == index)):
            continue
        weights, labels = predictions.weights[rows, 0], predictions.labels[rows]
        shares = {"accuracy": (predictions.group_accuracy[index], weights)}
        for code in np.unique(labels):
            shares[f"recall:{classes[code]}"] = predictions.group_recall[index, code], weights[labels == code]
        for code, name in enumerate(classes):
            shares[f"rate:{name}"] = predictions.group_rate[index, code], weights
        figures = {"rows": len(rows)} | {name: float(draws[0]) for name, (draws, _) in shares.items()}
        if resampled:
            estimates = {name: _share(*share) for name, share in shares.items()}
            if np.ptp(labels):
                estimates["auc"] = percentile(predictions.area_under_curve(rows).clip(0, 1))
            figures |= with_ends(estimates)
        table[group] = figures
    return table


def with_ends(estimates: dict[str, Estimate]) -> dict[str, float]:
    """Each value, and the ends of its interval under its `end_names`."""
    return {
        key: value
        for name, found in estimates.items()
        for key, value in zip((name, *end_names(name)), (found.value, *found.interval), strict=True)
    }


def _share(draws: Floats, weights: Floats) -> Estimate:
    """The bootstrap's interval, widened to Wilson's: resampling alone would make 0 of 5 rows a certainty."""
    found, spread = percentile(draws), _NORMAL_QUANTILE**2 / effective_rows(weights)
    share = min(found.value, 1.0)
    centre, reach = share + spread / 2, np.sqrt(spread * share * (1 - share) + spread**2 / 4)
    ends = np.clip(
        [*found.interval, share, (centre - reach) / (1 + spread), (centre + reach) / (1 + spread)], 0, 1
    )
    return Estimate(share, [float(ends.min()), float(ends.max())])

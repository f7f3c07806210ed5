"""What each part of the recommended model adds to it."""

import math
from dataclasses import replace
from statistics import stdev

from fairfront.core.methods import removal_parts
from fairfront.core.results import CONTROL, Results, Trial
from fairfront.findings.differences import NORMAL_QUANTILE, Difference, differences


def credits(results: Results) -> dict[str, list[Difference]]:
    """By the part's title: the recommended model minus itself retrained without that part."""
    if (trial := results.recommended) is None:
        return {}
    parts = list(removal_parts(results.settings(trial)))
    without = {model.name: model for model in results.ablations}
    if len(parts) == 1 and (control := results.reference_model(CONTROL)):
        without[parts[0]] = control
    found = {part: differences(trial, model, results.headline) for part, model in without.items()}
    return {part: [_beyond_luck(each, trial) for each in own] for part, own in found.items() if own}


def _beyond_luck(found: Difference, trial: Trial) -> Difference:
    """Any retraining moves a figure. A part must move it further than the trial's fresh seeds do."""
    runs = [run[found.metric.name] for run in (trial.test, *trial.retrained) if found.metric.name in run]
    luck = NORMAL_QUANTILE * math.sqrt(2) * stdev(runs) if runs[1:] and not trial.repeats else 0
    low, high = found.interval
    return replace(found, interval=[min(low, found.value - luck), max(high, found.value + luck)])

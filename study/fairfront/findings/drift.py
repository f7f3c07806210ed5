"""Whether a model's figures on later rows have moved from those on its card."""

import math
from collections.abc import Mapping
from typing import Any

from fairfront.core.pareto import attribute_key
from fairfront.findings.differences import Verdict
from fairfront.findings.measurements import Measurement, in_column
from fairfront_train.metrics import MetricTable


def by_key(figures: Mapping[str, Any], table: MetricTable) -> dict[str, Measurement]:
    """Every figure of a card or an evaluation that the table has, under the name that a constraint uses."""
    found = {
        name: Measurement(table[name], value, figures["intervals"].get(name, ()))
        for name, value in figures["metrics"].items()
        if name in table
    }
    for column, own in figures["by_attribute"].items():
        found |= {attribute_key(column, name): each for name, each in in_column(own, table).items()}
    return found


def movements(before: Mapping[str, Measurement], after: Mapping[str, Measurement]) -> dict[str, Verdict]:
    """The figures that differ by more than sampling explains."""
    moved = {}
    for key, then, now in ((key, before[key], now) for key, now in after.items() if key in before):
        rose = now.value > then.value
        # The samples are independent, so their intervals' reaches towards each other add in squares.
        reach = abs(now.interval[not rose] - now.value)
        other = abs(then.interval[rose] - then.value) if then.interval else reach
        if abs(now.value - then.value) > max(math.hypot(reach, other), now.metric.unit.point):
            is_gain = rose == now.metric.higher_is_better
            if (ideal := now.metric.ideal) is not None:
                is_gain = abs(now.value - ideal) < abs(then.value - ideal)
            moved[key] = Verdict.BETTER if is_gain else Verdict.WORSE
    return moved

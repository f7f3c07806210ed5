"""The figures on a model's card, as model.json keeps them, and whether later figures have moved from them."""

import math
from collections.abc import Mapping
from typing import Any

from fairfront.core.pareto import attribute_key
from fairfront_train.metrics import Estimate
from fairfront_train.scores import Scores, interval_in
from fairfront_train.targets.classes.metrics import METRICS


def stored_figures(scores: Scores | None) -> dict[str, Any]:
    """What model.json holds of the card besides its metrics."""
    names = ("intervals", "by_group", "by_attribute", "by_attribute_group", "selection_rate")
    return {} if scores is None else {name: getattr(scores, name) for name in names}


def card_of(description: Mapping[str, Any]) -> dict[str, Any]:
    """The test figures, or failing those the dev figures. A model of format 1 has only its metrics."""
    split = "test" if description["test"] else "dev"
    card = {"split": split, "metrics": description[split], "intervals": {}, "by_attribute": {}}
    return card | {"selection_rate": None, **description.get("card", {})}


def estimates(figures: Mapping[str, Any]) -> dict[tuple[str | None, str], Estimate]:
    """Every figure of a card or an evaluation, by its protected column (None for all) and its metric."""
    found: dict[tuple[str | None, str], Estimate] = {}
    for name, value in figures["metrics"].items():
        found[None, name] = Estimate(value, figures["intervals"].get(name, []))
    for column, own in figures["by_attribute"].items():
        found |= {
            (column, name): Estimate(own[name], interval_in(own, name)) for name in own if name in METRICS
        }
    return found


def movements(card: Mapping[str, Any], figures: Mapping[str, Any]) -> dict[str, str]:
    """`better` or `worse` for each figure that differs from the card's by more than sampling explains."""
    before, moved = estimates(card), {}
    for (column, name), now in estimates(figures).items():
        if (then := before.get((column, name))) is None:
            continue
        rose = now.value > then.value
        # The samples are independent, so their intervals' reaches towards each other add in squares.
        reach = abs(now.interval[not rose] - now.value)
        other = abs(then.interval[rose] - then.value) if then.interval else reach
        if abs(now.value - then.value) > max(math.hypot(reach, other), METRICS[name].unit.point):
            moved[attribute_key(column, name)] = (
                "better" if rose == METRICS[name].higher_is_better else "worse"
            )
    return moved

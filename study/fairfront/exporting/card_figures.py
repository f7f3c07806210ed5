"""The figures on a model's card, as model.json keeps them."""

from collections.abc import Mapping
from typing import Any

from fairfront_train.scores import Scores


def stored_figures(scores: Scores | None) -> dict[str, Any]:
    """What model.json holds of the card besides its metrics."""
    names = ("intervals", "by_group", "by_attribute", "by_attribute_group", "selection_rate")
    return {} if scores is None else {name: getattr(scores, name) for name in names}


def card_of(description: Mapping[str, Any]) -> dict[str, Any]:
    """The test figures, or failing those the dev figures. A model of format 1 has only its metrics."""
    split = "test" if description["test"] else "dev"
    card = {"split": split, "metrics": description[split], "intervals": {}, "by_attribute": {}}
    return card | {"selection_rate": None, **description.get("card", {})}

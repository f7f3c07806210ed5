"""The name of the method that a trial's settings amount to."""

from collections.abc import Mapping
from typing import Any

from fairfront_train.datasets.spec import names_lstm
from fairfront_train.settings.methods.base import ERASERS, NO_ERASER, active_penalties


def method_name(settings: Mapping[str, Any], spec: Mapping[str, Any] | None = None) -> str:
    """The name under which reports list a trial, such as `diverse ensemble` or `adversary + MMD`.

    An older study lacks the settings and spec keys that were added after it began, so these are optional.
    """
    if settings.get("model") == "random":
        return "random"
    # These are named apart, so that what they achieve is not credited to the papers' adversaries.
    if titles := [penalty.title for penalty in active_penalties(settings)] or _eraser_titles(settings):
        return " + ".join(["adversary", *titles] if settings["k"] else titles)
    if settings["layers"] == 0 and not _learns_from_tokens(spec or {}):
        return "fixed encoder"
    if settings["k"] < 2:
        return "single adversary" if settings["k"] else "no adversary"
    return "diverse ensemble" if settings["lambda_diff"] > 0 else "ensemble"


def _eraser_titles(settings: Mapping[str, Any]) -> list[str]:
    if (name := settings["eraser"]) == NO_ERASER:
        return []
    # A study stays readable in a process that has not registered its eraser.
    return [ERASERS[name].title if name in ERASERS else name.upper()]


def _learns_from_tokens(spec: Mapping[str, Any]) -> bool:
    return bool(spec.get("text") and (names_lstm(spec.get("encoder")) or spec.get("fine_tune")))

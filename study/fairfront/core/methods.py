"""The name of the method that a trial's settings amount to."""

from collections.abc import Mapping
from typing import Any

from fairfront_train.datasets.spec import names_lstm
from fairfront_train.methods.base import ERASERS, NO_ERASER, active_penalties


def method_name(settings: Mapping[str, Any], spec: Mapping[str, Any] | None = None) -> str:
    """Names all that a trial uses, such as `diverse ensemble` or `trees + adversary + MMD + levels`.

    An older study lacks the settings and spec keys that were added after it began, so these are optional.
    """
    if settings.get("model") == "random":
        return "random"
    inputs = [name for name in ("trees", "bins") if settings.get("table_encoder") == name]
    inputs += ["teacher"] * bool(settings.get("teacher"))
    removal = [penalty.title for penalty in active_penalties(settings)] + _eraser_titles(settings)
    if settings["reweight"] != "none":
        removal.append("resampling" if settings.get("resample") else "reweighting")
    if removal:
        # Named apart, so that what they achieve is not credited to the papers' adversaries.
        adversaries = _adversaries(settings) if settings["k"] > 1 else "adversary"
        removal = [adversaries, *removal] if settings["k"] else removal
    elif settings["layers"] == 0 and not _learns_from_tokens(spec or {}):
        removal = ["fixed encoder"]
    else:
        removal = [_adversaries(settings)]
    if settings["k"] and settings.get("adversary_input") == "logits":
        removal[0] += " on logits"
    return " + ".join([*inputs, *removal, *["levels"] * bool(settings.get("levels"))])


def _adversaries(settings: Mapping[str, Any]) -> str:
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

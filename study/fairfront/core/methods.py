"""The name of the method that a trial's settings amount to."""

from collections.abc import Mapping
from typing import Any


def method_name(settings: Mapping[str, Any], spec: Mapping[str, Any] | None = None) -> str:
    """A stored study lacks the settings and spec keys that were added after it began."""
    if settings.get("model") == "random":
        return "random"
    # Named apart, so that what the penalty achieves is not credited to the papers' methods.
    if settings["lambda_mmd"] > 0:
        return "adversary + MMD" if settings["k"] else "MMD"
    if settings["eraser"] != "none":
        return ("adversary + " if settings["k"] else "") + settings["eraser"].upper()
    if settings["layers"] == 0 and not _learns_from_tokens(spec or {}):
        return "fixed encoder"
    if settings["k"] < 2:
        return "single adversary" if settings["k"] else "no adversary"
    return "diverse ensemble" if settings["lambda_diff"] > 0 else "ensemble"


def _learns_from_tokens(spec: Mapping[str, Any]) -> bool:
    return bool(spec.get("text") and (spec.get("encoder") in (None, "lstm") or spec.get("fine_tune")))

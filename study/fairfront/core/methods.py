"""The method that a trial's settings amount to: its name, and the parts that act on the attribute."""

from collections.abc import Mapping
from typing import Any

from fairfront_train.datasets.spec import LSTM, is_built_in
from fairfront_train.methods.base import ERASERS, NO_ERASER, active_penalties

PLAIN_TREES, FAIR_TREES = "boosted trees", "boosted trees + fair rule"
REPAIR = "quantile repair (reads the attribute)"
LINEAR_MODELS = {"logistic": "logistic regression", "linear": "linear model"}
_RULES = {"rule_gap": "equalised odds", "rule_dp_gap": "parity"}
_WITHOUT_GROUPS = {"independence": "none", "balance": "classes"}


def is_simple(settings: Mapping[str, Any]) -> bool:
    if settings.get("model") == "input":
        return settings["eraser"] in (NO_ERASER, "leace")
    return settings.get("model") in ("trees", *LINEAR_MODELS)


def removal_parts(settings: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """Each part that acts on the attribute, by its title, with the settings that take it out."""
    model, parts = settings.get("model", "trained"), dict[str, dict[str, Any]]()
    if model == "trees":
        return {title: {name: 1.0} for name, title in _RULES.items() if settings[name] < 1}
    if model == "input":
        return _erasing_parts(settings)
    if model == "trained":
        if settings.get("k"):
            parts["adversary"] = {"k": 0}
        if settings.get("k", 0) > 1 and settings.get("lambda_diff"):
            parts["difference loss"] = {"lambda_diff": 0.0}
        parts |= {own.title: {f"lambda_{own.name}": 0.0} for own in active_penalties(settings)}
    if (eraser := settings.get("eraser", NO_ERASER)) != NO_ERASER:
        # A study stays readable in a process that has not registered its eraser.
        parts[ERASERS[eraser].title if eraser in ERASERS else eraser.upper()] = {"eraser": NO_ERASER}
    if plain := _WITHOUT_GROUPS.get(settings.get("reweight", "none")):
        parts["resampling" if settings.get("resample") else "reweighting"] = {"reweight": plain}
    return parts


def _erasing_parts(settings: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    eraser, parts = settings["eraser"], dict[str, dict[str, Any]]()
    if eraser not in ("transport", "rounds"):
        return {} if eraser == NO_ERASER else {ERASERS[eraser].title: {"eraser": NO_ERASER}}
    if settings["transports"]:
        parts["transport"] = {"transports": 0}
    if eraser == "rounds" and settings["rounds"]:
        parts["adversary"] = {"rounds": 0}
        if settings["k"] > 1 and settings["lambda_diff"]:
            parts["difference loss"] = {"lambda_diff": 0.0}
    return parts


def method_name(settings: Mapping[str, Any], spec: Mapping[str, Any] | None = None) -> str:
    """Names all that a trial uses, such as `diverse ensemble` or `trees + adversary + MMD + levels`.

    An older study lacks the settings and spec keys that were added after it began, so these are optional.
    """
    if settings.get("model") == "random":
        return "random"
    if settings.get("model") == "input":
        titles = {"adversary": ERASERS["rounds"].title, "difference loss": ""}
        used = [titles.get(part, part) for part in removal_parts(settings)]
        is_cut = settings["rank"] and settings["eraser"] == "leace"
        return " + ".join(filter(None, ["principal components" * bool(is_cut), *used])) or "the input"
    if is_simple(settings):
        return " + ".join([LINEAR_MODELS.get(settings["model"], PLAIN_TREES), *removal_parts(settings)])
    inputs = [name for name in ("trees", "bins") if settings.get("table_encoder") == name]
    inputs += ["teacher"] * bool(settings.get("teacher"))
    removal = [part for part in removal_parts(settings) if part not in ("adversary", "difference loss")]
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


def built_in_encoder(stored: Mapping[str, Any]) -> str | None:
    """That of a stored spec. Those of fairfront 0.1.0 need not name the LSTM, which was their default."""
    encoder = str(stored.get("encoder") or LSTM)
    return encoder.casefold() if stored.get("text") and is_built_in(encoder) else None


def _learns_from_tokens(spec: Mapping[str, Any]) -> bool:
    return built_in_encoder(spec) == LSTM or bool(spec.get("fine_tune"))

"""Joins a search space, which is only data, to the training settings that it ranges over."""

from collections.abc import Mapping
from functools import cache
from typing import Any

from pydantic import TypeAdapter, ValidationError

from fairfront.core.results import NO_ADVERSARY
from fairfront_spaces.parameters import SpaceError
from fairfront_spaces.space import Params, Space, expand
from fairfront_train.errors import InputError
from fairfront_train.settings import TrainSettings, all_settings
from fairfront_train.user_code.source import MODULE_PREFIX, is_plain


def build_space(space: str | Mapping[str, Any], defaults: Params | None = None) -> Space:
    """The space, checked against the settings' types and ranges. A stored study gives its own defaults."""
    settings = all_settings()
    integers = [name for name, setting in settings.items() if setting.type is int]
    current = {name: setting.default for name, setting in settings.items()}
    try:
        keywords = _module_keywords(expand(space))
        integers += [name for name, entry in keywords.items() if _is_whole_range(entry)]
        built = Space.parse(space, current | dict.fromkeys(keywords) | (defaults or {}), integers)
        middle = built.nearest({})
        for name, parameter in built.parameters.items():
            for value in parameter.domain.extremes():
                _check_type(name, value)
                TrainSettings(**built.defaults | middle | {name: value})  # type: ignore[arg-type]
            if parameter.when and parameter.when.comparison in ("==", "!="):
                _check_constant(parameter.when.setting, parameter.when.value, integers)
        for baseline, params in built.initial_trials():
            if baseline == NO_ADVERSARY and params.get("k") != 0:
                raise SpaceError(f"The baseline {NO_ADVERSARY!r} must have `k: 0`.")
            for name, value in params.items():
                _check_type(name, value)
            TrainSettings(**built.defaults | params)  # type: ignore[arg-type]
    except (SpaceError, InputError) as error:
        raise InputError(f"In the search space: {error}") from None
    return built


def _module_keywords(space: Mapping[str, Any]) -> dict[str, Any]:
    """The settings of a user's module that a space names. Only running the module could tell its own list."""
    baselines, starts = space.get("baselines"), space.get("starts")
    parts = [
        *(baselines.values() if isinstance(baselines, Mapping) else ()),
        *(starts if isinstance(starts, list) else ()),
        space,
    ]
    entries = (entry for part in parts if isinstance(part, Mapping) for entry in part.items())
    return {name: entry for name, entry in entries if str(name).startswith(MODULE_PREFIX)}


def _is_whole_range(entry: object) -> bool:
    return isinstance(entry, Mapping) and all(
        type(entry.get(key, 1)) is int for key in ("low", "high", "step")
    )


@cache
def _adapter(hint: Any) -> TypeAdapter[Any]:
    return TypeAdapter(hint)


def _check_type(setting: str, value: object) -> None:
    if setting.startswith(MODULE_PREFIX):
        if not is_plain(value):
            raise SpaceError(f"{setting} takes a number, a text, true, false or null, not {value!r}.")
        return
    if (declared := all_settings().get(setting)) is None:
        raise SpaceError(f"{setting} belongs to a penalty or an eraser that is not registered.")
    try:
        _adapter(declared.type).validate_python(value, strict=True)
    except ValidationError as error:
        raise SpaceError(f"{setting}: {error.errors()[0]['msg']}, not {value!r}.") from None


def _check_constant(setting: str, value: object, integers: list[str]) -> None:
    """A misspelt constant would silently switch its parameter off for good."""
    is_whole = setting in integers and isinstance(value, float) and value.is_integer()
    if not is_whole:
        _check_type(setting, value)

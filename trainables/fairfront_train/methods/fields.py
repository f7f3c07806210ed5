"""How a setting is declared as a dataclass field, and how a value for it is checked."""

from dataclasses import MISSING, dataclass, field, fields
from functools import cache
from typing import Any, Literal, get_args, get_origin, get_type_hints

from fairfront_train.errors import InputError, suggest


def number(default: float, low: float, high: float) -> Any:
    """Declare a numeric setting that may take any value from `low` to `high`, both included."""
    return field(default=default, metadata={"range": (low, high)})


def borrowed(default: Any) -> Any:
    """Declare a field that takes the value of a setting of its name, which is declared elsewhere."""
    return field(default=default, metadata={"derived": True})


@dataclass(frozen=True)
class Setting:
    """The declaration of one setting: a `bool`, a `Literal` of choices, or a number with its range."""

    name: str
    type: Any
    default: Any
    range: tuple[float, float] | None = None

    def check(self, value: Any) -> None:
        """Raise InputError unless the setting may take this value."""
        if self.range is not None:
            (low, high), whole = self.range, self.type is int
            is_number = isinstance(value, int if whole else int | float) and not isinstance(value, bool)
            if not (is_number and low <= value <= high):
                kind = "a whole number" if whole else "a number"
                raise InputError(f"{self.name} must be {kind} from {low:,} to {high:,}, not {value!r}.")
        elif self.type is bool:
            if not isinstance(value, bool):
                raise InputError(f"{self.name} must be true or false, not {value!r}.")
        elif value not in (choices := get_args(self.type)):
            raise InputError(f"{self.name} cannot be {value!r}. {suggest(str(value), map(str, choices))}")


@cache
def declared_by(owner: type) -> dict[str, Setting]:
    """The settings of a dataclass, by name. A field marked `derived` is not one."""
    hints, settings = get_type_hints(owner), {}
    for entry in fields(owner):
        if entry.metadata.get("derived"):
            continue
        hint, bounds = hints[entry.name], entry.metadata.get("range")
        is_checkable = bounds is not None or hint is bool or get_origin(hint) is Literal
        if entry.default is MISSING or not is_checkable:
            raise TypeError(
                f"{owner.__name__}.{entry.name} must be a bool or a Literal with a default, "
                "or be declared as number(default, low, high)."
            )
        settings[entry.name] = Setting(entry.name, hint, entry.default, bounds)
    return settings

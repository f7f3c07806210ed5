"""How figures and models are written, in tables and in sentences."""

from collections.abc import Iterable, Mapping, Sequence

from fairfront.core.results import CONTROL, Model, ReferenceModel, Trial
from fairfront.findings.differences import Difference
from fairfront.findings.measurements import Measurement
from fairfront_train.metrics import FRACTION, Metric


def title(metric: Metric) -> str:
    return metric.title[0].upper() + metric.title[1:]


def percent(fraction: float) -> str:
    """In percent, to one decimal, without the sign."""
    return FRACTION.number(fraction)


def interval_text(found: Measurement | Difference, separator: str = "–") -> str:
    return separator.join(map(found.metric.unit.number, found.interval))


def plus_minus(found: Measurement) -> str:
    """What follows a mean. It is empty for one model's own figure."""
    return "" if found.deviation is None else f" ± {found.metric.unit.number(found.deviation)}"


def cell(found: Measurement | None, *, interval: bool = False) -> str:
    """As a table shows it, such as `81.0 ± 3.6 (80.0–82.0)`."""
    if found is None:
        return ""
    ends = f" ({interval_text(found)})" if interval and found.interval else ""
    return found.metric.unit.number(found.value) + plus_minus(found) + ends


def phrase(found: Measurement, *, interval: bool = False) -> str:
    """As a sentence shows it, such as `81.0% ± 3.6 (80.0 to 82.0)`."""
    ends = f" ({interval_text(found, ' to ')})" if interval and found.interval else ""
    return found.metric.unit.text(found.value) + plus_minus(found) + ends


def named(figures: Mapping[str, Measurement], *, interval: bool = False) -> str:
    """Such as `accuracy 86.0%, gap 3.0% and leakage 57.0%`."""
    return listed([f"{each.metric.title} {phrase(each, interval=interval)}" for each in figures.values()])


def size(found: Difference) -> str:
    """Such as `5.0 points (3.1 to 6.9)`, whichever the direction."""
    unit, ends = found.metric.unit, sorted(end if found.value >= 0 else -end for end in found.interval)
    symbol = " points" if unit.symbol == "%" else unit.symbol
    return f"{unit.number(abs(found.value))}{symbol} ({' to '.join(map(unit.number, ends))})"


def percent_exceptions(metrics: Iterable[Metric]) -> str:
    """What a caption that says "percent" must add for the metrics that have another unit."""
    others = [metric.title for metric in metrics if metric.unit != FRACTION]
    return f" (except {listed(others)})" if others else ""


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(parts: Sequence[str], word: str = "and") -> str:
    return f"{', '.join(parts[:-1])} {word} {parts[-1]}" if len(parts) > 1 else "".join(parts)


def numbers_text(trial: Trial) -> str:
    """Such as `7`, or `6–8` for a mean."""
    return f"{trial.repeats[0]}–{trial.repeats[-1]}" if trial.repeats else str(trial.number)


def trial_title(trial: Trial) -> str:
    return f"Trial{'s' * bool(trial.repeats)} {numbers_text(trial)}"


def subject(trial: Trial) -> str:
    return f"the setting of trials {numbers_text(trial)}" if trial.repeats else f"trial {trial.number}"


def model_name(model: Model | None) -> str:
    return "" if model is None else model.method if isinstance(model, Trial) else model.name


def reference_title(model: ReferenceModel) -> str:
    """A table also names the trial that a control belongs to."""
    if model.repeats:
        return f"control: trials {model.repeats[0]}–{model.repeats[-1]}, no removal"
    return f"control: trial {model.matched_to}, no removal" if model.name == CONTROL else model.name

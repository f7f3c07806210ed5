"""What a leakage figure means: whether the model still leaks, who is exposed, and what to read it against."""

from dataclasses import dataclass

from fairfront.core.results import BOUND, Results, Split, Trial
from fairfront.findings.measurements import Measurement, measured
from fairfront_train.scores import Suite


@dataclass(frozen=True)
class Leakage:
    suite: Suite
    leaks: bool
    """Whether an attacker is clearly above what shuffled groups would give it."""


@dataclass(frozen=True)
class Exposure:
    """The shares of the rows whose group an attacker names with high precision."""

    split: Split
    overall: Measurement | None
    by_column: dict[str, float]


@dataclass(frozen=True)
class LeakageScale:
    split: Split
    lines: dict[str, float]
    """The reference lines that are known. Chance always is."""
    by_column: dict[str, tuple[float, float]]
    """The leakage of each of several protected columns alone, and its own chance level."""
    bound: float | None


def leakage(results: Results, trial: Trial) -> Leakage:
    scores, lines = trial.scores(trial.split), results.references.get(trial.split, {})
    floor = results.leakage_chance(trial.split)
    if scores is not None and not scores.is_counted:
        # The best of many attackers scores above chance even on shuffled groups. Counting has no such luck.
        floor = max(floor, lines.get("leakage_shuffled", 0.0))
    leaks = scores is not None and scores.intervals.get("leakage", [0])[0] > floor
    return Leakage(scores.suite if scores else "none", leaks)


def exposure(results: Results, trial: Trial) -> Exposure | None:
    """The audit counts no exposure that luck could explain, so any share above 0 is told."""
    found = measured(trial, trial.split, [results.metrics["exposed"]]).get("exposed")
    overall = found if found and found.value > 0 else None
    shares = {c: own["exposed"] for c, own in trial.columns(trial.split).items() if own.get("exposed")}
    return Exposure(trial.split, overall, shares) if overall or shares else None


def leakage_scale(results: Results, trial: Trial, split: Split) -> LeakageScale:
    lines = results.references.get(split, {}) | {"leakage_chance": results.leakage_chance(split)}
    attacked = {column: own for column, own in trial.columns(split).items() if "leakage" in own}
    alone = {column: (own["leakage"], own["leakage_chance"]) for column, own in attacked.items()}
    return LeakageScale(split, lines, alone, trial.figures(split).get(BOUND))

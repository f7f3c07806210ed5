"""What must be said beside a leakage figure: its upper bound, each column's share, and who is exposed."""

from fairfront.core.results import Results, Trial
from fairfront.reporting.display import BOUND, Split, listed, percent, scores_on

BOUND_GAPS = (
    "It does not cover side knowledge, pooling one person's rows, training rows, other populations, "
    "or choosing among models by their test bound."
)
BOUND_MEANING = (
    "With 95% confidence, no attacker passes the leakage bound from a model's outputs. " + BOUND_GAPS
)


def bound_sentences(trial: Trial) -> list[str]:
    if BOUND not in trial.test:
        return []
    return [f"With 95% confidence, no attacker passes {percent(trial.test[BOUND])}% from its outputs alone."]


def column_sentences(results: Results, trial: Trial, split: Split) -> list[str]:
    scores = scores_on(trial, split)
    if scores is None or not scores.by_attribute or scores.suite == "none":
        return []
    alone = [
        f"{column} leaks {percent(figures['leakage'])}% (chance {percent(figures['leakage_chance'])}%)"
        for column, figures in scores.by_attribute.items()
    ]
    return [
        f"Leakage is for the columns together, where chance is {percent(results.leakage_chance(split))}%.",
        f"Alone on {split} rows, {listed(alone)}.",
    ]


def exposure_sentences(trial: Trial, split: Split) -> list[str]:
    """The audit counts no exposure that luck could explain, so any share above 0 is told."""
    if (scores := scores_on(trial, split)) is None:
        return []
    shares = []
    if (share := scores.metrics.get("exposed", 0)) > 0:
        interval = scores.intervals.get("exposed")
        bounds = f" ({' to '.join(map(percent, interval))})" if interval else ""
        shares.append(f"the group of {percent(share)}%{bounds}")
    shares += [
        f"the {column} of {percent(figures['exposed'])}%"
        for column, figures in scores.by_attribute.items()
        if figures.get("exposed", 0) > 0
    ]
    return [f"An attacker names {listed(shares)} of {split} rows with high precision."] if shares else []

"""What a leakage figure is read against: chance, each column's own leakage, and the upper bound."""

from typing import Any

from fairfront.findings.leakage import LeakageScale
from fairfront.reporting.formats import listed, percent

BOUND_GAPS = (
    "The bound does not cover side knowledge, pooling one person's rows, training rows, other populations, "
    "or choosing among models by their test bound."
)
BOUND_MEANING = (
    "With 95% confidence, no attacker passes the leakage bound from a model's outputs. " + BOUND_GAPS
)
_MOST_PROXIES = 5
_REVEALERS = {"leakage_label": "the label alone", "leakage_input": "the raw input"}


def scale_sentences(scale: LeakageScale) -> list[str]:
    lines = {key: percent(value) for key, value in scale.lines.items()}
    sentences = [f"A leakage of {lines['leakage_chance']}% is chance."]
    if scale.by_column:
        sentences = [f"Leakage is for the columns together, where chance is {lines['leakage_chance']}%."]
    if others := [f"{name} reveals {lines[key]}%" for key, name in _REVEALERS.items() if key in lines]:
        sentences.append(f"For scale, {listed(others)}.")
    if alone := [f"{c} leaks {percent(a)}% (chance {percent(b)}%)" for c, (a, b) in scale.by_column.items()]:
        sentences.append(f"Taken alone on {scale.split} rows, {listed(alone)}.")
    if scale.bound is not None:
        limit = f"no attacker passes {percent(scale.bound)}% from the model's outputs alone"
        sentences.append(f"Leakage also has an upper bound: with 95% confidence, {limit}. {BOUND_GAPS}")
    return sentences


def proxies_text(ranked: list[dict[str, Any]]) -> str:
    return ", ".join(f"{own['column']} {own['score']:.0%}" for own in ranked[:_MOST_PROXIES])

"""What `export` says about the model that it wrote. All of it is plain text."""

from collections.abc import Sequence

from fairfront.core import leakage_constraints
from fairfront.core.pareto import Constraint, parse_constraints
from fairfront.core.results import Results, Trial
from fairfront.reporting.display import Split, percent
from fairfront.reporting.wording.leakage import (
    BOUND_GAPS,
    bound_sentences,
    column_sentences,
    exposure_sentences,
)
from fairfront.reporting.wording.repeats import setting_sentences
from fairfront.system.commands import resume_command


def calibration_warnings(results: Results, trial: Trial) -> list[str]:
    if results.calibrated(trial) or results.settings(trial).get("reweight", "none") == "none":
        return []
    return [
        "This model was trained on reweighted rows and is not calibrated, "
        "so its probabilities can be far from the true rates."
    ]


def export_warnings(results: Results, trial: Trial, where: str | None) -> list[str]:
    found = leakage_constraints.column_breaches(trial, _constraints(results, where)) + calibration_warnings(
        results, trial
    )
    if results.checks_failed(trial):
        retry = resume_command(results.folder, retry_failed=True)
        found.append(f"A check of this model failed. Export it again after: {retry}")
    return found


def verdict_lines(results: Results, trial: Trial, where: str | None) -> list[str]:
    """What follows the model's row in the terminal. `export_trial` has printed the warnings."""
    warned = export_warnings(results, trial, where)
    split: Split = "test" if trial.test else "dev"
    lines = setting_sentences(results, trial) + [doubt for doubt in trial.doubts if doubt not in warned]
    if not trial.test:
        lines.insert(0, "This model has not been scored on test rows, nor by the full suite of attackers.")
    constraints, test = _constraints(results, where), trial.figures("test")
    for constraint in (c for c in constraints if c.key in test):
        verdict = "meets" if constraint.holds(test) else "does not meet"
        caveat = ", but not for each column alone" * bool(
            constraint.holds(test) and leakage_constraints.column_breaches(trial, [constraint])
        )
        lines.append(f"On test it {verdict} {constraint}, at {test[constraint.key]:.4f}{caveat}.")
    if columns := column_sentences(results, trial, split):
        lines.append(" ".join(columns))
    elif leakage_constraints.on_leakage(constraints):
        lines.append(f"A leakage of {percent(results.leakage_chance(split))}% is chance.")
    lines += [f"{sentence} {BOUND_GAPS}" for sentence in bound_sentences(trial)]
    return lines + exposure_sentences(trial, split)


def _constraints(results: Results, where: str | None) -> Sequence[Constraint]:
    given = parse_constraints(where, results.data["protected"]) if where else []
    return list(dict.fromkeys([*results.constraints, *given]))

"""`fairfront audit`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from fairfront.cli.audit_progress import ProgressLines
from fairfront.cli.options import GroupBy, Json, Seed, Split
from fairfront.system.terminal import printable, stderr, stdout
from fairfront_train.errors import InputError

if TYPE_CHECKING:
    from fairfront.api.audit import Audit


def audit(
    vectors: Annotated[Path, Argument(metavar="VECTORS", help="A .npy or .npz file, a vector for each row.")],
    data: Annotated[str, Option("--data", metavar="DATA", help="A data file with the same rows in order.")],
    protected: Annotated[list[str], Option(metavar="COL", help="The protected column. Repeat for several.")],
    label: Annotated[str | None, Option(metavar="COL", help="A task label, to attack within it too.")] = None,
    split: Split = None,
    group_by: GroupBy = None,
    inputs: Annotated[
        Path | None,
        Option(metavar="FILE", help="What VECTORS were made from, to rebuild and attack."),
    ] = None,
    seed: Seed = None,
    assignments: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=VALUE", help="How DATA is read, `cut` or `merge`, as in study.yaml."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Measure how well attackers recover a protected column from any vectors."""
    from fairfront.api.audit import audit as audit_vectors
    from fairfront.spec.yaml_file import parse_assignments

    settings = parse_assignments(assignments or [])
    options = {"vectors", "data", "protected", "label", "split", "group_by", "inputs", "seed"}
    if taken := settings.keys() & options:
        raise InputError(f"{min(taken)!r} has an option of its own, and cannot be given with --set.")
    if "progress" in settings:
        raise InputError("An audit has no setting 'progress'.")
    found = audit_vectors(
        vectors,
        data,
        protected=protected,
        label=label,
        split=split,
        group_by=group_by,
        inputs=inputs,
        seed=seed or 0,
        # A program that reads the JSON finds only warnings on standard error.
        progress=None if as_json and not stderr().is_terminal else ProgressLines(),
        **settings,
    )
    for warning in found.warnings:
        stderr().print(f"Warning: {printable(warning)}")
    if as_json:
        print(json.dumps(asdict(found), indent=2))
    else:
        stdout().print(printable(_describe(found)))


def _verdict(found: "Audit") -> str:
    columns, findings = found.by_attribute, []
    if found.interval[0] > found.leakage_chance:
        findings.append("The vectors reveal the attribute.")
    if leaking := [name for name, own in columns.items() if own["leakage_low"] > own["leakage_chance"]]:
        findings.append(f"Attacked alone, {' and '.join(leaking)} can be recovered.")
    if found.exposed:
        low, high = found.exposed_interval
        findings.append(
            f"{found.exposed:.1%} of the rows are exposed (95% interval {low:.1%} to {high:.1%}): "
            "an attacker names their group with a precision of 90% or more."
        )
    findings += [
        f"For {name} alone, {own['exposed']:.1%} of the rows are exposed."
        for name, own in columns.items()
        if own["exposed"]
    ]
    return " ".join(findings) or "These attackers cannot be told from chance."


def _describe(found: "Audit") -> str:
    from fairfront.reporting.tables.writer import Column, Row, Table

    low, high = found.interval
    beside = {
        "Chance": found.leakage_chance,
        "A shuffled attribute": found.leakage_shuffled,
        "The label alone": found.leakage_label,
        "Within a label": found.leakage_within_label,
    } | {
        f"{name} alone (chance {own['leakage_chance']:.1%})": own["leakage"]
        for name, own in found.by_attribute.items()
    }
    attackers = dict(sorted(found.attackers.items(), key=lambda pair: -pair[1]))
    rows = "rows" if found.scored_on == "all" else f"{found.scored_on} rows"
    lines = [
        f"Leakage {found.leakage:.1%} (95% interval {low:.1%} to {high:.1%}) "
        f"on {sum(found.groups.values()):,} {rows}. {_verdict(found)}",
        "Leakage is the strongest attacker's balanced accuracy, and a lower bound: another may find more.",
    ]
    for heading, scores in (("For comparison", beside), ("Attacker", attackers)):
        cells = [Row([name, f"{score:.1%}"]) for name, score in scores.items() if score is not None]
        lines += ["", *Table([Column(heading), Column("Score", figures=True)], cells).text()]
    return "\n".join(lines)


COMMANDS = [audit]

"""`fairfront evaluate`."""

import json
import re
import textwrap
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Context, Exit, Option

from fairfront.cli import options
from fairfront.system.terminal import printable, stderr, stdout
from fairfront_train.errors import InputError

if TYPE_CHECKING:
    from fairfront.api.evaluation import Evaluation
    from fairfront.reporting.tables.writer import Table
    from fairfront_train.metrics import MetricTable

_NOT_MET = 3
_WIDTH = 110


def evaluate(
    context: Context,
    data: Annotated[str, Argument(metavar="DATA", help="The rows, with any labels.", show_default=False)],
    model: Annotated[Path | None, Option("--model", metavar="MODEL", help="An exported model.")] = None,
    scores: Annotated[
        str | None,
        Option(metavar="COL", help="In place of a model: predictions, or scores of the positive class."),
    ] = None,
    label: options.Label = None,
    protected: options.Protected = None,
    task: options.Task = None,
    loss: options.Loss = None,
    exposure: options.Exposure = None,
    threshold: Annotated[
        float | None, Option(metavar="X", help="Predict the positive class from this score up.")
    ] = None,
    select_rate: options.SelectRate = None,
    weight: options.Weight = None,
    group_by: options.GroupBy = None,
    require: Annotated[
        list[str] | None,
        Option(
            metavar="LIMIT", help=f'Exit with {_NOT_MET} unless a bound such as "impact_ratio>=0.8" is met.'
        ),
    ] = None,
    seed: options.Seed = None,
    assignments: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=VALUE", help="How DATA is read, such as `cut`, as in study.yaml."),
    ] = None,
    as_json: options.Json = False,
    trust_code: options.TrustCode = False,
) -> None:
    """Measure every metric of a model, or of a column of scores, on any rows."""
    from fairfront.api import evaluation

    settings = options.spec_keys(context, apart_from=["seed"])
    if taken := settings.keys() & {"data", "model", "scores", "require", "seed", "trust_code"}:
        raise InputError(f"{min(taken)!r} has an option of its own, and cannot be given with --set.")
    found = evaluation.evaluate(
        data, model=model, scores=scores, require=require, seed=seed or 0, trust_code=trust_code, **settings
    )
    for warning in found.warnings:
        stderr().print(f"Warning: {printable(warning)}")
    if as_json:
        print(json.dumps(asdict(found), indent=2))
    else:
        stdout().print(printable("\n".join(_describe(found))))
    for verdict in found.requirements:
        if not (as_json and verdict["met"]):
            (stdout() if verdict["met"] else stderr()).print(printable(_verdict(verdict)))
    if not found.passed:
        raise Exit(_NOT_MET)


def _verdict(verdict: dict[str, Any]) -> str:
    if verdict["reason"]:
        return f"Not met: {verdict['requirement']} cannot be judged, since {verdict['reason']}."
    (low, high), value = verdict["interval"], verdict["value"]
    # A figure that barely misses its bound must not look equal to it.
    bound = float(re.split("[<>]=?", verdict["requirement"])[-1])
    digits = 10 if 1e-10 < abs(value - bound) < 1e-4 else 4
    return (
        f"{'Met' if verdict['met'] else 'Not met'}: {verdict['requirement']}, at {value:.{digits}f} "
        f"(95% interval {low:.4f} to {high:.4f})."
    )


def _describe(found: "Evaluation") -> list[str]:
    from fairfront.reporting.tables.groups import every_group, group_table
    from fairfront_train.datasets.response import Response
    from fairfront_train.targets import metric_table
    from fairfront_train.targets.numbers.metrics import metrics_for

    opening, table = (
        f"{found.rows:,} rows.",
        metrics_for(Response(**found.response)) if found.response else metric_table(None),
    )
    if found.selection_rate is not None:
        before = found.card and found.card["selection_rate"]
        opening += f" {found.positive!r} is predicted for {found.selection_rate:.1%} of them"
        opening += "." if before is None else f", and for {before:.1%} on the card."
    groups = group_table(every_group(found.by_group, found.by_attribute_group), found.positive, table)
    notes = []
    for reason in dict.fromkeys(found.unjudged.values()):
        keys = [key for key, own in found.unjudged.items() if own == reason]
        notes += textwrap.wrap(f"Cannot be judged, since {reason}: {', '.join(keys)}.", _WIDTH)
    notes.append(
        "Brackets hold 95% intervals."
        + " A figure has moved if sampling does not explain it." * bool(found.card)
    )
    if found.leakage_chance is not None:
        chances = [f"{name} alone {own['leakage_chance']:.1%}" for name, own in found.by_attribute.items()]
        notes += [
            f"Chance for leakage is {', '.join([f'{found.leakage_chance:.1%}', *chances])}."
            + (f" The label alone reveals {found.leakage_label:.1%}." if found.leakage_label else ""),
            "Attackers learn from these rows alone, so with few rows they find less than a study's do.",
        ]
    return [opening, "", *_figures(found, table).text(), "", *groups.text(), "", *notes]


def _figures(found: "Evaluation", table: "MetricTable") -> "Table":
    from fairfront.findings.drift import by_key
    from fairfront.reporting.formats import phrase
    from fairfront.reporting.tables.writer import Column, Row, Table

    columns, rows = [Column("Metric"), Column("These rows", figures=True)], []
    card = by_key(found.card, table) if found.card else {}
    if found.card:
        columns += [Column(f"Card, {found.card['split']}", figures=True), Column("Moved")]
    for key, now in by_key(vars(found), table).items():
        figures = [phrase(each, interval=True) if each else "–" for each in (now, card.get(key))]
        rows.append(Row([key, *figures, found.moved.get(key, "")][: len(columns)]))
    return Table(columns, rows)


COMMANDS = [evaluate]

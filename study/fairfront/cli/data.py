"""`inspect` and `init`."""

import json
import shlex
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from fairfront.cli.options import (
    Assignments,
    Data,
    Derive,
    Encoder,
    FineTune,
    Folds,
    GroupBy,
    Incumbent,
    Json,
    Label,
    Protected,
    Seed,
    SelectRate,
    Skew,
    Split,
    SplitByTime,
    Text,
    Threshold,
    Weight,
    given,
)
from fairfront.system.terminal import printable, stderr, stdout
from fairfront_train.errors import InputError


def inspect(
    data: Data,
    label: Label = None,
    protected: Protected = None,
    text: Text = None,
    encoder: Encoder = None,
    fine_tune: FineTune = None,
    derive: Derive = None,
    skew: Skew = None,
    split: Split = None,
    split_by_time: SplitByTime = None,
    group_by: GroupBy = None,
    weight: Weight = None,
    threshold: Threshold = None,
    select_rate: SelectRate = None,
    incumbent: Incumbent = None,
    folds: Folds = None,
    seed: Seed = None,
    assignments: Assignments = None,
    as_json: Json = False,
) -> None:
    """Show how the data is read. Trains nothing."""
    from fairfront.api import data as api
    from fairfront.reporting.terminal.data import describe

    keys = _keys(assignments, label=label, protected=protected, split=split, group_by=group_by, seed=seed)
    keys |= given(text=text, encoder=encoder, fine_tune=fine_tune, derive=derive, skew=skew)
    keys |= given(split_by_time=split_by_time, weight=weight, threshold=threshold, select_rate=select_rate)
    keys |= given(incumbent=incumbent, folds=folds)
    summary = api.inspect(keys.pop("data", data), **keys)
    if as_json:
        print(json.dumps(summary, indent=2))
    else:
        stdout().print(describe(summary))


def init(
    data: Data,
    label: Label = None,
    protected: Protected = None,
    text: Text = None,
    encoder: Encoder = None,
    fine_tune: FineTune = None,
    derive: Derive = None,
    skew: Skew = None,
    split: Split = None,
    split_by_time: SplitByTime = None,
    group_by: GroupBy = None,
    weight: Weight = None,
    threshold: Threshold = None,
    select_rate: SelectRate = None,
    incumbent: Incumbent = None,
    folds: Folds = None,
    seed: Seed = None,
    assignments: Assignments = None,
    out: Annotated[Path, Option(metavar="FILE", help="The file to write.")] = Path("study.yaml"),
    force: Annotated[bool, Option("--force", help="Replace the file if it exists.")] = False,
) -> None:
    """Write a commented study.yaml for the data."""
    from fairfront.api import data as api

    keys = _keys(assignments, label=label, protected=protected, split=split, group_by=group_by, seed=seed)
    keys |= given(text=text, encoder=encoder, fine_tune=fine_tune, derive=derive, skew=skew)
    keys |= given(split_by_time=split_by_time, weight=weight, threshold=threshold, select_rate=select_rate)
    keys |= given(incumbent=incumbent, folds=folds)
    path = api.init(keys.pop("data", data), out=keys.pop("out", out), force=force, **keys)
    stdout().print(printable(path))
    stderr().print(printable(f"Read it over, then: fairfront run {shlex.quote(str(path))} --out DIR"))


def _keys(assignments: list[str] | None, **flags: Any) -> dict[str, Any]:
    from fairfront.spec.yaml_file import parse_assignments

    keys = parse_assignments(assignments)
    # These two become arguments of their own, so the spec never gets to check them.
    for key, kinds in {"data": (str, dict), "out": (str,)}.items():
        if not isinstance(keys.get(key, ""), kinds):
            raise InputError(f"`{key}` must be a path. Quote one that looks like a number, a list or null.")
    return keys | given(**flags)


COMMANDS = [inspect, init]

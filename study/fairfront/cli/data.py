"""`inspect` and `init`."""

import json
import shlex
from pathlib import Path
from typing import Annotated, Any

from typer import Context, Option

from fairfront.cli import options
from fairfront.system.terminal import printable, stderr, stdout
from fairfront_train.errors import InputError


def inspect(
    context: Context,
    data: options.Data,
    label: options.Label = None,
    protected: options.Protected = None,
    task: options.Task = None,
    probes: options.Probes = None,
    loss: options.Loss = None,
    exposure: options.Exposure = None,
    text: options.Text = None,
    encoder: options.Encoder = None,
    fine_tune: options.FineTune = None,
    lora: options.Lora = False,
    derive: options.Derive = None,
    skew: options.Skew = None,
    split: options.Split = None,
    split_by_time: options.SplitByTime = None,
    group_by: options.GroupBy = None,
    weight: options.Weight = None,
    threshold: options.Threshold = None,
    select_rate: options.SelectRate = None,
    incumbent: options.Incumbent = None,
    folds: options.Folds = None,
    seed: options.Seed = None,
    assignments: options.Assignments = None,
    as_json: options.Json = False,
) -> None:
    """Show how the data is read. Trains nothing."""
    from fairfront.api import data as api
    from fairfront.reporting.terminal.data import describe

    keys = _keys(context)
    summary = api.inspect(keys.pop("data", data), **keys)
    if as_json:
        print(json.dumps(summary, indent=2))
    else:
        stdout().print(describe(summary))


def init(
    context: Context,
    data: options.Data,
    label: options.Label = None,
    protected: options.Protected = None,
    task: options.Task = None,
    probes: options.Probes = None,
    loss: options.Loss = None,
    exposure: options.Exposure = None,
    text: options.Text = None,
    encoder: options.Encoder = None,
    fine_tune: options.FineTune = None,
    lora: options.Lora = False,
    derive: options.Derive = None,
    skew: options.Skew = None,
    split: options.Split = None,
    split_by_time: options.SplitByTime = None,
    group_by: options.GroupBy = None,
    weight: options.Weight = None,
    threshold: options.Threshold = None,
    select_rate: options.SelectRate = None,
    incumbent: options.Incumbent = None,
    folds: options.Folds = None,
    seed: options.Seed = None,
    assignments: options.Assignments = None,
    out: Annotated[Path, Option(metavar="FILE", help="The file to write.")] = Path("study.yaml"),
    force: Annotated[bool, Option("--force", help="Replace the file if it exists.")] = False,
) -> None:
    """Write a commented study.yaml for the data."""
    from fairfront.api import data as api

    keys = _keys(context)
    path = api.init(keys.pop("data", data), out=keys.pop("out", out), force=force, **keys)
    stdout().print(printable(path))
    stderr().print(printable(f"Read it over, then: fairfront run {shlex.quote(str(path))} --out DIR"))


def _keys(context: Context) -> dict[str, Any]:
    keys = options.spec_keys(context, apart_from=["out"])
    # These two become arguments of their own, so the spec never gets to check them.
    for key, kinds in {"data": (str, dict), "out": (str,)}.items():
        if not isinstance(keys.get(key, ""), kinds):
            raise InputError(f"`{key}` must be a path. Quote one that looks like a number, a list or null.")
    return keys


COMMANDS = [inspect, init]

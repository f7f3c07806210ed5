"""The commands that read a study, finished or running."""

import json
from typing import Annotated, Any

from typer import Option

from fairfront.cli import options

Csv = Annotated[bool, Option("--csv", help="Print CSV that is safe in a spreadsheet.")]


def status(folder: options.Folder, as_json: options.Json = False, address: options.Remote = None) -> None:
    """Show whether a study is running, interrupted or finished."""
    from fairfront import queries, views

    results = queries.results_of(folder, address)
    print(_json(views.status_json(results)) if as_json else views.status_text(results, remote=bool(address)))


def trials(
    folder: options.Folder, as_json: options.Json = False, as_csv: Csv = False, address: options.Remote = None
) -> None:
    """List every search trial."""
    from fairfront import queries, terminal, views
    from fairfront.reporting import tables

    results = queries.results_of(folder, address)
    if as_json:
        print(_json(views.trials_json(results)))
    elif as_csv:
        print(tables.to_csv(tables.trials_frame(results)), end="")
    else:
        terminal.stdout().print(views.trials_table(results), soft_wrap=False)


def front(
    folder: options.Folder, as_json: options.Json = False, as_csv: Csv = False, address: options.Remote = None
) -> None:
    """Show the Pareto front beside the no-adversary baseline."""
    from fairfront import queries, terminal, views
    from fairfront.reporting import tables

    results = queries.results_of(folder, address)
    if as_json:
        print(_json(views.front_json(results)))
    elif as_csv:
        print(tables.to_csv(tables.front_frame(results)), end="")
    else:
        terminal.stdout().print(views.front_table(results), soft_wrap=False)


def _json(value: Any) -> str:
    return json.dumps(value, indent=2)


COMMANDS = [status, trials, front]

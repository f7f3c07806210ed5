"""The commands that read a study, finished or running."""

import json
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from fairfront.cli import options
from fairfront.system.terminal import stdout

if TYPE_CHECKING:
    from fairfront.core.results import Results

View = Callable[["Results"], Any]
Csv = Annotated[bool, Option("--csv", help="Print CSV that is safe in a spreadsheet.")]


def status(folder: options.Folder, as_json: options.Json = False, address: options.Remote = None) -> None:
    """Show whether a study is running, interrupted or finished."""
    from fairfront.api import queries
    from fairfront.reporting import json_output
    from fairfront.reporting.terminal import front as terminal_tables

    results = queries.results_of(folder, address)
    print(
        _json(json_output.status_json(results))
        if as_json
        else terminal_tables.status_text(results, remote=bool(address))
    )


def trials(
    folder: options.Folder, as_json: options.Json = False, as_csv: Csv = False, address: options.Remote = None
) -> None:
    """List every search trial."""
    from fairfront.api import queries
    from fairfront.reporting import json_output
    from fairfront.reporting.tables.front import trials_frame
    from fairfront.reporting.terminal import front as terminal_tables

    _show(
        queries.results_of(folder, address),
        as_json,
        as_csv,
        json_output.trials_json,
        trials_frame,
        terminal_tables.trials_table,
    )


def front(
    folder: options.Folder, as_json: options.Json = False, as_csv: Csv = False, address: options.Remote = None
) -> None:
    """Show the Pareto front beside the no-adversary baseline and the reference models."""
    from fairfront.api import queries
    from fairfront.reporting import json_output
    from fairfront.reporting.tables.front import front_frame
    from fairfront.reporting.terminal import front as terminal_tables

    _show(
        queries.results_of(folder, address),
        as_json,
        as_csv,
        json_output.front_json,
        front_frame,
        terminal_tables.front_table,
    )


def _show(
    results: "Results", as_json: bool, as_csv: bool, to_json: View, to_frame: View, to_table: View
) -> None:
    from fairfront.reporting.tables.writer import to_csv

    if as_json:
        print(_json(to_json(results)))
    elif as_csv:
        print(to_csv(to_frame(results)), end="")
    else:
        stdout().print(to_table(results), soft_wrap=False)


def _json(value: Any) -> str:
    return json.dumps(value, indent=2)


COMMANDS = [status, trials, front]

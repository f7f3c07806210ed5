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
    from fairfront.api.queries import results_of
    from fairfront.reporting.json_output import status_json
    from fairfront.reporting.terminal.status import status_text

    results, remote = results_of(folder, address), bool(address)
    print(json.dumps(status_json(results), indent=2) if as_json else status_text(results, remote=remote))


def trials(
    folder: options.Folder, as_json: options.Json = False, as_csv: Csv = False, address: options.Remote = None
) -> None:
    """List every search trial."""
    from fairfront.api.queries import results_of
    from fairfront.reporting.json_output import trials_json
    from fairfront.reporting.tables.frames import trials_frame
    from fairfront.reporting.terminal.front import trials_table

    _show(results_of(folder, address), as_json, as_csv, trials_json, trials_frame, trials_table)


def front(
    folder: options.Folder, as_json: options.Json = False, as_csv: Csv = False, address: options.Remote = None
) -> None:
    """Show the Pareto front beside the no-adversary baseline and the reference models."""
    from fairfront.api.queries import results_of
    from fairfront.reporting.json_output import front_json
    from fairfront.reporting.tables.frames import front_frame
    from fairfront.reporting.terminal.front import FrontTable

    _show(results_of(folder, address), as_json, as_csv, front_json, front_frame, FrontTable)


def _show(
    results: "Results", as_json: bool, as_csv: bool, to_json: View, to_frame: View, to_table: View
) -> None:
    from fairfront.reporting.tables.writer import to_csv

    if as_json:
        print(json.dumps(to_json(results), indent=2))
    elif as_csv:
        print(to_csv(to_frame(results)), end="")
    else:
        stdout().print(to_table(results), soft_wrap=False)


COMMANDS = [status, trials, front]

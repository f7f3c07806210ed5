"""`fairfront ui` and `fairfront sync`."""

import os
from collections.abc import Callable
from itertools import count
from typing import Annotated

import typer

from fairfront.cli.options import Folder
from fairfront.errors import StudyError
from fairfront.system.terminal import printable, stderr, stdout

_REPORT_EVERY = 100


def ui(
    folder: Folder,
    port: Annotated[int | None, typer.Option(help="The port. Default: 5000 if free, else any.")] = None,
) -> None:
    """Open the study's Pareto charts in MLflow, served on this machine only."""
    from fairfront.reporting.terminal.progress import Progress
    from fairfront.tracking.commands import LOG, charts, shown_target

    target = shown_target(folder, Progress().warn)
    with charts(target, port, _progress()) as link:
        stdout().print(printable(link))
        if not target.server:
            stderr().print("Open the link in a browser. Ctrl-C stops the server.")
            os.wait()
            raise StudyError(f"MLflow's server has stopped. Details are in {folder / LOG}.")


def sync(
    folder: Folder,
    tracking_uri: Annotated[
        str | None, typer.Option(metavar="URI", help="Copy the study to this MLflow instead of its own.")
    ] = None,
) -> None:
    """Bring the study's MLflow mirror up to date, or copy the study to another MLflow server."""
    from fairfront.api import tracking

    stdout().print(printable(tracking.sync(folder, tracking_uri, on_change=_progress())))


def _progress() -> Callable[[], None]:
    stderr().print("Bringing MLflow up to date…")
    changes = count(1)

    def on_change() -> None:
        if (written := next(changes)) % _REPORT_EVERY == 0:
            stderr().print(f"{written} runs written")

    return on_change


COMMANDS = [ui, sync]

"""Mirrors a study to MLflow, and serves the mirror."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from fairfront.tracking.commands import free_port, serve, study_target, sync_target


def sync(
    folder: str | os.PathLike[str],
    tracking_uri: str | None = None,
    *,
    on_change: Callable[[], None] = lambda: None,
) -> str:
    """Brings a study's MLflow mirror up to date, or copies the study to the MLflow at `tracking_uri`.

    Returns the link to its Pareto charts on a server, and otherwise where the database is.
    `on_change` is called for each run or set of files written.
    """
    target = study_target(folder, tracking_uri)
    path = sync_target(target, on_change)
    return f"{target.server}/{path}" if target.server else str(target)


@contextmanager
def ui(
    folder: str | os.PathLike[str], *, port: int | None = None, on_change: Callable[[], None] = lambda: None
) -> Iterator[str]:
    """A context that gives the link to a study's Pareto charts in MLflow.

    Unless the study is tracked on a server, MLflow is served on loopback until the context ends.
    """
    target = study_target(folder)
    if target.server:
        yield f"{target.server}/{sync_target(target, on_change)}"
        return
    free_port(port)
    path = sync_target(target, on_change)
    with serve(target, free_port(port)) as address:
        yield f"{address}/{path}"

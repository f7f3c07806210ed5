"""Mirrors a study to MLflow, and serves the mirror."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from fairfront.system.files import Folder
from fairfront.tracking.commands import charts, shown_target, study_target, sync_target


def sync(
    folder: Folder,
    tracking_uri: str | None = None,
    *,
    on_change: Callable[[], None] = lambda: None,
) -> str:
    """Bring a study's MLflow mirror up to date, or copy the study to another MLflow.

    Parameters
    ----------
    folder : path or Study
        The study's folder.
    tracking_uri : str, optional
        The MLflow server or database to write to. By default it is the study's own.
    on_change : callable, optional
        It is called with no arguments for each run or set of files that is written, to show progress.

    Returns
    -------
    str
        The link to the Pareto charts on a server, or else the place of the database.

    Examples
    --------
    >>> link = fairfront.sync("hiring", "https://mlflow.example.org")
    """
    target = study_target(folder, tracking_uri)
    path = sync_target(target, on_change)
    return f"{target.server}/{path}" if target.server else str(target)


@contextmanager
def ui(
    folder: Folder, *, port: int | None = None, on_change: Callable[[], None] = lambda: None
) -> Iterator[str]:
    """Serve a study's MLflow mirror on 127.0.0.1 for the length of a `with` block.

    If the study is mirrored to a server, that mirror is updated and nothing is served.

    Parameters
    ----------
    folder : path or Study
        The study's folder.
    port : int, optional
        The port to serve on. By default it is 5000, or a free one if that is taken.
    on_change : callable, optional
        It is called with no arguments for each run or set of files that is written, to show progress.

    Returns
    -------
    context manager of str
        It gives the link to the Pareto charts.

    Examples
    --------
    >>> with fairfront.ui("hiring") as link:
    ...     input(f"Open {link}, and press Enter to stop.")
    """
    with charts(shown_target(folder, warnings.warn), port, on_change) as link:
        yield link

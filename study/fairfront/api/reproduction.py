"""Reproduces a paper's experiments."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from fairfront.reproduction.manifest import BudgetName, Paper
from fairfront.reproduction.runner import start
from fairfront.system.files import Folder

if TYPE_CHECKING:
    import pandas as pd


def reproduce(
    paper: Paper,
    data: Folder | Mapping[str, Folder],
    *,
    out: Folder | None = None,
    seeds: int | None = None,
    budget: BudgetName | None = None,
    quiet: bool = False,
    **keys: Any,
) -> "dict[str, pd.DataFrame]":
    """Run a paper's experiments, and write its tables and figures.

    Calling it again goes on where it stopped. docs/papers.md describes the experiments.

    Parameters
    ----------
    paper : {"han2021", "elazar2018"}
        The paper to reproduce.
    data : path, or mapping of splits to paths
        A data file, the folder of a paper's corpus, or a study.yaml.
    out : path, optional
        The folder to write. It is required unless the study.yaml names one.
    seeds : int, optional
        The number of trainings of each method. A new reproduction has 3, and a later call may raise it.
    budget : {"paper", "small"}, optional
        The size of the models and sweeps. By default it is `paper` from 100,000 train rows, else `small`.
    quiet : bool, default False
        Whether to hide the progress.
    **keys
        Other keys of study.yaml, such as `label`, `protected`, `text` and `encoder`. docs/data.md and
        docs/studies.md list them.

    Returns
    -------
    dict of str to DataFrame
        The tables, by name.

    Examples
    --------
    >>> tables = fairfront.reproduce("han2021", "deepmoji", seeds=10, out="han")
    >>> tables["claims"]
    """
    findings = start(paper, data, keys | {"out": out}, seeds=seeds, budget=budget, quiet=quiet)
    return {name: table.frame() for name, table in findings.tables.items()}

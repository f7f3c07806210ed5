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
    """Runs a paper's experiments, writes its tables and figures to `out`, and returns the tables by name.

    `data` is a data file, a paper's folder or a study.yaml, and the other keywords are keys of study.yaml.
    Calling it again goes on where it stopped, with more `seeds` if you like.
    """
    findings = start(paper, data, keys | {"out": out}, seeds=seeds, budget=budget, quiet=quiet)
    return {name: table.frame() for name, table in findings.tables.items()}

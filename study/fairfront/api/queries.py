"""Reads a study, finished or running. The values are those that `--json` prints."""

import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fairfront.core.results import Results
from fairfront.findings.doubts import column_breaches
from fairfront.reporting import json_output
from fairfront.reporting.tables import frames
from fairfront.reporting.wording.cautions import caution_text
from fairfront.store import record
from fairfront.system.files import Folder
from fairfront.system.terminal import printable
from fairfront_train.errors import InputError

if TYPE_CHECKING:
    import pandas as pd


class ColumnWarning(UserWarning):
    """One of several protected columns alone breaks the study's constraint on leakage."""


class Study:
    """A study as it stood when it was read. It can stand for its folder in any function.

    `run`, `resume`, `demo` and `load` make one. docs/reference.md lists the keys of its dicts. A notebook
    shows it as the front's table and chart.

    Attributes
    ----------
    folder : Path
        The study's folder.
    status : dict
        The study's state, and the number of its trials in each state.
    trials : list of dict
        Every search trial, with its settings and dev metrics.
    front : list of dict
        The points of the Pareto front, with their dev and test metrics.
    recommended : dict or None
        The recommended point of `front`, or None if the front is empty.
    reference_models : list of dict
        The simple methods and the other models that the front is read against.

    Examples
    --------
    >>> study = fairfront.load("hiring")
    >>> study.recommended["test"]["accuracy"]
    >>> fairfront.export(study, out="model")
    """

    _is_live = _is_stopped = False

    def __init__(self, results: Results) -> None:
        self._results = results
        self.folder = Path(results.folder)
        self.status = json_output.status_json(results)
        self.trials = json_output.trials_json(results)
        self.front = json_output.front_json(results)
        self.recommended = next((point for point in self.front if point["recommended"]), None)
        self.reference_models = self.status["reference_models"]
        if trial := results.recommended:
            for breach in map(caution_text, column_breaches(trial, results.constraints)):
                warnings.warn(printable(f"Trial {trial.number}: {breach}"), ColumnWarning, stacklevel=3)

    def stop(self) -> None:
        """From a callback, end the search. Trials that have begun are finished, and the front is audited.

        Returns
        -------
        None
            The search ends once the callback has returned.

        Examples
        --------
        >>> fairfront.run("study.yaml", callbacks=[lambda study, trial: trial["failure"] and study.stop()])
        """
        if not self._is_live:
            raise InputError("`stop` is for the study that a callback is given.")
        self._is_stopped = True

    def front_frame(self) -> "pd.DataFrame":
        """Tabulate the front.

        Returns
        -------
        DataFrame
            A row for each point, with its dev and test metrics, intervals, fresh seeds and settings.

        Examples
        --------
        >>> study = fairfront.load("hiring")
        >>> study.front_frame().to_csv("front.csv")
        """
        return frames.front_frame(self._results)

    def trials_frame(self) -> "pd.DataFrame":
        """Tabulate the search.

        Returns
        -------
        DataFrame
            A row for each search trial, with its state, dev metrics, settings and any failure.

        Examples
        --------
        >>> study = fairfront.load("hiring")
        >>> study.trials_frame()["state"].value_counts()
        """
        return frames.trials_frame(self._results)

    def __fspath__(self) -> str:
        return str(self.folder)

    def __repr__(self) -> str:
        return f"Study({str(self.folder)!r}: {self.status['state']}, {len(self.front)} on the front)"

    def _repr_html_(self) -> str:
        # Imported only now, since the chart needs matplotlib.
        from fairfront.reporting.notebook import study_html

        return study_html(self._results)


Callback = Callable[[Study, dict[str, Any]], object]


def telling(callbacks: Sequence[Callback]) -> Callable[[Results, int], bool] | None:
    """What calls each as Optuna does, and says whether one stopped the study."""
    if not isinstance(callbacks, list | tuple) or not all(map(callable, callbacks)):
        raise InputError("`callbacks` is a list of functions, each of a study and a trial.")

    def tell(results: Results, number: int) -> bool:
        study = Study(results)
        study._is_live = True
        for callback in callbacks:
            callback(study, study.trials[number])
        return study._is_stopped

    return tell if callbacks else None


def results_of(folder: Folder, address: str | None) -> Results:
    if address is None:
        return record.load(Path(folder))
    from fairfront.remote.client import RemoteStudy

    return RemoteStudy.find(folder, address).results()


def load(folder: Folder, *, address: str | None = None) -> Study:
    """Read a study, finished or running.

    Parameters
    ----------
    folder : path or Study
        The study's folder. With `address`, it is the study's name or its study.yaml.
    address : str, optional
        The URL of the cluster that the study was submitted to, such as `http://HEAD:8265`.

    Returns
    -------
    Study
        The study as it stands now.

    Examples
    --------
    >>> fairfront.load("hiring").front_frame()
    """
    return Study(results_of(folder, address))


def status(folder: Folder, *, address: str | None = None) -> dict[str, Any]:
    """Tell how far a study has come.

    Parameters
    ----------
    folder : path or Study
        The study's folder. With `address`, it is the study's name or its study.yaml.
    address : str, optional
        The URL of the cluster that the study was submitted to, such as `http://HEAD:8265`.

    Returns
    -------
    dict
        `state` is `running`, `interrupted` or `finished`. `trials` is the total asked for, and `complete`,
        `pruned`, `failed` and `running` are counts. `front` and `recommended` hold trial numbers, and `name`
        is the study's name. `reference_models` lists the boosted trees and the control. `failures` lists a
        failed baseline and failed checks, which a finished study can have.

    Examples
    --------
    >>> fairfront.status("hiring")["state"]
    'finished'
    """
    return json_output.status_json(results_of(folder, address))


def trials(folder: Folder, *, address: str | None = None) -> list[dict[str, Any]]:
    """List every search trial of a study.

    Parameters
    ----------
    folder : path or Study
        The study's folder. With `address`, it is the study's name or its study.yaml.
    address : str, optional
        The URL of the cluster that the study was submitted to, such as `http://HEAD:8265`.

    Returns
    -------
    list of dict
        Each trial's `number`, `state`, `params`, `dev` metrics, `method`, `baseline`, `one_class`,
        `failure`, `by_attribute` and `leakage_chance`.

    Examples
    --------
    >>> [trial["failure"] for trial in fairfront.trials("hiring") if trial["state"] == "failed"]
    """
    return load(folder, address=address).trials


def front(folder: Folder, *, address: str | None = None) -> list[dict[str, Any]]:
    """List the Pareto front of a study: the trials that no other dominates on dev rows.

    Parameters
    ----------
    folder : path or Study
        The study's folder. With `address`, it is the study's name or its study.yaml.
    address : str, optional
        The URL of the cluster that the study was submitted to, such as `http://HEAD:8265`.

    Returns
    -------
    list of dict
        Each point's `number`, `params`, `method`, `dev` and `test` metrics, `intervals`, `attackers`,
        `retrained`, `doubts`, `recommended`, `by_attribute`, `by_group`, `by_attribute_group`,
        `selection_rate` and `leakage_chance`. The test figures are empty until the point is audited.

    Examples
    --------
    >>> min(fairfront.front("hiring"), key=lambda point: point["dev"]["leakage"])
    """
    return load(folder, address=address).front

"""Starts and resumes studies."""

import os
from collections.abc import Mapping, Sequence
from importlib import resources
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from fairfront.api.aliases import Column, Columns, Data
from fairfront.api.queries import Callback, Study, load, telling
from fairfront.execution.runner import resume_study, run_spec, run_study
from fairfront.reproduction.manifest import reproduction_of
from fairfront.spec.schema import build_spec
from fairfront.system.files import Folder
from fairfront_train.datasets.memory import ROLES, snapshot

DEMO_TRIALS = 24


def run(
    data: Data | None = None,
    *,
    label: Column | None = None,
    protected: Columns | None = None,
    out: Folder | None = None,
    quiet: bool = False,
    callbacks: Sequence[Callback] = (),
    **keys: Any,
) -> Study:
    """Run a study to its end. If `out` already holds the same study, go on with it.

    Parameters
    ----------
    data : path, mapping of splits to paths, DataFrame or 2-d array
        A study.yaml, or the data in any form that docs/data.md lists. Data in memory is copied into the
        study's folder, so that the study can be resumed.
    label : str or array-like, optional
        The column to predict. Beside data in memory, it may be a value for each row. A study.yaml or a
        corpus names its own, and `task="encoder"` needs none.
    protected : str, array-like, or a list or dict of them, optional
        The protected column, given as `label` is. With several, the groups are their intersection.
    out : path, optional
        The study's folder. Unless the study.yaml names one, that of people.csv is `people-study`.
    quiet : bool, default False
        Whether to hide the progress.
    callbacks : list of callable, optional
        Each is called as `callback(study, trial)` when a search trial ends, and may call `study.stop()`.
    **keys
        Any other key of study.yaml, such as `trials`, `objectives` or `cut`. docs/studies.md lists the keys
        of the search, and docs/data.md those of the data. Beside data in memory, `split`, `split_by_time`,
        `group_by`, `weight` and `incumbent` may be arrays too.

    Returns
    -------
    Study
        The study, with its audited front.

    Raises
    ------
    InputError
        If the data or a key is wrong, or if `out` holds a different study.
    StudyError
        If the study cannot go on now. It can be resumed.

    Examples
    --------
    >>> study = fairfront.run("people.csv", label="hired", protected="sex", trials=24, out="hiring")
    >>> study.recommended["test"]["leakage"]
    >>> fairfront.run(vectors, label=y, protected=groups, out="vectors")
    """
    keys |= {"label": label, "protected": protected, "out": out}
    on_trial = telling(callbacks)
    if data is None or isinstance(data, str | os.PathLike):
        return Study(
            run_spec(None if data is None else os.fspath(data), keys, quiet=quiet, on_trial=on_trial)
        )
    if isinstance(data, Mapping) and all(isinstance(path, str | os.PathLike) for path in data.values()):
        return Study(run_spec(None, keys | {"data": data}, quiet=quiet, on_trial=on_trial))
    # Staged outside the study, whose own copy must survive if this data turns out to differ.
    with TemporaryDirectory(prefix="fairfront-") as staging:
        columns = {key: keys.pop(key, None) for key in ROLES}
        spec = build_spec(None, keys | snapshot(Path(staging), data, **columns))
        return Study(run_study(spec, quiet, staging=Path(staging), on_trial=on_trial))


def resume(
    folder: Folder,
    *,
    trials: int | None = None,
    retry_failed: bool = False,
    quiet: bool = False,
    callbacks: Sequence[Callback] = (),
    **keys: Any,
) -> Study:
    """Finish an interrupted study or reproduction, or add trials to a study.

    Parameters
    ----------
    folder : path or Study
        The study's folder.
    trials : int, optional
        The new total of search trials. By default the total stays as it is.
    retry_failed : bool, default False
        Whether failed trials run again, with their own numbers and settings.
    quiet : bool, default False
        Whether to hide the progress.
    callbacks : list of callable, optional
        Each is called as `callback(study, trial)` when a search trial ends, and may call `study.stop()`.
    **keys
        The keys of study.yaml that say where and for how long a study runs, such as `concurrency`,
        `time_limit` or a new path for `data`. docs/resume.md lists them. `None` clears a key.

    Returns
    -------
    Study
        The study, with its audited front.

    Examples
    --------
    >>> study = fairfront.resume("hiring", trials=100, concurrency=2)
    """
    if whole := reproduction_of(Path(folder)):
        # Imported only now, since its figures need matplotlib.
        from fairfront.reproduction import runner

        runner.resume(whole, keys | {"trials": trials}, retry_failed=retry_failed, quiet=quiet)
        return load(folder)
    return Study(
        resume_study(
            Path(folder),
            keys,
            trials=trials,
            quiet=quiet,
            retry_failed=retry_failed,
            on_trial=telling(callbacks),
        )
    )


def demo(out: Folder = "fairfront-demo", *, trials: int = DEMO_TRIALS, quiet: bool = False) -> Study:
    """Run a study of income and sex on the UCI Adult data, which comes with fairfront.

    Parameters
    ----------
    out : path, default "fairfront-demo"
        The study's folder.
    trials : int, default 24
        The number of search trials, baselines included.
    quiet : bool, default False
        Whether to hide the progress.

    Returns
    -------
    Study
        The study, with its audited front.

    Examples
    --------
    >>> fairfront.demo("demo", trials=12).front_frame()
    """
    adult = resources.files("fairfront") / "demo_data" / "adult.csv.gz"
    keys: dict[str, Any] = {"name": "Adult: income and sex", "trials": trials, "confirm_seeds": 2}
    return run(str(adult), label="income", protected="sex", out=out, quiet=quiet, **keys)

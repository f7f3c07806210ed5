"""Starts and resumes studies."""

import os
from collections.abc import Mapping
from importlib import resources
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from fairfront.api.queries import Study, load
from fairfront.execution.runner import resume_study, run_spec, run_study
from fairfront.reproduction.manifest import reproduction_of
from fairfront.spec.schema import build_spec
from fairfront.system.files import Folder
from fairfront_train.datasets.memory import snapshot

DEMO_TRIALS = 24


def run(
    data: Any = None,
    *,
    label: Any = None,
    protected: Any = None,
    out: Folder | None = None,
    quiet: bool = False,
    **keys: Any,
) -> Study:
    """Runs a study to its end, or goes on with the same one if `out` already holds it.

    `data` is a study.yaml, a data file, a DataFrame or an array. With the last two, `label`, `protected`,
    `split` and `group_by` may be arrays too. The other keywords are keys of study.yaml.
    """
    keys |= {"label": label, "protected": protected, "out": out}
    if data is None or isinstance(data, str | os.PathLike):
        return Study(run_spec(None if data is None else os.fspath(data), keys, quiet=quiet))
    if isinstance(data, Mapping) and all(isinstance(path, str | os.PathLike) for path in data.values()):
        return Study(run_spec(None, keys | {"data": data}, quiet=quiet))
    # Staged outside the study, whose own copy must survive if this data turns out to differ.
    with TemporaryDirectory(prefix="fairfront-") as staging:
        columns = {key: keys.pop(key, None) for key in ("label", "protected", "split", "group_by")}
        spec = build_spec(None, keys | snapshot(Path(staging), data, **columns))
        return Study(run_study(spec, quiet, staging=Path(staging)))


def resume(
    folder: Folder, *, trials: int | None = None, retry_failed: bool = False, quiet: bool = False, **keys: Any
) -> Study:
    """Finishes a study. `trials` is the new total; other keywords change where it runs or finds its data."""
    if whole := reproduction_of(Path(folder)):
        # Imported only now, since its figures need matplotlib.
        from fairfront.reproduction import runner

        runner.resume(whole, keys | {"trials": trials}, retry_failed=retry_failed, quiet=quiet)
        return load(folder)
    return Study(resume_study(Path(folder), keys, trials=trials, quiet=quiet, retry_failed=retry_failed))


def demo(out: Folder = "fairfront-demo", *, trials: int = DEMO_TRIALS, quiet: bool = False) -> Study:
    """A study of income and sex on the UCI Adult data, which comes with fairfront."""
    adult = resources.files("fairfront") / "demo_data" / "adult.csv.gz"
    keys: dict[str, Any] = {"name": "Adult: income and sex", "trials": trials, "confirm_seeds": 2}
    return run(str(adult), label="income", protected="sex", out=out, quiet=quiet, **keys)

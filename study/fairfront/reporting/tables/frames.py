"""The front and the trials as DataFrames, which are also their CSV."""

from typing import TYPE_CHECKING, Any

from fairfront.core.results import Results, Split, Trial
from fairfront.findings.measurements import retrained
from fairfront.reporting.tables.groups import every_group
from fairfront.reporting.wording.cautions import doubt_sentences

if TYPE_CHECKING:
    import pandas as pd

# Each class adds six columns for each group.
_MOST_CLASSES = 10


def front_frame(results: Results) -> "pd.DataFrame":
    """A row for each front point: dev and test metrics, test intervals, retrainings and settings."""
    metrics = [metric.name for metric in results.headline]
    rows = []
    for trial in results.front:
        row = {**_identity(trial), "recommended": trial is results.recommended}
        row |= {"seeds": len(trial.repeats), "first_trial": trial.repeats[0]} if trial.repeats else {}
        row |= {"doubts": " ".join(doubt_sentences(results, trial)) or None}
        row |= _metrics(results, trial, "dev") | _metrics(results, trial, "test")
        fresh = retrained(trial, results.headline)
        for metric in metrics:
            if trial.test_scores and (interval := trial.test_scores.intervals.get(metric)):
                row[f"test_{metric}_low"], row[f"test_{metric}_high"] = interval
            if mean := fresh.get(metric):
                row[f"retrained_{metric}_mean"], row[f"retrained_{metric}_sd"] = mean.value, mean.deviation
        row |= _groups(trial, with_classes=len(results.data["counts"]) <= _MOST_CLASSES)
        rows.append(row | {"retrained_seeds": len(trial.retrained)} | _settings(trial))
    first = ["number", "method", "baseline", "recommended", "doubts"]
    return _frame(rows, first + [f"{split}_{metric}" for split in ("dev", "test") for metric in metrics])


def trials_frame(results: Results) -> "pd.DataFrame":
    """A row for each search trial, with its metrics and settings, and any means over seeds."""
    front = {seed.number for point in results.front for seed in results.seeds_of(point)}
    rows = [
        _identity(trial)
        | {"state": trial.state, "front": trial.number in front, "one_class": trial.one_class}
        | {"attackers": trial.dev_scores.suite if trial.dev_scores else None}
        | {"seconds": trial.seconds, "failure": trial.failure}
        | _metrics(results, trial, "dev")
        | _metrics(results, trial, "test")
        | _of_setting(results.point_of(trial.number))
        | _settings(trial)
        for trial in results.trials
    ]
    first = ["number", "state", "method", "baseline", "front"]
    return _frame(rows, first + [f"dev_{metric.name}" for metric in results.headline])


def _identity(trial: Trial) -> dict[str, Any]:
    return {
        "number": trial.number,
        "method": trial.method,
        "baseline": trial.baseline,
        "origin": trial.origin,
    }


def _metrics(results: Results, trial: Trial, split: Split) -> dict[str, float]:
    values = trial.test if split == "test" else trial.dev
    row = {f"{split}_{metric}": values[metric] for metric in results.metrics if metric in values}
    row |= {f"{split}_{metric}_sd": value for metric, value in trial.spread.get(split, {}).items()}
    for column, figures in trial.columns(split).items():
        row |= {f"{split}_{name}:{column}": value for name, value in figures.items()}
    return row


def _groups(trial: Trial, *, with_classes: bool) -> dict[str, float]:
    """Each group's test figures, under names such as `test_rate:yes[Female]`."""
    if (scores := trial.test_scores) is None:
        return {}
    return {
        f"test_{name}[{group}]": value
        for group, figures in every_group(scores.by_group, scores.by_attribute_group).items()
        for name, value in figures.items()
        if with_classes or ":" not in name
    }


def _of_setting(point: Trial) -> dict[str, float]:
    row: dict[str, float] = {"first_trial": point.repeats[0]} if point.repeats else {}
    for metric, deviation in point.spread.get("dev", {}).items():
        row |= {f"dev_{metric}_mean": point.dev[metric], f"dev_{metric}_sd": deviation}
    return row


def _settings(trial: Trial) -> dict[str, Any]:
    return {f"param_{name}": value for name, value in trial.params.items()}


def _frame(rows: list[dict[str, Any]], first: list[str]) -> "pd.DataFrame":
    """The columns in `first` exist even with no rows, and the settings come last."""
    import pandas as pd

    columns = dict.fromkeys([*first, *(name for row in rows for name in row)])
    frame = pd.DataFrame(rows, columns=sorted(columns, key=lambda name: name.startswith("param_")))
    for name in frame.columns:
        # A whole-number setting that some trials lack would otherwise turn into floats.
        given = [row[name] for row in rows if name in row]
        if 0 < len(given) < len(rows) and all(type(value) is int for value in given):
            frame[name] = frame[name].astype("Int64")
    return frame

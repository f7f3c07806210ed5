"""Ready-made chart views for MLflow's stock UI. Their format is undocumented; a browser test guards it."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

from fairfront.reporting.display import headline_metrics
from fairfront.tracking.plans import CHART_TAG, RunPlan

_FRONT = "pareto"
_CLASSIC_LAYOUT = "workflowType=machine_learning"


def view_path(experiment: str, view: str = _FRONT) -> str:
    query = f"viewStateShareKey={view}&compareRunsMode=CHART&{_CLASSIC_LAYOUT}"
    return f"#/experiments/{experiment}/runs?{query}"


def run_path(experiment: str, run: str, artifact: str | None = None) -> str:
    page = f"{run}/artifacts/{artifact}" if artifact else run
    return f"#/experiments/{experiment}/runs/{page}?{_CLASSIC_LAYOUT}"


def view_tags(objectives: Sequence[str], plans: Iterable[RunPlan]) -> dict[str, str]:
    """The experiment tags that hold the views."""
    charted = [plan for plan in plans if plan.tags[CHART_TAG] == "true"]
    prefixes = {point.key.rpartition("/")[0] for plan in charted for point in plan.scores + plan.curves[:1]}
    views = {
        _FRONT: ("Pareto front", f"tags.`{CHART_TAG}` = 'true'"),
        "trials": ("Front among all trials", "tags.role != 'excluded'"),
    }
    return {
        f"mlflow.sharedViewState.{key}": json.dumps(
            {"name": name, "createdAt": 1, "state": json.dumps(_state(objectives, search, prefixes))}
        )
        for key, (name, search) in views.items()
    }


def axes(objectives: Sequence[str]) -> list[tuple[str, str]]:
    """The y and x of each chart: the first objective against each other, or against the usual ones."""
    first, *others = objectives if len(objectives) > 1 else headline_metrics(objectives)
    return [(first, name) for name in sorted(others, key=lambda name: name != "leakage")]


def _state(objectives: Sequence[str], search: str, prefixes: set[str]) -> dict[str, Any]:
    shown = {"": "Dev rows, on which the front was chosen"}
    if "test" in prefixes:
        shown["test/"] = "Test rows"
    layout = {"isReordered": True, "columns": 2, "cardHeight": 440}
    sections = [{"uuid": title, "name": title, "display": True, **layout} for title in shown.values()]
    # MLflow makes a section of charts for each prefix of a metric, and draws all that are not folded.
    folded = [prefix or "Model metrics" for prefix in sorted(prefixes)]
    sections += [{"uuid": name, "name": name, "display": False, "isReordered": False} for name in folded]
    charts = [
        {
            "uuid": f"{prefix}{y} against {x}",
            "type": "SCATTER",
            "metricSectionId": title,
            "deleted": False,
            "isGenerated": False,
            "runsCountToCompare": 1000,
            "xaxis": {"key": prefix + x, "type": "METRIC"},
            "yaxis": {"key": prefix + y, "type": "METRIC"},
        }
        for prefix, title in shown.items()
        for y, x in axes(objectives)
    ]
    return {
        "searchFilter": search,
        # MLflow loads 100 runs at a time, and this order puts the recommended run and the front first.
        "orderByKey": "tags.`role`",
        "orderByAsc": False,
        "runsHiddenMode": "SHOW_ALL",
        "runListHidden": True,
        "isAccordionReordered": True,
        "compareRunSections": sections,
        "compareRunCharts": charts,
    }

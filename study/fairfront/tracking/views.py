"""Ready-made chart views for MLflow's stock UI. Their format is undocumented; a browser test guards it."""

import json
from collections.abc import Sequence
from itertools import combinations
from typing import Any

from fairfront.tracking.plans import CHART_TAG

_FRONT = "pareto"
_MOST_CHARTS = 6


def view_path(experiment: str, view: str = _FRONT) -> str:
    query = f"viewStateShareKey={view}&compareRunsMode=CHART&workflowType=machine_learning"
    return f"#/experiments/{experiment}/runs?{query}"


def run_path(experiment: str, run: str) -> str:
    return f"#/experiments/{experiment}/runs/{run}"


def view_tags(objectives: Sequence[str]) -> dict[str, str]:
    """The experiment tags that hold the views."""
    views = {
        _FRONT: ("Pareto front", f"tags.`{CHART_TAG}` = 'true'"),
        "trials": ("Front among all trials", "tags.role != 'excluded'"),
    }
    return {
        f"mlflow.sharedViewState.{key}": json.dumps(
            {"name": name, "createdAt": 1, "state": json.dumps(_state(objectives, search))}
        )
        for key, (name, search) in views.items()
    }


def axes(objectives: Sequence[str]) -> list[tuple[str, str]]:
    """The y and x of each chart. A lone objective is set against the usual ones."""
    names = list(objectives) if len(objectives) > 1 else [*objectives, "accuracy", "gap", "leakage"]
    first, *others = dict.fromkeys(names)
    others.sort(key=lambda name: name != "leakage")
    return list(combinations([first, *others], 2))[:_MOST_CHARTS]


def _state(objectives: Sequence[str], search: str) -> dict[str, Any]:
    charts = [
        {
            "uuid": f"{y}-{x}",
            "type": "SCATTER",
            "metricSectionId": "dev",
            "deleted": False,
            "isGenerated": False,
            "runsCountToCompare": 1000,
            "xaxis": {"key": x, "type": "METRIC"},
            "yaxis": {"key": y, "type": "METRIC"},
        }
        for y, x in axes(objectives)
    ]
    return {
        "searchFilter": search,
        # MLflow loads 100 runs at a time, and this order puts the recommended run and the front first.
        "orderByKey": "tags.`role`",
        "orderByAsc": False,
        "runsHiddenMode": "SHOW_ALL",
        "compareRunSections": [{"uuid": "dev", "name": "Pareto front", "display": True, "isReordered": True}],
        "compareRunCharts": charts,
    }

"""Ready-made chart views for MLflow's stock UI. Their format is undocumented; a browser test guards it."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

from fairfront.core.results import Results
from fairfront.tracking.links import View
from fairfront.tracking.notes import leading_curves
from fairfront.tracking.plans import CHART_TAG, CURVES, LEADING, RunPlan

_CHART = {"deleted": False, "isGenerated": False, "runsCountToCompare": 1000}


def view_tags(results: Results, plans: Sequence[RunPlan]) -> dict[str, str]:
    """The experiment tags that hold the views."""
    charted = [plan for plan in plans if plan.tags[CHART_TAG] == "true"]
    prefixes = {point.key.rpartition("/")[0] for plan in charted for point in plan.scores}
    prefixes |= {CURVES, LEADING}
    states: dict[View, dict[str, Any]] = {
        "pareto": _front_state(results, f"tags.`{CHART_TAG}` = 'true'", prefixes),
        "trials": _front_state(results, "tags.role != 'excluded' and tags.role != 'a seed'", prefixes),
        "curves": _curves_state(results, prefixes),
    }
    # With a name, a view would be listed in MLflow's menu, which opens it as a table with no chart.
    return {f"mlflow.sharedViewState.{view}": json.dumps(state) for view, state in states.items()}


def axes(results: Results) -> list[tuple[str, str]]:
    """The y and x of each chart: the first objective against each other, or against the usual ones."""
    first, *others = (each.name for each in (results.goals if len(results.goals) > 1 else results.headline))
    return [(first, name) for name in sorted(others, key=lambda name: name != "leakage")]


def _front_state(results: Results, search: str, prefixes: set[str]) -> dict[str, Any]:
    shown = {"": "Dev rows, on which the front was chosen"}
    if "test" in prefixes:
        shown["test/"] = "Test rows"
    charts = [
        {
            "uuid": f"{prefix}{y} against {x}",
            "type": "SCATTER",
            "metricSectionId": title,
            **_CHART,
            "xaxis": {"key": prefix + x, "type": "METRIC"},
            "yaxis": {"key": prefix + y, "type": "METRIC"},
        }
        for prefix, title in shown.items()
        for y, x in axes(results)
    ]
    return {
        "searchFilter": search,
        # MLflow loads 100 runs at a time, and this order puts the recommended run and the front first.
        "orderByKey": "tags.`role`",
        "orderByAsc": False,
        "runsHiddenMode": "SHOW_ALL",
        "runListHidden": True,
        "isAccordionReordered": True,
        "compareRunSections": _sections(shown.values(), prefixes, height=440),
        "compareRunCharts": charts,
    }


def _curves_state(results: Results, prefixes: set[str]) -> dict[str, Any]:
    """The newest trials come first, and those that are running are among them."""
    title = "The newest trials, by epoch"
    charts = [
        {"uuid": key, "type": "LINE", "metricSectionId": title, "metricKey": key, **_CHART}
        | {"xAxisKey": "step", "scaleType": "linear", "lineSmoothness": 0}
        for key in (f"{CURVES}/{name}" for name in leading_curves(results))
    ]
    return {
        "searchFilter": "tags.`fairfront.trial` != ''",
        "orderByKey": "attributes.start_time",
        "orderByAsc": False,
        "runsHiddenMode": "FIRST_20_RUNS",
        "isAccordionReordered": True,
        "compareRunSections": _sections([title], prefixes, height=360),
        "compareRunCharts": charts,
    }


def _sections(titles: Iterable[str], prefixes: set[str], *, height: int) -> list[dict[str, Any]]:
    layout = {"isReordered": True, "columns": 2, "cardHeight": height}
    sections = [{"uuid": title, "name": title, "display": True, **layout} for title in titles]
    # MLflow makes a section of charts for each prefix of a metric, and draws all that are not folded.
    folded = [prefix or "Model metrics" for prefix in sorted(prefixes, key=lambda p: (p != CURVES, p))]
    return sections + [
        {"uuid": name, "name": name, "display": False, "isReordered": False} for name in folded
    ]

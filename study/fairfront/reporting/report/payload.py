"""The figures that the report's scripts draw, kept within a size."""

import math
from typing import Any

from fairfront.core.pareto import task_objective
from fairfront.core.results import Results, Trial
from fairfront.reporting.display import (
    Split,
    axis_pairs,
    chart_references,
    headline_metrics,
    legend_styles,
    method_styles,
    number,
    percent,
    retrained_spread,
    search_metrics,
)
from fairfront.reporting.effects import KNOBS, knob_medians, setting_of
from fairfront.reporting.report.templates import script_json
from fairfront.reporting.wording.leakage import BOUND_MEANING
from fairfront.reporting.wording.repeats import export_sentences, figure, numbers_text, plus_minus
from fairfront.system.commands import command, resume_command
from fairfront_train.scores import Scores
from fairfront_train.targets.classes.metrics import METRICS

# plotly.js takes 4.8 MB of the report's 8.
_PAYLOAD_BYTES = 2_600_000
_MOST_CURVE_POINTS = 40
_LONGEST_FAILURE = 500


def report_payload(results: Results) -> dict[str, Any]:
    metrics = headline_metrics(results.objectives)
    styles, searched = method_styles(results), search_metrics(results.objectives, results.attacks_every_trial)
    return {
        "metrics": metrics,
        "searchMetrics": searched,
        "ranking": task_objective(results.objectives),
        "pairs": axis_pairs(results.objectives, results.attacks_every_trial),
        "styles": {method: style._asdict() for method, style in styles.items()},
        "legend": [[name, style._asdict()] for name, style in legend_styles(styles).items()],
        "references": chart_references(results),
        "chance": {split: results.leakage_chance(split) for split in ("dev", "test")},
        "boundMeaning": BOUND_MEANING,
        "referenceModels": [
            {
                "name": model.name,
                "doubts": [],
                "dev": chart_scores(model.dev_scores, metrics),
                "test": chart_scores(model.test_scores, metrics),
            }
            for model in results.reference_models
            if model.dev
        ],
        "retryCommand": resume_command(results.folder, retry_failed=True),
        "recommended": results.recommended.number if results.recommended else None,
        "baseline": results.baseline.number if results.baseline else None,
        "exportCommand": export_command(results),
        "hypervolume": [[n, round(volume, 6)] for n, volume in results.hypervolume_by_trial.items()],
        "knobs": {knob: _knob(results, knob, searched) for knob in KNOBS},
        "trials": _trials(results),
    }


def export_command(results: Results) -> str:
    """The id keeps it from exporting another study that has since taken this one's folder."""
    return command("export", results.folder, "--study-id", results.id)


def chart_scores(scores: Scores | None, metrics: list[str]) -> dict[str, Any] | None:
    """The figures are not rounded, or a constraint would pass a model that misses it by a hair."""
    if scores is None:
        return None
    return {
        "suite": scores.suite,
        "metrics": {name: scores.metrics[name] for name in metrics if name in scores.metrics},
        "intervals": {name: scores.intervals[name] for name in metrics if name in scores.intervals},
        "columns": [
            [name, c["leakage"], c["leakage_chance"]]
            for name, c in scores.by_attribute.items()
            if "leakage" in c
        ],
    }


def short_failure(trial: Trial) -> str:
    reason = trial.failure or "No reason was recorded."
    return reason if len(reason) <= _LONGEST_FAILURE else f"{reason[:_LONGEST_FAILURE]}…"


def _knob(results: Results, knob: str, metrics: list[str]) -> dict[str, Any]:
    values = ((trial.number, setting_of(trial, knob)) for trial in results.usable)
    return {
        "title": KNOBS[knob],
        "values": [[trial, _setting(value)] for trial, value in values if value is not None],
        "medians": knob_medians(results.usable, knob, metrics),
    }


def _trials(results: Results) -> list[dict[str, Any]]:
    """Every trial's point, and as many trials' details as fit, the front's first."""
    front = {trial.number for trial in results.front}
    eligible = {trial.number for trial in results.eligible}
    metrics = [*headline_metrics(results.objectives), "adversary_accuracy"]
    points = {
        trial.number: {
            "number": trial.number,
            "state": trial.state,
            "method": trial.method,
            "baseline": trial.baseline,
            "front": trial.number in front,
            "eligible": trial.number in eligible,
            "oneClass": trial.one_class,
            "doubts": trial.doubts,
            "retry": trial.state == "failed" or results.checks_failed(trial),
            "dev": chart_scores(trial.dev_scores, metrics),
            "test": chart_scores(trial.test_scores, metrics),
        }
        | _mean_fields(trial, metrics)
        for trial in results.points
    }
    room = _PAYLOAD_BYTES - len(script_json(list(points.values())))
    for trial in sorted(
        results.points, key=lambda t: (t is not results.recommended, not t.baseline, t.number not in front)
    ):
        details = _details(trial) | _seeds(results, trial)
        room -= len(script_json(details))
        if room < 0:
            break
        points[trial.number]["details"] = details
    return list(points.values())


def _details(trial: Trial) -> dict[str, Any]:
    return {
        "settings": {name: _setting(value) for name, value in trial.params.items()},
        "dev": _breakdown(trial.dev_scores),
        "test": _breakdown(trial.test_scores),
        "seeds": len(trial.retrained),
        "retrained": {name: str(spread) for name in METRICS if (spread := retrained_spread(trial, name))},
        "curves": {name: _thinned(values) for name, values in trial.curves.items() if values},
        "failure": short_failure(trial) if trial.state == "failed" else None,
    }


def _mean_fields(point: Trial, metrics: list[str]) -> dict[str, Any]:
    spread = {name: round(value, 6) for name, value in point.spread.get("dev", {}).items() if name in metrics}
    return {"numbers": numbers_text(point), "spread": spread} if point.repeats else {}


def _seeds(results: Results, point: Trial) -> dict[str, Any]:
    """With `repeats`: each seed's own headline figures, and every metric's spread."""
    if not (point.repeats and point.dev):
        return {}
    metrics = headline_metrics(results.objectives)
    splits: list[Split] = ["dev", "test"]
    seeds = [
        {"number": seed.number} | {split: [figure(seed, split, name) for name in metrics] for split in splits}
        for seed in results.seeds_of(point)
    ]
    spread = {
        split: {name: plus_minus(point, split, name) for name in point.spread.get(split, {})}
        for split in splits
    }
    return {"repeats": {"seeds": seeds, "spread": spread, "note": " ".join(export_sentences(results, point))}}


def _breakdown(scores: Scores | None) -> dict[str, Any] | None:
    if scores is None:
        return None
    names = [name for name in METRICS if name in scores.metrics]
    metrics = {name: float(number(name, scores.metrics[name])) for name in names}
    intervals = {
        name: [float(number(name, end)) for end in scores.intervals[name]]
        for name in names
        if name in scores.intervals
    }
    # Pairs keep the order of names that look like numbers, which a JavaScript object would sort.
    return {"metrics": metrics, "intervals": intervals} | _as_printed(
        {
            "attackers": scores.attackers,
            "groups": list(scores.by_group.items()),
            "attributes": list(scores.by_attribute.items()),
        }
    )


def _thinned(values: list[float]) -> dict[str, Any]:
    """Every `step`th epoch, counted back from the last."""
    step = math.ceil(len(values) / _MOST_CURVE_POINTS)
    first = (len(values) - 1) % step
    return {"first": first + 1, "step": step, "values": [_setting(value) for value in values[first::step]]}


def _setting(value: Any) -> Any:
    if isinstance(value, float):
        return float(f"{value:.4g}") if math.isfinite(value) else None
    return value


def _as_printed(value: Any) -> Any:
    """Fractions in percent, rounded once, so that the page never shows one figure in two ways."""
    if isinstance(value, dict):
        return {key: item if key == "rows" else _as_printed(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_as_printed(item) for item in value]
    if isinstance(value, int | float):
        return float(percent(value)) if math.isfinite(value) else None
    return value

"""The figures that the report's scripts draw, kept within a size."""

import math
from collections.abc import Mapping
from typing import Any

from fairfront.core.results import SPLITS, Results, Split, Trial
from fairfront.findings.effects import knob_medians, setting_of
from fairfront.findings.measurements import measured, retrained
from fairfront.reporting.charts import axis_pairs, chart_references, legend_styles, method_styles
from fairfront.reporting.formats import cell, numbers_text, percent, plus_minus, title
from fairfront.reporting.report.templates import script_json
from fairfront.reporting.tables.groups import Groups, group_columns
from fairfront.reporting.wording.cautions import doubt_sentences
from fairfront.reporting.wording.conditions import export_sentences
from fairfront.reporting.wording.knobs import knob_sentences
from fairfront.reporting.wording.leakage import BOUND_MEANING
from fairfront.system.commands import command, resume_command
from fairfront_train.metrics import FRACTION, MetricTable, Unit
from fairfront_train.scores import Scores, interval_in

# plotly.js takes 4.8 MB of the report's 8.
_PAYLOAD_BYTES = 2_600_000
_MOST_CURVE_POINTS = 40
_LONGEST_FAILURE = 500


def report_payload(results: Results) -> dict[str, Any]:
    metrics, searched = ([each.name for each in some] for some in (results.headline, results.searched))
    styles = method_styles(results)
    return {
        "metrics": metrics,
        "searchMetrics": searched,
        "ranking": results.task_metric.name,
        "pairs": [[x.name, y.name] for x, y in axis_pairs(results.goals, results.searched)],
        "styles": {method: style._asdict() for method, style in styles.items()},
        "legend": [[name, style._asdict()] for name, style in legend_styles(styles).items()],
        "references": chart_references(results),
        "chance": {split: results.leakage_chance(split) for split in SPLITS},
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
        "knobs": {knob: _knob(results, knob, searched) for knob in knob_sentences(results)},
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
    used = [[trial, _setting(value)] for trial, value in values if value is not None]
    is_number = all(type(value) in (int, float) for _, value in used)
    return {
        "values": used,
        "medians": knob_medians(results.usable, knob, metrics) if is_number else [],
    }


def _trials(results: Results) -> list[dict[str, Any]]:
    """Every trial's point, and as many trials' details as fit, the front's first."""
    front = {trial.number for trial in results.front}
    eligible = {trial.number for trial in results.eligible}
    metrics = [*(each.name for each in results.headline), "adversary_accuracy"]
    points = {
        trial.number: {
            "number": trial.number,
            "state": trial.state,
            "method": trial.method,
            "baseline": trial.baseline,
            "front": trial.number in front,
            "eligible": trial.number in eligible,
            "oneClass": trial.one_class,
            "doubts": doubt_sentences(results, trial),
            "retry": trial.state == "failed" or bool(results.failed_checks_of(trial)),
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
        details = _details(results, trial) | _seeds(results, trial)
        room -= len(script_json(details))
        if room < 0:
            break
        points[trial.number]["details"] = details
    return list(points.values())


def _details(results: Results, trial: Trial) -> dict[str, Any]:
    table = results.metrics
    return {
        "settings": {name: _setting(value) for name, value in trial.params.items()},
        "dev": _breakdown(trial.dev_scores, table),
        "test": _breakdown(trial.test_scores, table),
        "groups": _groups(results, scores) if (scores := trial.scores(trial.split)) else None,
        "seeds": len(trial.retrained),
        "retrained": {name: cell(mean) for name, mean in retrained(trial, table.values()).items()},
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

    def figures(seed: Trial, split: Split) -> list[str]:
        found = measured(seed, split, results.headline)
        return [cell(found.get(metric.name)) for metric in results.headline]

    seeds = [{"number": t.number} | {s: figures(t, s) for s in SPLITS} for t in results.seeds_of(point)]
    means = {split: measured(point, split, results.metrics.values()) for split in SPLITS}
    spread = {split: {name: plus_minus(each) for name, each in own.items()} for split, own in means.items()}
    return {"repeats": {"seeds": seeds, "spread": spread, "note": " ".join(export_sentences(results, point))}}


def _breakdown(scores: Scores | None, table: MetricTable) -> dict[str, Any] | None:
    if scores is None:
        return None
    names = [name for name in table if name in scores.metrics]
    metrics = {name: float(table[name].unit.number(scores.metrics[name])) for name in names}
    intervals = {
        name: [float(table[name].unit.number(end)) for end in scores.intervals[name]]
        for name in names
        if name in scores.intervals
    }
    attackers = {name: float(percent(value)) for name, value in scores.attackers.items()}
    return {"metrics": metrics, "intervals": intervals, "attackers": attackers}


def _groups(results: Results, scores: Scores) -> dict[str, Any]:
    """The tables by group and by protected column, as printed, and each group's percentiles of a number."""

    def table(figures: Groups, columns: Mapping[str, tuple[str, Unit]]) -> dict[str, Any]:
        rows = [
            [
                name,
                *(
                    [unit.number(each) for each in (own[key], *interval_in(own, key))] if key in own else []
                    for key, (_, unit) in columns.items()
                ),
            ]
            for name, own in figures.items()
        ]
        return {"header": ["", *(heading for heading, _ in columns.values())], "rows": rows}

    groups, classes = scores.by_group, results.data["counts"]
    columns = {"rows": ("Rows", Unit(decimals=0))} | group_columns(
        groups, results.data["positive"], results.metrics
    )
    for kind, words in {"recall": "Recall of", "rate": "Predicted"}.items():
        if results.data["positive"] is None and "gap" in results.metrics:
            columns |= {f"{kind}:{name}": (f"{words} {name}, %", FRACTION) for name in classes}
    alone = {each.name: (title(each), each.unit) for each in results.fairness if each.per_attribute}
    curves = [
        [
            name,
            [
                [int(k.partition(":")[2]), _setting(v, 6)]
                for k, v in own.items()
                if k.startswith("percentile:")
            ],
        ]
        for name, own in groups.items()
    ]
    return {
        "byGroup": table(groups, columns),
        "byColumn": table(scores.by_attribute, alone | {"leakage_chance": ("Chance", FRACTION)}),
        "percentiles": [curve for curve in curves if curve[1]],
    }


def _thinned(values: list[float]) -> dict[str, Any]:
    """Every `step`th epoch, counted back from the last."""
    step = math.ceil(len(values) / _MOST_CURVE_POINTS)
    first = (len(values) - 1) % step
    return {"first": first + 1, "step": step, "values": [_setting(value) for value in values[first::step]]}


def _setting(value: Any, digits: int = 4) -> Any:
    if isinstance(value, float):
        return float(f"{value:.{digits}g}") if math.isfinite(value) else None
    return value

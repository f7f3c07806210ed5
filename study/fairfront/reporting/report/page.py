"""report.html: one file that works offline."""

import json
from collections import Counter, defaultdict
from datetime import UTC, datetime
from hashlib import sha256
from pathlib import Path
from statistics import median

from fairfront.core.results import Results
from fairfront.reporting.display import counted, headline_metrics, search_metrics
from fairfront.reporting.effects import FEWEST_TRIALS, importances
from fairfront.reporting.report.payload import export_command, report_payload, short_failure
from fairfront.reporting.report.templates import render_page, write_text
from fairfront.reporting.running import SHOWN_CURVES, running_trials, sparkline
from fairfront.reporting.tables.front import REFERENCE_MEANING, shown_trials
from fairfront.reporting.wording import repeats
from fairfront.reporting.wording.differences import differences_by_model
from fairfront.reporting.wording.leakage import BOUND_MEANING
from fairfront.reporting.wording.summary import contrasts, summary_paragraphs
from fairfront.system.commands import resume_command

_FEWEST_TRIALS_FOR_TREND = 16
_STILL_RISING = 0.05
"""The share of all the hypervolume gained that the last quarter of the trials must have brought."""
_FOOLED_BY = 0.05
_MOST_FAILURE_REASONS = 50


def render_report(results: Results) -> str:
    metrics = headline_metrics(results.objectives)
    searched = search_metrics(results.objectives, results.attacks_every_trial)
    failures = defaultdict(list)
    for trial in results.trials:
        if trial.state == "failed":
            failures[short_failure(trial)].append(trial.number)
    groups: Counter[str] = Counter()
    for row in results.data["counts"].values():
        groups.update(row)
    return render_page(
        "report.jinja",
        report_payload(results),
        results=results,
        metrics=metrics,
        searched=searched,
        paragraphs=summary_paragraphs(results),
        contrasts=contrasts(results),
        shown=shown_trials(results),
        differences=differences_by_model(results),
        bound_meaning=BOUND_MEANING,
        reference_meaning=REFERENCE_MEANING,
        retry_command=resume_command(results.folder, retry_failed=True),
        export_command=export_command(results),
        running=running_trials(results),
        curve_titles=SHOWN_CURVES,
        sparkline=sparkline,
        repeats=repeats,
        adversary_finding=_adversary_finding(results),
        search_finding=_search_finding(results),
        importances=importances(results.usable, searched),
        fewest_trials=FEWEST_TRIALS,
        states=Counter("one-class" if trial.one_class else trial.state for trial in results.trials),
        failures=list(failures.items()),
        most_failures=_MOST_FAILURE_REASONS,
        groups=groups,
        digest=sha256(json.dumps(results.fingerprint, sort_keys=True).encode()).hexdigest()[:16],
        written=f"{datetime.now(UTC):%Y-%m-%d %H:%M:%S} UTC",
    )


def write_report(results: Results, path: Path) -> Path:
    return write_text(path, render_report(results))


def _adversary_finding(results: Results) -> str | None:
    leads = [
        trial.dev["leakage"] - trial.dev["adversary_accuracy"]
        for trial in results.usable
        if "adversary_accuracy" in trial.dev
    ]
    if not leads:
        return None
    noun = "setting" if results.repeats > 1 else "trial"
    fooled = sum(lead > _FOOLED_BY for lead in leads)
    return (
        f"In {fooled:,} of {counted(len(leads), noun)} with an adversary, "
        f"an attacker beat it by more than {100 * _FOOLED_BY:g} points. "
        f"The attacker's median lead is {100 * median(leads):z.1f} points."
    )


def _search_finding(results: Results) -> str:
    volumes = [volume for volume in results.hypervolume_by_trial.values() if volume > 0]
    if results.spec.get("sampler") == "grid":
        return "A grid tries each of its cells once, so only a wider space can add trials."
    if len(volumes) < _FEWEST_TRIALS_FOR_TREND:
        return "There are too few trials to tell whether more would help."
    late = len(volumes) // 4
    last = f"The last {late * results.repeats:,} trials"
    before, now = volumes[-late - 1], volumes[-1]
    if now == before:
        return f"{last} added no hypervolume, so a few more of the same are unlikely to help."
    change = f"{last} took the hypervolume from {before:.4f} to {now:.4f}"
    if now - before > _STILL_RISING * (now - volumes[0]):
        return f"{change}. It is still rising, so more trials may help."
    return f"{change}. It is levelling off, so a few more trials would probably add little."

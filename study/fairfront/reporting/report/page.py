"""report.html: one file that works offline."""

import json
from collections import Counter, defaultdict
from datetime import UTC, datetime
from hashlib import sha256
from pathlib import Path

from fairfront.core.methods import FAIR_TREES, REPAIR
from fairfront.core.results import CONTROL, INCUMBENT, Results
from fairfront.findings.comparisons import PLAIN, comparisons, rivals
from fairfront.findings.credit import credits
from fairfront.findings.effects import FEWEST_TRIALS, importances
from fairfront.findings.search import FOOLED_BY, Trend, attackers_lead, late_gain
from fairfront.reporting.formats import counted
from fairfront.reporting.report.payload import export_command, report_payload, short_failure
from fairfront.reporting.report.templates import render_page
from fairfront.reporting.running import running_trials, shown_curves, sparkline
from fairfront.reporting.wording.cautions import doubt_sentences
from fairfront.reporting.wording.choice import progress_sentences
from fairfront.reporting.wording.comparisons import REFERENCE_MEANING
from fairfront.reporting.wording.conditions import means_sentences
from fairfront.reporting.wording.knobs import knob_sentences
from fairfront.reporting.wording.leakage import BOUND_MEANING, proxies_text
from fairfront.reporting.wording.summary import lead_sentences, summary_paragraphs
from fairfront.reporting.wording.terms import terms_in
from fairfront.system.commands import resume_command
from fairfront.system.files import write_atomically

_MOST_FAILURE_REASONS = 50
_CHANGE = "The last {trials:,} trials took the hypervolume from {before:.4f} to {after:.4f}."
_TRENDS = {
    Trend.GRID: "A grid tries each of its cells once, so only a wider space can add trials.",
    Trend.TOO_FEW: "There are too few trials to tell whether more would help.",
    Trend.FLAT: "The last {trials:,} trials added no hypervolume, so a few more are unlikely to help.",
    Trend.LEVELLING: f"{_CHANGE} It is levelling off, so a few more trials would probably add little.",
    Trend.RISING: f"{_CHANGE} It is still rising, so more trials may help.",
}


def render_report(results: Results) -> str:
    others, gain = rivals(results), late_gain(results)
    failures = defaultdict(list)
    for trial in results.trials:
        if trial.state == "failed":
            failures[short_failure(trial)].append(trial.number)
    groups: Counter[str] = Counter()
    for row in results.data["counts"].values():
        groups.update(row)
    return render_page(
        "report.jinja",
        results.metrics,
        report_payload(results),
        results=results,
        lead=(lead := lead_sentences(results)),
        progress=progress_sentences(results) if results.recommended else [],
        paragraphs=(paragraphs := summary_paragraphs(results)),
        lead_terms=(
            explained := terms_in(
                " ".join([*lead, results.recommended.method if results.recommended else ""])
            )
        ),
        terms={
            term: meaning
            for term, meaning in terms_in(
                " ".join(map(" ".join, paragraphs)) + " control" * (CONTROL in others)
            ).items()
            if term not in explained
        },
        knobs=knob_sentences(results),
        proxies_text=proxies_text,
        resume_command=resume_command(results.folder),
        rivals={
            name: others[name] for name in (PLAIN, INCUMBENT, CONTROL, FAIR_TREES, REPAIR) if name in others
        },
        plain=PLAIN,
        credits=credits(results),
        comparisons=comparisons(results),
        doubts=doubt_sentences,
        means=means_sentences(results),
        bound_meaning=BOUND_MEANING,
        reference_meaning=REFERENCE_MEANING,
        retry_command=resume_command(results.folder, retry_failed=True),
        export_command=export_command(results),
        running=running_trials(results),
        curve_titles=shown_curves(results),
        sparkline=sparkline,
        adversary_finding=_adversary_finding(results),
        search_finding=_TRENDS[gain.trend].format_map(vars(gain)),
        importances=importances(results.usable, [each.name for each in results.searched]),
        fewest_trials=FEWEST_TRIALS,
        states=Counter("one-class" if trial.one_class else trial.state for trial in results.trials),
        failures=list(failures.items()),
        most_failures=_MOST_FAILURE_REASONS,
        groups=groups,
        digest=sha256(json.dumps(results.fingerprint, sort_keys=True).encode()).hexdigest()[:16],
        written=f"{datetime.now(UTC):%Y-%m-%d %H:%M:%S} UTC",
    )


def write_report(results: Results, path: Path) -> Path:
    write_atomically(path, render_report(results))
    return path


def _adversary_finding(results: Results) -> str | None:
    if (lead := attackers_lead(results)) is None:
        return None
    points = counted(lead.points, "setting" if results.repeats > 1 else "trial")
    return (
        f"In {lead.fooled:,} of {points} with an adversary, an attacker beat it by more than "
        f"{100 * FOOLED_BY:g} points. The attacker's median lead is {100 * lead.median:z.1f} points."
    )

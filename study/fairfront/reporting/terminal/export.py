"""What `export` says about the model that it wrote."""

from fairfront.core.results import Results, Trial
from fairfront.findings.export import export_verdict
from fairfront.findings.leakage import leakage_scale
from fairfront.reporting.wording.cautions import caution_text
from fairfront.reporting.wording.conditions import setting_sentences
from fairfront.reporting.wording.failures import check_failed_text
from fairfront.reporting.wording.leakage import scale_sentences


def export_warnings(results: Results, trial: Trial, where: str | None) -> list[str]:
    verdict = export_verdict(results, trial, results.parse_constraints(where))
    return [*map(caution_text, verdict.warnings), *[check_failed_text(results.folder)] * verdict.check_failed]


def verdict_lines(results: Results, trial: Trial, where: str | None) -> list[str]:
    """What follows the model's row in the terminal, after the warnings."""
    verdict = export_verdict(results, trial, results.parse_constraints(where))
    lines = setting_sentences(results, trial)
    for limit in verdict.limits:
        caveat = ", but not for each column alone" * (limit.met and not limit.met_by_each_column)
        verb = "meets" if limit.met else "does not meet"
        lines.append(f"On test it {verb} {limit.constraint}, at {limit.value:.4f}{caveat}.")
    lines += [f"! {caution_text(each)}" for each in verdict.cautions]
    return [*lines, " ".join(scale_sentences(leakage_scale(results, trial, trial.split)))]

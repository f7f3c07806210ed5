"""What failed in a study, and the command that retries it."""

from textwrap import shorten

from fairfront.core.results import Results
from fairfront.reporting.display import counted, listed
from fairfront.system.commands import resume_command

_MOST_NAMED = 4
_LONGEST_REASON = 200


def failure_sentences(results: Results) -> list[str]:
    """The command comes last, with no full stop, so that it can be pasted."""
    sentences = []
    if failed := sum(trial.state == "failed" for trial in results.trials):
        sentences.append(f"{failed:,} of {counted(len(results.trials), 'trial')} failed.")
    if names := [f"the {task}" for task in results.failures]:
        if len(names) > _MOST_NAMED:
            names[_MOST_NAMED - 1 :] = [f"{len(names) - _MOST_NAMED + 1} other checks"]
        sentences.append(f"T{listed(names)[1:]} failed.")
    return (
        [*sentences, f"Retry with: {resume_command(results.folder, retry_failed=True)}"] if sentences else []
    )


def failure_lines(results: Results, *, remote: bool = False) -> list[str]:
    """A line for each failed check, with its reason, and then how to retry all that failed."""
    lines = [
        f"The {task} failed: {shorten(reason, _LONGEST_REASON, placeholder=' …')}"
        for task, reason in results.failures.items()
    ]
    if lines or any(trial.state == "failed" for trial in results.trials):
        how = resume_command(results.folder, retry_failed=True, submitted=remote)
        lines.append(f"Retry what failed: {how}")
    return lines

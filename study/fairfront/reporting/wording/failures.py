"""What failed in a study, and the command that retries it."""

from textwrap import shorten

from fairfront.core.results import Results
from fairfront.reporting.formats import counted, listed
from fairfront.system.commands import resume_command

_MOST_NAMED = 4
_LONGEST_REASON = 200


def failed_trials(results: Results) -> list[str]:
    failed = sum(trial.state == "failed" for trial in results.trials)
    return [f"{failed:,} of {counted(len(results.trials), 'trial')} failed."] if failed else []


def retry_line(results: Results, *, remote: bool = False) -> str:
    """The command comes last, with no full stop, so that it can be pasted."""
    return f"Retry what failed: {resume_command(results.folder, retry_failed=True, submitted=remote)}"


def check_failed_text(folder: str) -> str:
    return f"A check of this model failed. Export it again after: {resume_command(folder, retry_failed=True)}"


def failure_sentences(results: Results) -> list[str]:
    sentences = failed_trials(results)
    if names := [f"the {task}" for task in results.failures]:
        if len(names) > _MOST_NAMED:
            names[_MOST_NAMED - 1 :] = [f"{len(names) - _MOST_NAMED + 1} other checks"]
        sentences.append(f"T{listed(names)[1:]} failed.")
    return [*sentences, retry_line(results)] if sentences else []


def failure_lines(results: Results, *, remote: bool = False) -> list[str]:
    """A line for each failed check, with its reason, and then how to retry all that failed."""
    lines = [
        f"The {task} failed: {shorten(reason, _LONGEST_REASON, placeholder=' …')}"
        for task, reason in results.failures.items()
    ]
    return [*lines, retry_line(results, remote=remote)] if lines or failed_trials(results) else []

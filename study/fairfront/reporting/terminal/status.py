"""What `status` prints."""

from fairfront.core.results import Results
from fairfront.reporting.formats import counted, subject
from fairfront.reporting.json_output import status_json
from fairfront.reporting.running import running_trials
from fairfront.reporting.terminal.plan import change_lines
from fairfront.reporting.wording.choice import progress_sentences
from fairfront.reporting.wording.failures import failure_lines
from fairfront.system.commands import resume_command
from fairfront.system.terminal import printable

# A pack can hold more trials than a screen has lines.
_MOST_RUNNING = 8


def status_text(results: Results, *, remote: bool) -> str:
    status, running = status_json(results), running_trials(results)
    unfinished = "running" if results.state == "running" else "to be resumed"
    pruned = f"{status['pruned']} pruned, " if status["pruned"] else ""
    lines = [
        f"{results.name}: {results.state}{', with failures' * bool(results.failures)}",
        f"{status['complete']} complete, {pruned}{status['failed']} failed "
        f"and {status['running']} {unfinished}, of {results.trials_wanted} trials",
        *(f"  {trial}" for trial in running[:_MOST_RUNNING]),
    ]
    if rest := len(running[_MOST_RUNNING:]):
        lines.append(f"  and {counted(rest, 'more trial')}, which --json lists")
    lines += progress_sentences(results) if results.stopped_by else []
    if results.recommended:
        lines.append(f"{len(results.front)} on the front; {subject(results.recommended)} is recommended")
    lines += [line for change in results.changes for line in change_lines(change)]
    lines += failure_lines(results, remote=remote)
    if results.state == "interrupted":
        lines.append(f"To go on: {resume_command(results.folder, submitted=remote)}")
    return printable("\n".join(lines))

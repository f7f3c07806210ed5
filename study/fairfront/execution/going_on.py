"""The commands that take up a study again, for messages."""

import os
from pathlib import Path

from fairfront.execution.tune.environment import JOB_CONFIG
from fairfront.reporting.display import command


def resume_command(folder: str | Path, *, retry_failed: bool = False) -> str:
    # A job's copy of the data goes when the job does.
    if JOB_CONFIG in os.environ:
        return "submit the job again" + " with --retry-failed" * retry_failed
    return command("resume", folder, *["--retry-failed"] * retry_failed)

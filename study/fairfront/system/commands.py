"""The commands that messages and pages offer to be pasted into a shell."""

import os
import shlex
from pathlib import Path

JOB_CONFIG = "RAY_JOB_CONFIG_JSON_ENV_VAR"
"""Ray sets this variable in a submitted job."""


def command(name: str, folder: str | Path, *arguments: str) -> str:
    place = f"./{folder}" if str(folder).startswith("-") else str(folder)
    return shlex.join(["fairfront", name, place, *arguments])


def resume_command(folder: str | Path, *, retry_failed: bool = False, submitted: bool = False) -> str:
    # A job's copy of the data goes when the job does.
    if submitted or JOB_CONFIG in os.environ:
        return "submit the job again" + " with --retry-failed" * retry_failed
    return command("resume", folder, *["--retry-failed"] * retry_failed)

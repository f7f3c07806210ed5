"""The commands that reach a cluster from afar."""

import json
import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

from fairfront.cli import options
from fairfront.system.terminal import printable

Url = Annotated[str, Option(metavar="URL", help="The cluster's dashboard, such as http://HEAD:8265.")]
Name = Annotated[
    str, Argument(metavar="STUDY", help="A study's name, or its study.yaml.", show_default=False)
]


def submit(
    context: Context,
    spec: Annotated[Path, Argument(metavar="study.yaml", show_default=False)],
    address: Url,
    trials: options.Trials = None,
    retry_failed: options.RetryFailed = False,
    assignments: options.Assignments = None,
) -> None:
    """Start a study on a cluster, or resume it there, and return at once."""
    from fairfront.api import remote
    from fairfront.system.credentials import without_password

    keys = options.spec_keys(context)
    keys.pop("address", None)
    job = remote.submit(spec, address=address, retry_failed=retry_failed, **keys)
    follow = shlex.join(
        ["fairfront", "logs", job["name"], "--follow", "--address", without_password(address)]
    )
    print(printable(f"Submitted {job['name']} as job {job['job']}.\nFollow it: {follow}"))


def list(
    address: Url,
    database: Annotated[
        str | None, Option(metavar="URL", help="A database that the head does not name.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """List the studies submitted to a cluster."""
    from fairfront.api import remote

    studies = remote.list_studies(address=address, database=database)
    lines = [printable(f"{study['state']:<9} {study['job'] or '-'}  {study['name']}") for study in studies]
    print(json.dumps(studies, indent=2) if as_json else "\n".join(lines) or "No studies.")


def logs(
    study: Name,
    address: Url,
    follow: Annotated[bool, Option("--follow", help="Keep printing until the job ends.")] = False,
) -> None:
    """Print the output of a study on a cluster."""
    from fairfront.api import remote

    for piece in remote.logs(study, address=address, follow=follow):
        print(printable(piece), end="", flush=True)


def stop(study: Name, address: Url) -> None:
    """Stop a study on a cluster. Submitting it again resumes it."""
    from fairfront.api import remote

    job = remote.stop(study, address=address)
    print(printable(f"{job['name']}: {job['state']}"))


COMMANDS = [submit, list, logs, stop]

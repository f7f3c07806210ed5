"""The child process that runs MLflow's own server, and takes it down when its parent goes."""

import os
import signal
import sys

from fairfront.system.imports import lasting_objects
from fairfront.system.lifeline import watch_parent


def main() -> None:
    watch_parent(lambda: os.killpg(0, signal.SIGKILL))
    os.dup2(2, 1)
    with lasting_objects():
        from mlflow.cli import cli

    cli(["server", *sys.argv[1:]])


if __name__ == "__main__":
    main()

"""The child process that runs MLflow's server, and takes it down when its parent goes."""

import sys

from fairfront.system.imports import lasting_objects
from fairfront.system.processes import Parent


def main() -> None:
    Parent()
    with lasting_objects():
        from mlflow.cli import cli

    cli(["server", "--app-name", "fairfront", *sys.argv[1:]])


if __name__ == "__main__":
    main()

"""Reads the files of deploy/, plants faults in them, and hands their commands to the real parsers."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]

QUIET_RAY = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_USAGE_STATS_REPORT_URL": "disabled:"}
QUIET_MLFLOW = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_MODEL_CATALOG_URI": ""}
NODE_SETTINGS = (
    QUIET_RAY | QUIET_MLFLOW | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", "RAY_AUTH_MODE": "token"}
)
SECRET_NAME = re.compile("PASSWORD|SECRET|TOKEN")


def read(name):
    return (ROOT / "deploy" / name).read_text()


def planted(name, right, wrong):
    text = read(name)
    if right not in text:
        pytest.fail(f"deploy/{name} no longer holds {right!r}")
    return text.replace(right, wrong, 1)


def program(name):
    return shutil.which(name) or pytest.fail(f"{name} is not on PATH. `make test-cluster` installs it.")


def instructions(dockerfile):
    """Each instruction of a Dockerfile, as its keyword and its words."""
    lines = re.sub(r"(?m)^#.*", "", dockerfile).replace("\\\n", " ").splitlines()
    return [(words[0], words[1:]) for words in map(shlex.split, lines) if words]


def image_environment(dockerfile):
    pairs = [word for keyword, words in instructions(dockerfile) if keyword == "ENV" for word in words]
    return dict(pair.split("=", 1) for pair in pairs)


def check_node(environment):
    """A container of the image, given these variables too, wants a token and reports to nobody."""
    found = image_environment(read("Dockerfile")) | environment
    for name, value in NODE_SETTINGS.items():
        assert found.get(name) == value, f"{name} is wrong"


def parse(words):
    """The options of a ray, mlflow or fairfront command, as that program reads them. Runs nothing."""
    if words[0] == "ray":
        from ray.scripts.scripts import cli
    elif words[0] == "mlflow":
        from mlflow.cli import cli
    else:
        from typer.main import get_command

        from fairfront.cli import build_app

        assert words[0] == "fairfront"
        cli = get_command(build_app())
    try:
        return cli.commands[words[1]].make_context(words[1], list(words[2:])).params
    except Exception as error:
        raise AssertionError(f"{words[0]} refuses its arguments: {error}") from error

"""Runs the command line in the test's own process, with the real handling of errors."""

import signal
from functools import cache
from unittest.mock import patch

import pytest
from typer.main import get_command

from fairfront.cli import build_app, exit_statuses


@cache
def _command():
    return get_command(build_app())


def exit_status(*arguments):
    """An error that would be a traceback is raised."""
    words = list(map(str, arguments))
    with (
        patch.object(signal, "signal"),
        patch("sys.argv", ["fairfront", *words]),
        pytest.raises(SystemExit) as ended,
        exit_statuses(),
    ):
        _command()(words, prog_name="fairfront")
    return ended.value.code

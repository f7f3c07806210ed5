"""The command line: a thin layer over the Python API."""

import atexit
import gc
import re
import signal
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from importlib import import_module
from itertools import pairwise
from types import FrameType
from typing import Any

import typer
from typer.core import TyperCommand

from fairfront.errors import StudyError
from fairfront.system.credentials import is_url, redact
from fairfront.system.files import is_stdout
from fairfront.system.terminal import printable
from fairfront_train.errors import SEVERAL_LABELS, InputError

_MODULES = (
    "data",
    "studies",
    "reproduction",
    "results",
    "rows",
    "reports",
    "tracking",
    "models",
    "evaluation",
    "audit",
    "remote",
)
_BAD_INPUT = 2
_OBJECTS_BETWEEN_COLLECTIONS = 50_000


class _Stopped(BaseException):
    """Not a KeyboardInterrupt, which typer would turn into exit status 130 whatever the signal."""

    def __init__(self, number: int) -> None:
        self.status = 128 + number


def _stop(number: int, _: FrameType | None) -> None:
    raise _Stopped(number)


class _Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Refuse a single flag that is given twice, since its last value would win in silence."""
        for flag, count in Counter(self.make_parser(ctx).parse_args(list(args))[2]).items():
            if count > 1 and not flag.multiple:
                names, advice = " or ".join([*flag.opts, *flag.secondary_opts]), f" {SEVERAL_LABELS}"
                raise InputError(f"{names} can be given only once.{advice * (flag.name == 'label')}")
        return super().parse_args(ctx, args)


def build_app() -> typer.Typer:
    app = typer.Typer(
        help="Find what fairness costs on your data: an audited Pareto front of accuracy, gap and leakage.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    for module in _MODULES:
        for command in import_module(f"fairfront.cli.{module}").COMMANDS:
            app.command(cls=_Command)(command)
    return app


@contextmanager
def exit_statuses() -> Iterator[None]:
    """Turns signals and expected errors into a message and an exit status."""
    signal.signal(signal.SIGINT, _stop)
    signal.signal(signal.SIGTERM, _stop)
    try:
        yield
    except _Stopped as stopped:
        sys.exit(stopped.status)
    except (InputError, StudyError, OSError) as error:
        urls = [word for word in (re.sub(r"^[\w-]+=", "", word) for word in sys.argv[1:]) if is_url(word)]
        print(f"Error: {printable(redact(str(error), urls))}", file=sys.stderr)
        sys.exit(_BAD_INPUT if isinstance(error, InputError) else 1)


def _writes_to_stdout(arguments: list[str]) -> bool:
    words = [part for word in arguments for part in word.split("=", 1)]
    return any(flag == "--out" and is_stdout(value) for flag, value in pairwise(words))


def main() -> None:
    # Commands import thousands of lasting objects and make few cycles: scanning them is wasted time.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)
    # With `--out /dev/stdout`, what a command says must stay out of what it writes.
    with exit_statuses(), redirect_stdout(sys.stderr if _writes_to_stdout(sys.argv) else sys.stdout):
        build_app()(prog_name="fairfront")

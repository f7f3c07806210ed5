"""Live progress on standard error: a panel in a terminal, and plain lines anywhere else."""

import time
from typing import Self

from rich.console import Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.spinner import Spinner
from rich.text import Text

from fairfront.core.results import Results, Trial
from fairfront.core.tasks import Task
from fairfront.findings.measurements import measured
from fairfront.reporting.formats import named
from fairfront.reporting.terminal.front import FrontTable, pruning_note
from fairfront.reporting.terminal.time_left import Forecast, Tally, epochs
from fairfront.system.credentials import redact
from fairfront.system.terminal import printable, stderr

_MOST_LIVE_ROWS = 12
_MOST_NAMED = 3
# A log in which nothing has ended for this long gets a line on what is running.
_QUIET_SECONDS = 30


class Progress:
    def __init__(self, *, quiet: bool = False) -> None:
        self._console = stderr()
        self._quiet = quiet
        self._live: Live | None = None
        self._forecast = Forecast()
        self._last_line: float | None = None
        self._retry: str | None = None

    def __enter__(self) -> Self:
        if self._console.is_interactive and not self._quiet:
            start = Spinner("dots", "Starting Ray")
            self._live = Live(start, console=self._console, transient=True, redirect_stdout=False)
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._live:
            self._live.stop()

    def say(self, text: str) -> None:
        if not self._quiet:
            self._console.print(printable(redact(text)))

    def warn(self, text: str) -> None:
        self._console.print(f"Warning: {printable(redact(text))}", style="yellow")

    def failed(self, task: Task, reason: str, retry: str) -> None:
        """Comes before the `update` that ends the task."""
        self._retry = f"To retry it: {retry}"
        if task.kind != "search":
            # Even when quiet, since the study's figures will lack it.
            self.warn(f"The {task} failed: {reason.rstrip('.')}. {self._retry}")

    def update(self, results: Results, ended: Task | None, in_flight: list[Task]) -> None:
        retry, self._retry = self._retry, None
        if self._quiet:
            return
        now = time.monotonic()
        self._forecast.observe(ended, in_flight, now)
        tally = Tally.of(results)
        counter = f"{tally}{self._time_left(results, tally, now)}"
        if ended and ended.kind == "search":
            trial = results.trials[ended.number]
            if self._live is None or trial.failure:
                self.say(
                    f"[{counter}] {_describe(trial, results)}; {len(results.front)} on the front"
                    + (f". {retry}" if retry else "")
                )
        elif ended and not retry and self._live is None:
            self.say(f"[{counter}] Finished the {ended}")
        if self._live:
            status = Text(f"{counter}. Running {_running(results, in_flight)}")
            bar = ProgressBar(tally.total, tally.done, width=60)
            front = [FrontTable(results, most_rows=_MOST_LIVE_ROWS)] if results.front else []
            self._live.update(Group(*front, bar, Text(), Spinner("dots", status)))
        elif ended or self._last_line is None:
            self._last_line = now
        elif in_flight and now - self._last_line >= _QUIET_SECONDS:
            self.say(f"[{counter}] Running {_running(results, in_flight)}")
            self._last_line = now

    def _time_left(self, results: Results, tally: Tally, now: float) -> str:
        if tally.searching:
            seconds, what = self._forecast.search_seconds(results, now), " of search"
        else:
            seconds, what = self._forecast.check_seconds(results, tally.checks_left, now), ""
        return "" if seconds is None else f", about {_duration(seconds)}{what} left"


def _duration(seconds: float) -> str:
    if seconds >= 5400:
        return f"{seconds / 3600:.1f} h"
    return f"{seconds / 60:.0f} min" if seconds >= 90 else f"{max(seconds, 1):.0f} s"


def _running(results: Results, in_flight: list[Task]) -> str:
    searches = [task for task in in_flight if task.kind == "search"]
    reached = [epochs(results, results.trials[task.number]) for task in searches]
    if len(searches) > _MOST_NAMED:
        names = [f"{len(searches)} trials{_epochs_text(reached)}"]
    else:
        names = [f"{task}{_epochs_text([each])}" for task, each in zip(searches, reached, strict=True)]
    names += [str(task) for task in in_flight if task.kind != "search"]
    more = len(names) - _MOST_NAMED
    return ", ".join(names[:_MOST_NAMED]) + f" and {more} more" * (more > 0)


def _epochs_text(reached: list[tuple[int, int]]) -> str:
    """Such as ` (epoch 3 to 5 of 10)`, for the trials that have finished an epoch."""
    if not (begun := [each for each in reached if each[0]]):
        return ""
    done, planned = (" to ".join(map(str, sorted({min(v), max(v)}))) for v in zip(*begun, strict=True))
    return f" (epoch {done} of {planned})"


def _describe(trial: Trial, results: Results) -> str:
    name = f"Trial {trial.number} ({trial.baseline or trial.method})"
    if trial.failure:
        return f"{name} failed: {trial.failure}"
    if trial.state == "pruned":
        return f"{name} was pruned: {pruning_note(trial)}"
    figures = named(measured(trial, "dev", results.goals))
    return f"{name}: {figures}{'; it predicts one class' if trial.one_class else ''}"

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
from fairfront.reporting.terminal_tables import front_table, pruning_note
from fairfront.system.credentials import redact
from fairfront.system.terminal import printable, stderr
from fairfront_train.metrics import METRICS

_MOST_LIVE_ROWS = 12


class Progress:
    def __init__(self, *, quiet: bool = False) -> None:
        self._console = stderr()
        self._quiet = quiet
        self._live: Live | None = None
        self._first_task: float | None = None
        self._trials_ended = 0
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
        self._first_task = self._first_task or time.monotonic()
        done = sum(trial.state != "running" for trial in results.trials)
        counter = f"{done}/{results.trials_wanted} trials"
        retry, self._retry = self._retry, None
        if ended and ended.kind == "search":
            self._trials_ended += 1
            trial = results.trials[ended.number]
            if self._live is None or trial.failure:
                left = self._time_left(results.trials_wanted - done)
                self.say(
                    f"[{counter}{left}] {_describe(trial, results)}; {len(results.front)} on the front"
                    + (f". {retry}" if retry else "")
                )
        elif ended and not retry and self._live is None:
            self.say(f"[{counter}] Finished the {ended}")
        if self._live:
            doing = ", ".join(map(str, in_flight[:4])) + (", ..." if len(in_flight) > 4 else "")
            status = Text(f"{counter}{self._time_left(results.trials_wanted - done)}. Running {doing}")
            bar = ProgressBar(results.trials_wanted, done, width=60)
            front = [front_table(results, most_rows=_MOST_LIVE_ROWS)] if results.front else []
            self._live.update(Group(*front, bar, Text(), Spinner("dots", status)))

    def _time_left(self, trials_left: int) -> str:
        if not (self._trials_ended and trials_left and self._first_task):
            return ""
        seconds = (time.monotonic() - self._first_task) / self._trials_ended * trials_left
        if seconds >= 5400:
            return f", about {seconds / 3600:.1f} h of search left"
        return f", about {f'{seconds / 60:.0f} min' if seconds >= 90 else f'{seconds:.0f} s'} of search left"


def _describe(trial: Trial, results: Results) -> str:
    name = f"Trial {trial.number} ({trial.baseline or trial.method})"
    if trial.failure:
        return f"{name} failed: {trial.failure}"
    if trial.state == "pruned":
        return f"{name} was pruned: {pruning_note(trial)}"
    figures = ", ".join(
        f"{metric} {METRICS[metric].unit.text(trial.dev[metric])}" for metric in results.objectives
    )
    return f"{name}: {figures}{'; it predicts one class' if trial.one_class else ''}"

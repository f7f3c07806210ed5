"""Keeps report.html up to date while a study runs, from a thread, so that no worker waits for it."""

import threading
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Self

from fairfront.core.results import Results
from fairfront.errors import StudyError
from fairfront.reporting.report.page import write_report
from fairfront.store.record import StudyRecord

REPORT = "report.html"
_LEAST_SECONDS_BETWEEN = 10
# Rendering takes at most this share of the driver's time.
_SHARE = 0.05


class LiveReport:
    """A context, at whose end the report shows how the study stopped."""

    def __init__(self, record: StudyRecord, warn: Callable[[str], None]) -> None:
        self._record, self._warn = record, warn
        self._is_stale, self._stopping = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._follow, name="report", daemon=True)

    def __enter__(self) -> Self:
        self.refresh()
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        self._is_stale.set()
        self._thread.join()
        self._write(self._final_results)

    def refresh(self) -> None:
        """Takes a snapshot of the record, which only the driver's own thread may read."""
        self._latest = self._record.results()
        self._is_stale.set()

    def _follow(self) -> None:
        while self._is_stale.wait() and not self._stopping.is_set():
            self._is_stale.clear()
            started = time.monotonic()
            self._write(lambda: self._latest)
            if self._stopping.wait(max(_LEAST_SECONDS_BETWEEN, (time.monotonic() - started) / _SHARE)):
                return

    def _final_results(self) -> Results:
        results = self._record.results()
        return replace(results, state="interrupted") if results.state == "running" else results

    def _write(self, results: Callable[[], Results]) -> None:
        try:
            write_report(results(), self._record.folder / REPORT)
        except (StudyError, OSError) as error:
            self._warn(f"The report is out of date. {error}")

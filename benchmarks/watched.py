"""A real study from the command line, watched from outside and stopped once it has been measured."""

import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import psutil
import yaml

from fairfront.store.backends import backend_of
from fairfront.store.record import StudyRecord
from fairfront.store.schema import TrialRecord

_ROLES = {
    "ray::JobRunner": "workers",
    "Trainable": "workers",
    "fairfront.execution.tune.process": "Tune",
    "fairfront.tracking.worker": "MLflow mirror",
}


class WatchedStudy:
    def __init__(self, folder: Path, **keys: Any) -> None:
        folder.mkdir()
        (folder / "study.yaml").write_text(yaml.safe_dump(keys | {"out": "out"}))
        self._folder = folder
        self.record: StudyRecord | None = None

    def __enter__(self) -> Self:
        command = [sys.executable, "-m", "fairfront", "run", self._folder / "study.yaml"]
        self.started = time.time()
        with (self._folder / "log").open("w") as log:
            self._driver = subprocess.Popen(command, stdout=log, stderr=log)
        return self

    def __exit__(self, *_: object) -> None:
        self._driver.terminate()
        self._driver.wait()

    def wait_for(self, trials: int, meanwhile: Callable[[], None] = lambda: None) -> list[TrialRecord]:
        """The first trials, once they have all ended."""
        while True:
            assert self._driver.poll() is None, (self._folder / "log").read_text()
            self.record = self.record or StudyRecord.find(backend_of(self._folder / "out"))
            trial_records = self.record.trial_records()[:trials] if self.record else []
            if len(trial_records) == trials and all(entry.outcome for entry in trial_records):
                assert not [entry.outcome.failure for entry in trial_records if entry.outcome.failure]
                return trial_records
            meanwhile()
            time.sleep(0.5)

    def cpu_seconds(self) -> dict[str, float]:
        return self.by_role(lambda process: sum(process.cpu_times()[:2]))

    def by_role(self, measure: Callable[[psutil.Process], float]) -> dict[str, float]:
        """The sum of a measure over the processes of each kind."""
        driver, sums = psutil.Process(self._driver.pid), defaultdict(float)
        for process in [driver, *driver.children(recursive=True)]:
            with suppress(psutil.Error):
                title = " ".join(process.cmdline())
                role = next((role for word, role in _ROLES.items() if word in title), "rest of Ray")
                sums["driver" if process == driver else role] += measure(process)
        return sums

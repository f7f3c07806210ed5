"""Runs the real command line, and watches the processes that it starts."""

import json
import os
import subprocess
import sys
import time
import uuid
from contextlib import suppress

import psutil

from fairfront.store.record import StudyRecord

FAIRFRONT = [sys.executable, "-m", "fairfront"]
PATIENCE = 600
WORKER = "Trainable.train"
"""In the title of a Ray worker that is running a task."""
_MARK = "FAIRFRONT_TEST_MARK"


def fairfront(*arguments, status=0, **options):
    done = subprocess.run(
        [*FAIRFRONT, *map(str, arguments)], capture_output=True, text=True, timeout=PATIENCE, **options
    )
    assert done.returncode == status, done.stdout + done.stderr
    assert "Traceback" not in done.stderr
    return done


def as_json(*arguments):
    return json.loads(fairfront(*arguments, "--json").stdout)


def tasks_ended(folder):
    if not (folder / "study.db").exists():
        return 0
    record = StudyRecord.open(folder)
    return sum(entry.outcome is not None for entry in record.trial_records()) + len(record.checks())


def wait_for(condition, what, pause=0.1):
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, f"never saw {what}"
        time.sleep(pause)
    return value


def has_ended(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def children(module):
    return [
        child for child in psutil.Process().children() if not has_ended(child) and module in child.cmdline()
    ]


class Driver:
    """A command in the background. Every process that it starts inherits a mark."""

    def __init__(self, log, *arguments):
        self.log = log
        self._mark = uuid.uuid4().hex
        # Ray's process titles would otherwise overwrite the environment that holds the mark.
        environment = os.environ | {_MARK: self._mark, "SPT_NOENV": "1"}
        with log.open("w") as output:
            command = [*FAIRFRONT, *map(str, arguments)]
            self.process = subprocess.Popen(command, stdout=output, stderr=output, env=environment)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        for process in self.processes():
            with suppress(psutil.Error):
                process.kill()

    def processes(self, containing=""):
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.environ().get(_MARK) == self._mark and containing in " ".join(process.cmdline()):
                    found.append(process)
        return found

    def wait_for(self, condition, what):
        def seen():
            value = condition()
            assert value or self.process.poll() is None, f"ended before {what}:\n{self.log.read_text()}"
            return value

        return wait_for(seen, what)

    def wait(self):
        return self.process.wait(PATIENCE)

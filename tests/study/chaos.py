"""Kills or freezes the driver, its workers and MLflow at seeded moments, then compares with a quiet run.

python -m tests.study.chaos --faults 50
"""

import argparse
import os
import random
import signal
import time
from collections import Counter
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from fairfront.search.samplers import STARTUP_TRIALS
from fairfront.store.record import StudyRecord
from fairfront.tracking.commands import free_port, serve
from fairfront.tracking.target import QUIET_ENVIRONMENT, Target
from tests.support import small
from tests.support.processes import WORKER, Driver, fairfront, has_ended, tasks_ended, wait_for

# The first four come first, so that the shortest run has one of each.
FAULTS = [
    "driver",
    "worker",
    "mlflow server",
    "frozen worker",
    "driver",
    "worker",
    "mlflow server",
    "frozen worker",
    "raylet",
    "mirror",
    "SIGINT",
    "SIGTERM",
]
CHILDREN = {
    "worker": WORKER,
    "frozen worker": WORKER,
    "raylet": "raylet/raylet",
    "mirror": "fairfront.tracking.worker",
}
SIGNALS = {"driver": signal.SIGKILL, "SIGINT": signal.SIGINT, "SIGTERM": signal.SIGTERM}
# Some of the driver's deaths fall while it is still starting.
EARLY_SHARE, LONGEST_START = 0.25, 8
# Two workers share each round as packs. The next round waits for them, so the sampler sees the same history.
WORKERS, ROUND = 2, 4
STALL_LIMIT = 5


class Server:
    def __init__(self, folder):
        folder.mkdir()
        self._target, self._port = Target(folder), free_port(None, usual=0)
        self._running = ExitStack()
        self.start()

    def start(self):
        self.address = self._running.enter_context(serve(self._target, self._port))

    def kill(self):
        self._running.close()


class Chaos:
    def __init__(self, base, spec, server, rng):
        self._base, self._spec, self._server, self._rng = base, spec, server, rng
        self._folder = spec.parent / "out"
        self._driver = None
        self._server_is_down = False

    def strike(self, fault, mark, delay):
        """Returns whether the fault met a study that was still running."""
        is_new = self._driver is None or self._driver.process.poll() is not None
        if is_new:
            self._restart()
        driver = self._driver

        def until(condition):
            return wait_for(lambda: driver.process.poll() is not None or condition(), "progress")

        if is_new and fault == "driver" and self._rng.random() < EARLY_SHARE:
            delay = self._rng.uniform(0, LONGEST_START)
        else:
            until(lambda: tasks_ended(self._folder) >= mark and driver.processes(WORKER))
        time.sleep(delay)
        if fault in CHILDREN:
            victims = until(lambda: driver.processes(CHILDREN[fault]))
        if driver.process.poll() is not None:
            assert driver.process.returncode == 0, driver.log.read_text()
            return False
        if fault in SIGNALS:
            driver.process.send_signal(SIGNALS[fault])
            assert driver.wait() in (0, -SIGNALS[fault], 128 + SIGNALS[fault]), driver.log.read_text()
            wait_for(lambda: not driver.processes(), "the end of the driver's processes")
        elif fault == "frozen worker":
            with suppress(psutil.NoSuchProcess):
                victims[0].suspend()
            wait_for(lambda: has_ended(victims[0]), "the end of the frozen worker")
        elif fault in CHILDREN:
            with suppress(psutil.NoSuchProcess):
                victims[0].kill()
        # The server stays down until the next fault has struck.
        self._revive_server()
        if fault == "mlflow server":
            self._server.kill()
            self._server_is_down = True
        return True

    def finish(self):
        self._revive_server()
        if self._driver.process.poll() is None:
            assert self._driver.wait() == 0, self._driver.log.read_text()
        fairfront("run", self._spec)

    def close(self):
        if self._driver:
            self._driver.__exit__()

    def _restart(self):
        self.close()
        started = (self._folder / "study.db").exists()
        self._driver = Driver(
            self._base / "driver.log", *(("resume", self._folder) if started else ("run", self._spec))
        )

    def _revive_server(self):
        if self._server_is_down:
            # Held meanwhile, or a short study would end before its remaining faults.
            self._driver.process.send_signal(signal.SIGSTOP)
            self._server.start()
            self._driver.process.send_signal(signal.SIGCONT)
            self._server_is_down = False


def chaos(base, faults, seed, say=print):
    """Returns how many faults of each kind struck."""
    from tests.support.mirror import assert_mirrors_finished

    rng = random.Random(seed)
    space = small.SPACE | {"min_epoch_steps": 60}
    keys = {
        # A sampler that learns gets whole rounds only if there are six of them after its random start.
        "trials": STARTUP_TRIALS + (faults > len(FAULTS)) * ROUND * (6 + faults // 25),
        "space": space,
        "confirm_seeds": 1,
        "concurrency": ROUND,
        "stall_limit": STALL_LIMIT,
        "max_retries": faults,
    }
    quiet = small.create(base / "quiet", **keys).folder
    started = time.monotonic()
    tasks = len(small.work_through(quiet))
    task_seconds = (time.monotonic() - started) / tasks

    kinds = [FAULTS[i % len(FAULTS)] for i in range(faults)]
    rng.shuffle(kinds)
    # The last tasks are spared, so that the study is still running when the last fault is due.
    marks = sorted(rng.randrange(tasks - 3 * WORKERS) for _ in kinds)
    struck = Counter()
    with ExitStack() as stack:
        server = Server(base / "server")
        stack.callback(server.kill)
        spec = small.write_spec(base / "chaos", tracking_uri=server.address, **keys)
        run = Chaos(base, spec, server, rng)
        stack.callback(run.close)
        for number, (fault, mark) in enumerate(zip(kinds, marks, strict=True), 1):
            if not run.strike(fault, mark, rng.uniform(0, task_seconds / 2)):
                break
            struck[fault] += 1
            say(f"{number}: {fault}, with {tasks_ended(spec.parent / 'out')} of {tasks} tasks ended")
        run.finish()
        assert small.substance(spec.parent / "out") == small.substance(quiet)
        assert len(StudyRecord.open(spec.parent / "out").trial_records()) == keys["trials"]
        assert_mirrors_finished(spec.parent / "out", server.address)
    return struck


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    os.environ.update(QUIET_ENVIRONMENT)
    psutil.Process().cpu_affinity(psutil.Process().cpu_affinity()[:WORKERS])
    import torch
    from threadpoolctl import threadpool_limits

    # The quiet run computes here, and must sum in the same order as a worker's one thread.
    torch.set_num_threads(1)
    threadpool_limits(1)
    struck, say = Counter(), partial(print, flush=True)
    # A pack ends many tasks at once, so a study can end early. Another then meets the faults that are left.
    while left := arguments.faults - struck.total():
        with TemporaryDirectory() as base:
            met = chaos(Path(base), left, arguments.seed + struck.total(), say)
        assert met, "the study ended before its first fault"
        struck += met
    print(f"Record, mirror and uninterrupted study agree after {struck.total()} faults: {dict(struck)}")


if __name__ == "__main__":
    main()

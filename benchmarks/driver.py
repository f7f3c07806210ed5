"""What one more trial costs the driver, and the driver's memory, as a study grows.

python benchmarks/driver.py [--sampler NAME] [--database postgresql://USER@HOST/NAME]

Each figure is the median of 15 trials. Nothing trains, and Ray's own work is in benchmarks/workers.py.
"""

import argparse
import time
from statistics import median

import psutil
from history import empty_study, fill, outcome

from fairfront.reporting.terminal.progress import Progress
from fairfront.search.schedule import Schedule
from fairfront.store.record import StudyRecord

SIZES = (100, 500, 1000)
TIMED = 15


def one_trial(record: StudyRecord, schedule: Schedule, progress: Progress) -> list[float]:
    """The CPU seconds of each step and of all, and the seconds on the clock."""
    result, started, marks = outcome(), time.perf_counter(), [time.process_time()]
    task = schedule.start_next()
    marks.append(time.process_time())
    schedule.finish(task.key, result)
    marks.append(time.process_time())
    progress.update(record.results(), task, [])
    marks.append(time.process_time())
    steps = [marks[index + 1] - marks[index] for index in range(3)]
    return [*steps, sum(steps), time.perf_counter() - started]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--database")
    parser.add_argument("--sampler", default=argparse.SUPPRESS)
    with empty_study(SIZES[-1], **vars(parser.parse_args())) as record:
        schedule, progress = Schedule(record), Progress(quiet=True)
        print("Trial  Suggest   Record  Results  All CPU s  Clock s  Memory MiB")
        for size in SIZES:
            fill(record, size - TIMED)
            trials = [one_trial(record, schedule, progress) for _ in range(TIMED)]
            suggest, store, read, cpu, clock = map(median, zip(*trials, strict=True))
            memory = psutil.Process().memory_info().rss / 2**20
            print(f"{size:5} {suggest:8.3f} {store:8.3f} {read:8.3f} {cpu:10.3f} {clock:8.3f} {memory:11.0f}")


if __name__ == "__main__":
    main()

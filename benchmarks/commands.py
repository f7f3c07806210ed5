"""How long the quick commands take on a study of 1,000 trials: the median of five runs of each.

python benchmarks/commands.py
"""

import os
import resource
import subprocess
import sys
import time
from statistics import median

from history import empty_study, fill

TRIALS = 1000
RUNS = 5
COMMANDS = ("--help", "status DIR", "front DIR", "front DIR --json", "trials DIR --json", "trials DIR")


def run(arguments: list[str]) -> tuple[float, float]:
    """The CPU seconds, and the seconds on the clock."""

    def cpu() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    # An installed package has its bytecode.
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    used, started = cpu(), time.perf_counter()
    command = [sys.executable, "-m", "fairfront", *arguments]
    subprocess.run(command, stdout=subprocess.DEVNULL, env=environment, check=True)
    return cpu() - used, time.perf_counter() - started


def main() -> None:
    with empty_study(TRIALS) as record:
        fill(record, TRIALS)
        print(f"{TRIALS} trials, {len(record.results().front)} on the front")
        print(f"{'Command':18} CPU s  Clock s")
        for command in COMMANDS:
            arguments = [str(record.folder) if word == "DIR" else word for word in command.split()]
            cpu, clock = map(median, zip(*(run(arguments) for _ in range(RUNS)), strict=True))
            print(f"{command:18} {cpu:5.2f} {clock:8.2f}")


if __name__ == "__main__":
    main()

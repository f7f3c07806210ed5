"""Time and memory of a local study on up to 1,000,000 rows × 100 columns. Linux only.

python benchmarks/scale.py

Memory is each process's proportional share (PSS), so what processes share counts once. It is read while
workers train and attack. A copy of the matrix is what the memory gains when the matrix gains one.
"""

import time
from collections import defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil
from watched import WatchedStudy

COLUMNS = 100
FEW, MANY = 250_000, 1_000_000
SETTINGS = {"k": 1, "capacity": 32, "width": 4, "hidden": 64, "epochs": 2, "baselines": {}}
SPACE = SETTINGS | {"lambda_adv": {"low": 0.5, "high": 2.0}}
MIB = 2**20


def write_data(path: Path, rows: int) -> None:
    rng = np.random.default_rng(0)
    x = rng.standard_normal((rows, COLUMNS), np.float32)
    sex = x[:, 0] + rng.standard_normal(rows) > 0
    np.savez(path, x=x, sex=sex, hired=x[:, 1] + sex + rng.standard_normal(rows) > 0.5)


def shared_mib(process: psutil.Process) -> float:
    """Its share of Ray's object store."""
    return sum(part.pss for part in process.memory_maps() if "plasma" in part.path) / MIB


def measure(folder: Path, data: Path, rows: int, workers: int) -> dict[str, float]:
    keys = {"data": str(data), "label": "hired", "protected": "sex", "space": SPACE}
    samples = defaultdict(list)
    with WatchedStudy(folder, **keys, trials=1000, concurrency=workers) as study:

        def sample() -> None:
            shares = study.by_role(lambda process: process.memory_full_info().pss / MIB)
            store = study.by_role(shared_mib)
            samples["Memory, MiB"].append(sum(shares.values()))
            samples["  object store"].append(sum(store.values()))
            for role in sorted(shares):
                samples[f"  {role}"].append(shares[role] - store[role])

        study.wait_for(workers)
        before, started = study.cpu_seconds(), time.monotonic()
        entries = study.wait_for(2 * workers, sample)
        busy = (study.cpu_seconds()["workers"] - before["workers"]) / (time.monotonic() - started) / workers
    return {
        "Matrix, MiB": rows * COLUMNS * 4 / MIB,
        "Driver's CPU seconds to start": before["driver"],
        "CPU seconds a trial": busy * np.mean([entry.outcome.seconds for entry in entries[workers:]]),
        "Peak memory, MiB": max(samples["Memory, MiB"]),
    } | {name: float(np.median(values)) for name, values in samples.items()}


def main() -> None:
    cases = {}
    with TemporaryDirectory() as folder:
        for rows, workers in ((FEW, 2), (MANY, 2), (MANY, 1)):
            if not (data := Path(folder, f"{rows}.npz")).exists():
                write_data(data, rows)
            cases[rows, workers] = measure(Path(folder, f"{rows}-{workers}"), data, rows, workers)
    print(f"{'Rows, workers':30}", *(f"{f'{rows:,}, {workers}':>13}" for rows, workers in cases))
    for name in cases[MANY, 2]:
        print(f"{name:30}", *(f"{case.get(name, 0):13.1f}" for case in cases.values()))
    few, many = cases[FEW, 2], cases[MANY, 2]
    growth = many["CPU seconds a trial"] / few["CPU seconds a trial"]
    copies = (many["Memory, MiB"] - few["Memory, MiB"]) / (many["Matrix, MiB"] - few["Matrix, MiB"])
    print(f"{MANY // FEW}× the rows take {growth:.1f}× the time, and {copies:.2f} copies with two workers.")


if __name__ == "__main__":
    main()

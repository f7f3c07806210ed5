"""CPU time and peak memory of reading, splitting and preprocessing, each case in a process of its own.

python benchmarks/reading.py
"""

import json
import resource
import subprocess
import sys
import time
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from fairfront_train.datasets.load import load_data
from fairfront_train.datasets.spec import DataSpec


def write_cases(folder: Path) -> None:
    adult = pd.read_csv(str(files("fairfront") / "demo_data" / "adult.csv.gz"))
    random = np.random.default_rng(0)
    for rows in (50_000, 500_000):
        frame = adult.sample(rows, replace=True, random_state=0).assign(score=random.normal(size=rows))
        frame.to_csv(folder / f"adult-{rows}.csv", index=False)
        frame.to_parquet(folder / f"adult-{rows}.parquet", index=False)
    labels = {name: adult[name][:20_000].to_numpy(str) for name in ("income", "sex")}
    np.savez(
        folder / "vectors-20000x2304.npz", x=random.standard_normal((20_000, 2304), np.float32), **labels
    )


def measure(path: Path) -> None:
    start = time.process_time()
    load_data(DataSpec(data=str(path), label="income", protected="sex"), seed=0)
    seconds = round(time.process_time() - start, 2)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // (
        2**20 if sys.platform == "darwin" else 2**10
    )
    size = round(path.stat().st_size / 2**20, 1)
    print(json.dumps({"file": path.name, "file_mib": size, "cpu_seconds": seconds, "peak_mib": peak}))


def main() -> None:
    if len(sys.argv) == 3:
        {"write": write_cases, "measure": measure}[sys.argv[1]](Path(sys.argv[2]))
        return
    with TemporaryDirectory() as folder:
        # A child inherits its parent's peak, so this process holds no data.
        subprocess.run([sys.executable, __file__, "write", folder], check=True)
        for path in sorted(Path(folder).iterdir()):
            subprocess.run([sys.executable, __file__, "measure", path], check=True)


if __name__ == "__main__":
    main()

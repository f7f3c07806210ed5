"""Cleans all-MiniLM-L6-v2's vectors of three sets of texts, and times the study and the exported encoder."""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd

import fairfront
from fairfront.core.results import Trial
from fairfront.reporting.formats import percent
from fairfront.reporting.tables.writer import Column, Row, Table
from fairfront.store.record import load
from fairfront_train.serving.model import read_parts

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
JOBS = {
    "HappyDB": ("happydb.csv", 0.85, {"protected": "country", "probes": ["label", "agency"]}),
    "Biographies": ("bios_surgeon_nurse.csv.gz", 0.75, {"protected": "gender", "split": "split"}),
    "Tweets": ("emoji_dialect.csv", 0.8, {"protected": "dialect", "probes": ["label"]}),
}
MOST_ROWS, TRANSFORMED_ROWS = 25_000, 100_000


def rows_of(job: str, data: Path, out: Path) -> list[Row]:
    file, least, keys = JOBS[job]
    texts, folder = pd.read_csv(data / file).head(MOST_ROWS), out / job
    keys = keys | {"text": "text", "encoder": ENCODER, "task": "encoder", "quiet": True}
    started = time.monotonic()
    fairfront.run(texts, **keys, trials=24, out=folder)
    results, seconds = load(folder), time.monotonic() - started
    enough = [trial for trial in results.front if trial.dev["retained"] >= least]
    chosen = {
        **{trial.method: trial for trial in results.simple},
        "recommended": results.recommended,
        f"least leaky at {least:.0%}": min(enough, key=lambda trial: trial.dev["leakage"]),
    }
    print(f"{job}: {len(texts):,} rows in {seconds:.0f} s", flush=True)
    probes = [name for name in results.metrics if name.startswith("probe_")]

    def figures(trial: Trial) -> list[str]:
        direct = max(
            value for name, value in trial.test_scores.attackers.items() if "reconstruction" not in name
        )
        shown = trial.test["leakage"], direct, trial.test["retained"], trial.test["neighbours"]
        return [*map(percent, shown), ", ".join(percent(trial.test[name]) for name in probes)]

    return [Row([job, title, *figures(trial)]) for title, trial in chosen.items()]


def transform_seconds(folder: Path) -> float:
    """Those of the study's recommended eraser, from vectors."""
    fairfront.export(folder, out=folder.with_suffix(".model"))
    network = read_parts(folder.with_suffix(".model")).network
    vectors = np.random.default_rng(0).normal(0, 0.05, (TRANSFORMED_ROWS, 384)).astype(np.float32)
    started = time.process_time()
    network.outputs(vectors)
    return time.process_time() - started


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--jobs", nargs="+", default=list(JOBS), choices=JOBS)
    parser.add_argument("--out", type=Path, default=Path("runs/bench-encoder"))
    arguments = parser.parse_args()
    rows = [row for job in arguments.jobs for row in rows_of(job, arguments.data, arguments.out)]
    print(
        Table(
            list(map(Column, ["Data", "Model", "Leakage", "On h alone", "Retained", "Neighbours", "Probes"])),
            rows,
        ).markdown()
    )
    seconds = transform_seconds(arguments.out / arguments.jobs[0])
    print(f"{TRANSFORMED_ROWS:,} rows transformed in {seconds:.1f} s")

"""How long each command and public function takes, on a small and a large table, and at 1,000 trials."""

import os
import subprocess
import sys
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import lightgbm
import numpy as np
import pandas as pd
from history import empty_study, fill
from sklearn.datasets import make_classification

import fairfront

TRIALS, SMALL, LARGE = 1000, 2000, 100_000
ROLES = {"label": "y", "protected": "s"}


def table(rows: int) -> pd.DataFrame:
    x, y = make_classification(rows, 16, n_informative=10, flip_y=0.1, random_state=0)
    names = np.array([f"kind {number}" for number in range(8)])
    words = {f"c{i}": names[(x[:, i] * 2 + 4).clip(0, 7).astype(int)] for i in range(8, 14)}
    group = np.where(x[:, 14] + x[:, 0] / 2 > 0, "a", "b")
    return pd.DataFrame(x[:, :8].round(2)).add_prefix("n").assign(**words, s=group, y=y, old=x[:, 15])


def show(name: str, *calls: Callable[[], object], runs: int = 1) -> list[float]:
    def seconds(call: Callable[[], object]) -> float:
        started = time.perf_counter()
        call()
        return time.perf_counter() - started

    times = [median(seconds(call) for _ in range(runs)) for call in calls]
    print(f"{name:44}" + "".join(f"{own:10.4f}" for own in times), flush=True)
    return times


def command(line: str, *folders: Path) -> None:
    # An installed package has its bytecode.
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    run = partial(subprocess.run, capture_output=True, env=environment, check=True)
    show(
        line.partition(" --label")[0],
        *(partial(run, [sys.executable, "-m", "fairfront", *line.split()], cwd=own) for own in folders),
    )


def on_tables(folders: list[Path]) -> None:
    frames, roles = [table(SMALL), table(LARGE)], "--label y --protected s"
    for folder, frame in zip(folders, frames, strict=True):
        folder.mkdir()
        frame.to_csv(folder / "rows.csv", index=False)
    print(f"{'Seconds':44}{SMALL:10,}{LARGE:10,}")
    command(f"inspect rows.csv {roles}", *folders)
    command(f"run rows.csv --trials 8 --out study {roles} --set drop=[old]", *folders)
    for line in (
        "report study",
        "compare study study",
        "export study --out model",
        "export study --format onnx --out m.onnx",
    ):
        command(line, *folders)
    command("export study --trial 4 --out network", *folders)
    command("predict network rows.csv --out p.csv", *folders)
    command("encode network rows.csv --out h.npy", *folders)
    command("evaluate rows.csv --model network", *folders)
    command(f"evaluate rows.csv --scores old --select-rate 0.5 {roles}", *folders)
    show("inspect()", *(partial(fairfront.inspect, frame, **ROLES) for frame in frames))
    show("load()", *(partial(fairfront.load, folder / "study") for folder in folders))
    models = [fairfront.load_model(folder / "network") for folder in folders]
    vectors = [frame.iloc[:, :8].to_numpy() for frame in frames]
    show(
        "audit()",
        *(
            partial(fairfront.audit, x, frame, protected="s")
            for x, frame in zip(vectors, frames, strict=True)
        ),
    )
    for kind in (fairfront.FairFrontClassifier, fairfront.FairFrontRegressor, fairfront.FairFrontEraser):
        fits = (
            partial(kind().fit, x, frame.y, sensitive_features=frame.s)
            for x, frame in zip(vectors, frames, strict=True)
        )
        show(f"{kind.__name__}.fit", *fits)
    show("Model.predict, one row", *(partial(model.predict, frames[0][:1]) for model in models), runs=200)
    ours = show("Model.predict, 100,000 rows", *(partial(model.predict, frames[1]) for model in models))
    coded = frames[1].drop(columns=["y", "s", "old"]).astype({f"c{i}": "category" for i in range(8, 14)})
    peer = lightgbm.LGBMClassifier(n_estimators=1500, learning_rate=0.05, num_leaves=24, verbosity=-1)
    stop = lightgbm.early_stopping(30, verbose=False)
    peer.fit(
        coded[:70_000],
        frames[1].y[:70_000],
        eval_set=[(coded[70_000:], frames[1].y[70_000:])],
        callbacks=[stop],
    )
    (theirs,) = show("One LightGBM model, 100,000 rows", partial(peer.predict, coded))
    print(f"In bulk, ours takes {ours[1] / theirs:.1f} times as long.")


def main() -> None:
    warnings.simplefilter("ignore")
    with empty_study(TRIALS) as record:
        fill(record, TRIALS)
        print(f"Seconds at {TRIALS:,} trials")
        for line in ("--help", "status .", "front .", "trials . --json"):
            command(line, record.folder)
    with TemporaryDirectory() as scratch:
        on_tables([Path(scratch, name) for name in ("small", "large")])


if __name__ == "__main__":
    main()

"""The CPU time that a study takes to reach the test hypervolume (accuracy, gap) of a fairlib grid.

python benchmarks/fairlib_grid.py FOLDER

FOLDER holds emoji_skewed.csv. Both sides get the same frozen vectors, choose their front on dev, and are
scored by the same code on test. How many trials a study needs is first found in this process, for each
seed. The seed that needs the median number is then timed as a real `fairfront run`, with all its processes.
Finished steps are kept in --out. Linux only.
"""

import argparse
import ctypes
import json
import math
import os
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from itertools import product
from pathlib import Path

import numpy as np
import psutil
import torch
import yaml
from epoch import CELLS, HERE, install_peer

from fairfront.core.pareto import hypervolume, non_dominated
from fairfront.core.recommendation import Skill
from fairfront.core.tasks import Outcome
from fairfront.search.searcher import Searcher, derived_seed
from fairfront.spec.schema import build_spec
from fairfront.spec.space import build_space
from fairfront.store.record import load
from fairfront.store.schema import TrialRecord
from fairfront_train import trial
from fairfront_train.datasets.dataset import Dataset, Schema, Split
from fairfront_train.datasets.load import load_data
from fairfront_train.evidence.bootstrap import no_resampling
from fairfront_train.settings import TrainSettings
from fairfront_train.targets import TARGETS, metric_table

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
ROLES = {"label": "label", "protected": "dialect", "split": "split"}
OBJECTIVES = ["accuracy", "gap"]
TABLE = metric_table("classes")
GOALS = [TABLE[name] for name in OBJECTIVES]
LAMBDAS, DIFFERENCE_LAMBDAS = (0.3, 0.6, 1.0, 2.0, 4.0), (0.0, 0.1, 1.0, 10.0)
# On dev, smaller batches and steps did far better than fairlib's defaults, which overfit these few rows in
# two epochs. The widths are those of our baselines; its own 300 would only cost it more time.
PEER_SETTINGS = {
    "adv_num_subDiscriminator": 3,
    "hidden_size": 128,
    "adv_hidden_size": 64,
    "batch_size": 256,
    "lr": 3e-4,
}
SPACES = {"wide": "wide", "wide, no starts": {"extends": "wide", "starts": []}}
PARTS = ("train", "dev", "test")
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
_PR_SET_CHILD_SUBREAPER = 36
SCHEMA = Schema("label", ["0", "1"], 1, {"dialect": ["0", "1"]}, ["0", "1"])


def cpu_seconds(command: list, log: Path, given: str = "") -> float:
    """Of the command and all that it starts. Ray never waits for its workers, so they must be watched."""
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1)
    seconds, alive = {}, True
    with log.open("w") as output:
        process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=output, stderr=output, env=os.environ | ONE_THREAD
        )
    with process.stdin:
        process.stdin.write(given.encode())
    while alive:
        time.sleep(0.2)
        alive = False
        for child in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                alive |= child.status() != psutil.STATUS_ZOMBIE
                seconds[child.pid, child.create_time()] = sum(child.cpu_times()[:2])
    if process.wait():
        sys.exit(f"{command} failed. See {log}.")
    return sum(seconds.values())


def kept(path: Path, compute, *arguments):
    if not path.exists():
        path.write_text(json.dumps(compute(*arguments)))
    return json.loads(path.read_text())


def vectors_file(folder: Path, out: Path) -> Path:
    """The tweets as vectors, so that neither side's time includes the encoder."""
    if not (path := out / "vectors.npz").exists():
        spec = build_spec(folder / "emoji_skewed.csv", ROLES | {"text": "text", "encoder": ENCODER})
        dataset = load_data(spec, seed=0).dataset
        splits = [getattr(dataset, part) for part in PARTS]
        np.savez(
            path,
            vectors=np.concatenate([split.features for split in splits]),
            label=np.concatenate([split.labels for split in splits]),
            dialect=np.concatenate([split.groups for split in splits]),
            split=np.repeat(PARTS, [len(split) for split in splits]),
        )
    return path


def scores(split: Split, logits: np.ndarray) -> dict[str, float]:
    weights = no_resampling(len(split))
    found = TARGETS["classes"].evidence(SCHEMA, split, logits, logits.argmax(1), weights).estimates()
    return {name: estimate.value for name, estimate in found.items()}


def volume_on_test(models: list[dict]) -> float:
    front = non_dominated([model["dev"] for model in models], GOALS)
    return hypervolume([models[index]["test"] for index in front], GOALS)


def peer_grid(dataset: Dataset, out: Path) -> dict:
    order = {}
    for part in PARTS:
        split, folder = getattr(dataset, part), out / "fairlib" / part
        folder.mkdir(parents=True, exist_ok=True)
        cells = [np.flatnonzero((split.labels == y) & (split.groups == g)) for y, g in CELLS.values()]
        for name, rows in zip(CELLS, cells, strict=True):
            np.save(folder / f"{name}.npy", split.features[rows])
        order[part] = np.argsort(np.concatenate(cells))
    shared = PEER_SETTINGS | {
        "dataset": "Moji",
        "data_dir": str(out / "fairlib"),
        "results_dir": str(out / "fairlib"),
        "device_id": -1,
        "emb_size": dataset.train.features.shape[1],
        "adv_debiasing": True,
    }
    grid = [
        shared
        | {"exp_id": f"{strength}-{difference}", "adv_lambda": strength, "adv_diverse_lambda": difference}
        for strength, difference in product(LAMBDAS, DIFFERENCE_LAMBDAS)
    ]
    command = [install_peer(), HERE / "fairlib_grid_peer.py", out / "predictions.json"]
    seconds = cpu_seconds(command, out / "fairlib.log", json.dumps(grid))
    models = [
        {
            part: scores(getattr(dataset, part), np.eye(2)[guessed][order[part]])
            for part, guessed in run.items()
        }
        for run in json.loads((out / "predictions.json").read_text())
    ]
    return {"seconds": seconds, "volume": volume_on_test(models), "models": models}


def trials_needed(keys: dict, target: float, cap: int) -> dict:
    """Follows a study's search without its audits, which tell the sampler nothing about these objectives."""
    spec = build_spec(None, keys)
    dataset, space = load_data(spec, seed=spec.seed).dataset, build_space(spec.space)
    searcher = Searcher(space, GOALS, [], spec.seed, Skill(TABLE["balanced_accuracy"], 0.5), spec.sampler)
    history, models, volumes = [], [], [0.0]
    while len(history) < cap and volumes[-1] < target:
        plan = searcher.plan(history)
        network, _ = trial.train(
            dataset.without_test(),
            TrainSettings(**plan.params),
            seed=derived_seed(spec.seed, "train", plan.number),
            device="cpu",
            checkpoint=None,
            save_checkpoint=lambda _: None,
        )
        logits = {part: network.infer(getattr(dataset, part).features)[1] for part in PARTS[1:]}
        model = {part: scores(getattr(dataset, part), logits[part]) for part in logits}
        one_class = len(set(logits["dev"].argmax(1))) == 1
        history.append(
            TrialRecord(plan, Outcome(scores={"dev": {"metrics": model["dev"], "one_class": one_class}}))
        )
        models += [] if one_class else [model]
        volumes.append(volume_on_test(models))
    return {"trials": len(history) if volumes[-1] >= target else math.inf, "volumes": volumes[1:]}


def timed_study(keys: dict, folder: Path) -> dict:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    (folder / "study.yaml").write_text(yaml.safe_dump(keys | {"out": "study"}))
    seconds = cpu_seconds([sys.executable, "-m", "fairfront", "run", folder / "study.yaml"], folder / "log")
    front = load(folder / "study").front
    return {"seconds": seconds, "volume": hypervolume([point.test for point in front], GOALS)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--cap", type=int, default=30, help="the most trials of a study")
    parser.add_argument("--out", type=Path, default=Path("runs/fairlib_grid"))
    arguments = parser.parse_args()
    out, cap = arguments.out.absolute(), arguments.cap
    out.mkdir(parents=True, exist_ok=True)
    torch.set_num_threads(1)
    # fairlib trains each point once and in turn, so the study confirms no finalist and has one worker.
    keys = ROLES | {"data": str(vectors_file(arguments.folder, out)), "objectives": OBJECTIVES}
    keys |= {"confirm_seeds": 0, "concurrency": 1}
    peer = kept(out / "fairlib.json", peer_grid, load_data(build_spec(None, keys), seed=0).dataset, out)
    print("| Search | Trials (by seed) | Test hypervolume | CPU seconds | fairlib's time over this |")
    print("|---" * 5 + "|")
    print(
        f"| fairlib | {len(peer['models'])} | {peer['volume']:.4f} | {peer['seconds']:.0f} | 1 |", flush=True
    )
    for index, (name, space) in enumerate(SPACES.items()):
        studies = [keys | {"space": space, "seed": seed} for seed in range(arguments.seeds)]
        needed = [
            kept(out / f"needed-{index}-{seed}-{cap}.json", trials_needed, study, peer["volume"], cap)[
                "trials"
            ]
            for seed, study in enumerate(studies)
        ]
        seed = int(np.argsort(needed, kind="stable")[len(needed) // 2])
        counts = [f">{cap}" if count == math.inf else str(count) for count in [needed[seed], *needed]]
        figures = "not reached | |"
        if needed[seed] <= cap:
            folder = out / f"study-{index}-{seed}"
            ours = kept(
                folder.with_suffix(".json"), timed_study, studies[seed] | {"trials": needed[seed]}, folder
            )
            ratio = (
                f"{peer['seconds'] / ours['seconds']:.1f}"
                if ours["volume"] >= peer["volume"]
                else "not reached"
            )
            figures = f"{ours['volume']:.4f} | {ours['seconds']:.0f} | {ratio}"
        print(f"| fairfront, {name} | {counts[0]} ({', '.join(counts[1:])}) | {figures} |", flush=True)


if __name__ == "__main__":
    main()

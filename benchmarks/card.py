"""Whole studies on a real card, through Ray, and their times beside the same machine's cores.

It downloads nothing. With --rehearse it runs small studies wherever it can, which checks only this script.
"""

import argparse
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch

import fairfront
from fairfront.store.record import load

sys.path.append(str(Path(__file__).resolve().parents[1]))
from tests.support.reviews import KEYS, reviews
from tests.support.text_models import save_tiny_model

HAN_ROWS, HAN_WIDTH = 100_000, 2304
UNCHECKED = {"confirm_seeds": 0, "reference_models": False, "quiet": True}


def report(name: str, folder: Path, started: float) -> None:
    results, seconds = load(folder), time.monotonic() - started
    ended = [trial for trial in results.trials if trial.dev or trial.failure]
    if failures := [trial.failure for trial in ended if trial.failure] + list(results.failures):
        sys.exit(f"{name}: {failures}")
    each = sum(trial.seconds for trial in ended) / len(ended)
    print(
        f"{name}: {seconds:.0f} s in all, and {each:.1f} s of a worker for each of {len(ended)} trials",
        flush=True,
    )


def han(folder: Path, rows: int, width: int, trials: int) -> None:
    """Their network and schedule, cut to three epochs of the encoder, each with three of the adversaries."""
    rng = np.random.default_rng(0)
    (labels, groups), x = rng.integers(2, size=(2, rows)), rng.standard_normal((rows, width), np.float32)
    x[:, :8] += labels[:, None]
    x[:, 8:16] += groups[:, None]
    np.savez(folder / "han.npz", x=x, y=labels, s=groups)
    space = {"extends": "han2021", "epochs": 3, "adversary_epochs": 3, "baselines": {}}
    keys = {
        "label": "y",
        "protected": "s",
        "space": space,
        "trials": trials,
        "sampler": "random",
    }
    for name, gpus in (("the card", None), ("the cores", 0)):
        started, out = time.monotonic(), folder / f"han-{gpus}"
        fairfront.run(
            folder / "han.npz",
            **keys,
            objectives=["accuracy", "gap"],
            quick_audit=False,
            gpus_per_trial=gpus,
            out=out,
            **UNCHECKED,
        )
        report(f"Han et al.'s sizes on {name}", out, started)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rehearse", action="store_true")
    small = parser.parse_args().rehearse
    if not (small or torch.cuda.is_available()):
        sys.exit("This check needs a CUDA card.")
    with TemporaryDirectory() as scratch:
        folder, started = Path(scratch), time.monotonic()
        report("The demo", fairfront.demo(folder / "demo", trials=2 if small else 24).folder, started)
        han(folder, *(1000, 32, 2) if small else (HAN_ROWS, HAN_WIDTH, 16))
        keys = KEYS | {"encoder": save_tiny_model(folder / "tiny"), "fine_tune": "lora", "trials": 2}
        started = time.monotonic()
        report("LoRA", fairfront.run(reviews(500), **keys, out=folder / "lora", **UNCHECKED).folder, started)


if __name__ == "__main__":
    main()

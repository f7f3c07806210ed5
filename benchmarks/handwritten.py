"""The network attackers' kernel beside torch's own. The last line is JSON: its CPU time over ours.

Hand-written mathematics is worth keeping only while it is 1.5 times as fast as the library's. The sizes are
those of the suites. All forms run in float32 on one thread and take turns. Each ratio is the median over
the turns for the fastest library form.
"""

import json
import statistics
import time
from collections.abc import Callable
from functools import partial

import numpy as np
import torch

from fairfront_train.audit.attackers.batched import BatchedFits
from fairfront_train.audit.attackers.compiled import CompiledFits
from fairfront_train.audit.attackers.mlp import mlp
from fairfront_train.audit.problem import AttackProblem
from fairfront_train.nn.tensors import keep_freed_memory

TURNS, TURN_SECONDS = 9, 0.03

Forms = dict[str, Callable[[], object]]


def attacker(hidden: tuple[int, ...], batch: int, orthogonal: bool) -> Forms:
    """Fifty steps of one network attacker on eight columns."""
    rng, rows = np.random.default_rng(0), 30_000
    x, weights = rng.normal(size=(rows, 8)).astype(np.float32), np.full((1, rows), 1 / rows)
    task = AttackProblem(x, rng.integers(2, size=rows), weights, np.arange(rows), 2, rng, "cpu")
    fitting = mlp(task, hidden=hidden, steps=600, batch=batch, orthogonal=orthogonal).fitting
    trainers = {"ours": CompiledFits(fitting), "torch": BatchedFits([fitting])}
    return {name: torch.inference_mode()(partial(own.train, 0, 50)) for name, own in trainers.items()}


CASES: dict[str, Callable[[], Forms]] = {
    "Kernels, the smallest attacker": partial(attacker, (32, 16), 256, False),
    "Kernels, the largest attacker": partial(attacker, (64,) * 4, 512, True),
}


def seconds_per_call(work: Callable[[], object]) -> float:
    started, calls = time.process_time(), 0
    while (spent := time.process_time() - started) < TURN_SECONDS:
        work()
        calls += 1
    return spent / calls


def main() -> None:
    torch.set_num_threads(1)
    keep_freed_memory()
    ratios = {}
    for case, build in CASES.items():
        forms = build()
        turns = [{name: seconds_per_call(work) for name, work in forms.items()} for _ in range(TURNS + 1)][1:]
        library = [name for name in forms if name != "ours"]
        ratio = min(statistics.median(turn[name] / turn["ours"] for turn in turns) for name in library)
        ratios[case] = round(ratio, 2)
        times = (f"{name} {1e3 * statistics.median(turn[name] for turn in turns):.3g} ms" for name in forms)
        print(f"{case:<32} {ratio:4.2f}   {', '.join(times)}", flush=True)
    print(json.dumps(ratios))


if __name__ == "__main__":
    main()

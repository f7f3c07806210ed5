"""Training steps per second on a CUDA card. Needs only fairfront_train, torch and NumPy.

The plain loop has one module for each adversary and a loop over their pairs. All paths use TF32 on one batch,
which is on the card already, and a pack's step counts once for each member.
Each figure is the median of three runs of 100 steps after a warm-up. A run includes recording its graph.
"""

import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import torch

from fairfront_train.nn.devices import tf32
from fairfront_train.settings import TrainSettings
from fairfront_train.training.batches import Batch, load_rows
from fairfront_train.training.member import Member

sys.path.append(str(Path(__file__).resolve().parents[1]))
from tests.support.datasets import first_step, make_dataset
from tests.support.plain import PlainModel

RUNS, STEPS = 3, 100
CARD = torch.device("cuda")
HAN = TrainSettings(hidden=300, width=300, capacity=256, batch_size=1024, dropout=0.0, lambda_diff=1.0)
TABLE = TrainSettings(hidden=64, width=8, capacity=32, normalization="batch", dropout=0.0, lambda_diff=0.1)
CASES = {
    "Han's sizes, k = 1": (2304, replace(HAN, k=1)),
    "Han's sizes, k = 3": (2304, replace(HAN, k=3)),
    "Han's sizes, k = 8": (2304, replace(HAN, k=8)),
    "A table, k = 3": (100, replace(TABLE, k=3)),
}
PATHS = {"plain loop": 1, "no graph": 1, "alone": 1, "alone, bf16": 1, "pack of 64": 64}


def make_run(path: str, inputs: int, settings: TrainSettings) -> Callable[[], object]:
    settings = replace(settings, precision="bf16" if "bf16" in path else "float32")
    data = make_dataset(settings.batch_size)
    features = torch.randn(settings.batch_size, inputs).numpy()
    data = replace(data, train=replace(data.train, features=features))
    members = [Member(data, settings, seed=seed, device="cuda") for seed in range(PATHS[path])]
    if path == "plain loop":
        with CARD:
            plain, rows = PlainModel(members[0].model, settings), load_rows(data.train, "none", CARD)
        return lambda: [plain.step(rows) for _ in range(STEPS)]
    stepper, batch, rates = first_step(members)
    if path == "no graph":
        return lambda: [stepper.step(batch, rates) for _ in range(STEPS)]
    # A graph copies each step's inputs into place, and torch would skip the copy of a tensor to itself.
    batches = [Batch(*(column.clone() for column in batch)) for _ in range(STEPS)]
    each_rate = stepper.rates(0, [0.3] * STEPS)
    return lambda: stepper.run(stepper.step, batches, each_rate, lambda _: None)


def steps_per_second(run: Callable[[], object]) -> float:
    def seconds() -> float:
        started = time.perf_counter()
        with tf32():
            run()
        torch.cuda.synchronize()
        return time.perf_counter() - started

    seconds()
    return STEPS / statistics.median(seconds() for _ in range(RUNS))


def main() -> None:
    if not torch.cuda.is_available():
        sys.exit("This benchmark needs a CUDA card.")
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}; steps per second")
    print(f"{'':20}" + "".join(f"{path:>15}" for path in PATHS))
    for name, (inputs, settings) in CASES.items():
        rates = [count * steps_per_second(make_run(path, inputs, settings)) for path, count in PATHS.items()]
        print(f"{name:20}" + "".join(f"{rate:15,.0f}" for rate in rates), flush=True)


if __name__ == "__main__":
    main()

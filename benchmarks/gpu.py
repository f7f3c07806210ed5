"""Training steps per second on a CUDA card. Needs only fairfront_train, torch and NumPy.

The plain loop has one module for each adversary and a loop over their pairs. All paths train one model on
the same batches, which are on the card already. Each figure is the median of several runs after a warm-up.
"""

import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch

from fairfront_train.models.network import Architecture, Network
from fairfront_train.settings import TrainSettings
from fairfront_train.training.batches import Batch
from fairfront_train.training.step import ScheduleValues, Stepper

sys.path.append(str(Path(__file__).resolve().parents[1]))
from tests.support.plain import PlainModel

ROWS, RUNS, RUN_SECONDS = 100_000, 5, 0.3
CARD = torch.device("cuda")
HAN = TrainSettings(hidden=300, width=300, capacity=256, batch_size=1024, dropout=0.0, lambda_diff=1.0)
TABLE = TrainSettings(hidden=64, width=8, capacity=32, normalization="batch", dropout=0.0, lambda_diff=0.1)
CASES = {
    "Han's sizes, k = 1": (2304, replace(HAN, k=1)),
    "Han's sizes, k = 3": (2304, replace(HAN, k=3)),
    "Han's sizes, k = 8": (2304, replace(HAN, k=8)),
    "A table, k = 3": (100, replace(TABLE, k=3)),
}
PATHS = ("plain loop", "stacked", "stacked, bf16")


def make_step(path: str, inputs: int, settings: TrainSettings) -> Callable[[Batch], object]:
    settings = replace(settings, precision="bf16" if "bf16" in path else "float32")
    architecture = Architecture.from_settings(settings, inputs=inputs, classes=2, groups=2)
    network = Network(architecture, torch.Generator().manual_seed(0)).to(CARD).train()
    if path == "plain loop":
        with CARD:
            return PlainModel(network, settings).step
    step = Stepper(network, settings, groups=2).step
    return partial(step, scheduled=ScheduleValues.at(settings, 0, 0.0))


def steps_per_second(step: Callable[[Batch], object], rows: Batch, batch_size: int) -> float:
    def run(steps: int) -> float:
        batches = torch.randint(ROWS, (steps, batch_size), device=CARD)
        torch.cuda.synchronize()
        started = time.perf_counter()
        for index in batches:
            step(rows.take(index))
        torch.cuda.synchronize()
        return steps / (time.perf_counter() - started)

    run(10)
    steps = max(10, round(run(10) * RUN_SECONDS))
    return statistics.median(run(steps) for _ in range(RUNS))


def main() -> None:
    if not torch.cuda.is_available():
        sys.exit("This benchmark needs a CUDA card.")
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}; steps per second")
    print(f"{'':20}" + "".join(f"{path:>15}" for path in PATHS))
    for name, (inputs, settings) in CASES.items():
        labels, groups = torch.randint(2, (2, ROWS), device=CARD)
        weights = torch.ones(ROWS, device=CARD)
        rows = Batch(torch.randn(ROWS, inputs, device=CARD), labels, groups, weights, weights)
        rates = [
            steps_per_second(make_step(path, inputs, settings), rows, settings.batch_size) for path in PATHS
        ]
        print(f"{name:20}" + "".join(f"{rate:15,.0f}" for rate in rates), flush=True)


if __name__ == "__main__":
    main()

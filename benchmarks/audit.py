"""The quick audit's share of a trial, and how far it reads under the full suite on a front's models.

python benchmarks/audit.py FOLDER [--cache DIR]

FOLDER holds law_school.csv. The models are the `wide` space's baselines and starting points, and the front
is theirs. Both suites score dev. Times are CPU seconds, so set OMP_NUM_THREADS=1.
"""

import argparse
import time
from collections.abc import Callable
from dataclasses import dataclass
from importlib import resources
from pathlib import Path
from typing import Any

import numpy as np

from fairfront.core.pareto import non_dominated
from fairfront.spec.space import build_space
from fairfront_train import trial
from fairfront_train.datasets.dataset import Dataset
from fairfront_train.datasets.load import load_data
from fairfront_train.datasets.spec import DataSpec
from fairfront_train.models.network import Network
from fairfront_train.models.storage import load_network, network_bytes
from fairfront_train.settings import TrainSettings
from fairfront_train.targets import metric_table

OBJECTIVES = ("accuracy", "gap", "leakage")
HEADER = "| Data | Training, s | Quick, s | Share | Worst share | Front | Full, s | Full − quick | Worst |"


@dataclass(frozen=True)
class Model:
    name: str
    network: Network
    seed: int
    train_seconds: float
    quick_seconds: float
    metrics: dict[str, float]


def data_specs(folder: Path) -> dict[str, DataSpec]:
    adult = resources.files("fairfront") / "demo_data" / "adult.csv.gz"
    return {
        "Adult": DataSpec(data=str(adult), label="income", protected="sex"),
        "Law school": DataSpec(data=str(folder / "law_school.csv"), label="pass_bar", protected="race"),
    }


def timed(function: Callable[..., Any], *arguments: Any, **options: Any) -> tuple[Any, float]:
    start = time.process_time()
    return function(*arguments, **options), time.process_time() - start


def trained(dataset: Dataset, params: dict[str, Any], seed: int, kept: Path | None) -> tuple[Network, float]:
    """The model and the time that it took. With `kept`, both are stored there and read back next time."""
    if kept and kept.exists():
        return load_network(kept.read_bytes()), float(kept.with_suffix(".seconds").read_text())
    (network, _), seconds = timed(
        trial.train,
        dataset,
        TrainSettings(**params),
        seed=seed,
        device="cpu",
        checkpoint=None,
        save_checkpoint=lambda _: None,
    )
    if kept:
        kept.parent.mkdir(parents=True, exist_ok=True)
        kept.with_suffix(".seconds").write_text(str(seconds))
        kept.write_bytes(network_bytes(network))
    return network, seconds


def opening_models(dataset: Dataset, cache: Path | None) -> list[Model]:
    models = []
    for seed, (baseline, params) in enumerate(build_space("wide").initial_trials()):
        kept = cache and cache / f"{seed}.safetensors"
        network, train_seconds = trained(dataset, params, seed, kept)
        scores, quick_seconds = timed(trial.score, network, dataset, "quick", seed=seed, device="cpu")
        name = f"{seed} ({baseline or f'width {network.architecture.width}'})"
        models.append(Model(name, network, seed, train_seconds, quick_seconds, scores["dev"].metrics))
        print(f"Model {name}: training {train_seconds:.2f} s, quick {quick_seconds:.2f} s", flush=True)
    return models


def measured(dataset: Dataset, cache: Path | None) -> list[str]:
    models = opening_models(dataset, cache)
    shortfalls, full_seconds = [], []
    for index in non_dominated(
        [model.metrics for model in models], [metric_table("classes")[name] for name in OBJECTIVES]
    ):
        model = models[index]
        scores, seconds = timed(trial.score, model.network, dataset, "full", seed=model.seed, device="cpu")
        quick, full = 100 * model.metrics["leakage"], 100 * scores["dev"].metrics["leakage"]
        shortfalls.append(full - quick)
        full_seconds.append(seconds)
        print(f"Front model {model.name}: quick {quick:.1f}, full {full:.1f} in {seconds:.1f} s", flush=True)
    training, audits = np.array([[model.train_seconds, model.quick_seconds] for model in models]).T
    return [
        f"{training.mean():.2f}",
        f"{audits.mean():.2f}",
        f"{audits.sum() / (training + audits).sum():.0%}",
        f"{(audits / (training + audits)).max():.0%}",
        f"{len(shortfalls)} of {len(models)}",
        f"{np.mean(full_seconds):.1f}",
        f"{np.mean(shortfalls):.1f}",
        f"{max(shortfalls):.1f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--cache", type=Path, help="keep the models here; their times are then an old run's")
    arguments = parser.parse_args()
    table = [HEADER, "|---" * (HEADER.count("|") - 1) + "|"]
    for name, spec in data_specs(arguments.folder).items():
        print(name, flush=True)
        dataset = load_data(spec, seed=0).dataset.without_test()
        figures = measured(dataset, arguments.cache and arguments.cache / name)
        table.append(f"| {name} | {' | '.join(figures)} |")
    print("\n".join(table))


if __name__ == "__main__":
    main()

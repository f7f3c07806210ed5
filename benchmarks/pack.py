"""What packs give: a whole study beside the first release, and the tensor operations of a trial.

python benchmarks/pack.py [study | operations]

Both use 64 random trials on Adult, in the first release's default space. That release is run from this
clone's history, on the same libraries and two cores, or on a card if there is one. The two take turns for
some rounds, since a shared machine's speed drifts. Keep the machine quiet.
"""

import json
import os
import pkgutil
import statistics
import subprocess
import sys
import tarfile
import time
from collections.abc import Callable
from functools import partial
from importlib import resources
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import psutil
import torch
import yaml
from torch.utils._python_dispatch import TorchDispatchMode

from fairfront.search.searcher import Searcher
from fairfront.spec.space import build_space
from fairfront.store.schema import TrialRecord
from fairfront_train import kernels, trial
from fairfront_train.datasets.dataset import Dataset
from fairfront_train.datasets.load import load_data
from fairfront_train.datasets.spec import DataSpec
from fairfront_train.settings import TrainSettings
from fairfront_train.settings.stacking import stack_key
from fairfront_train.training.kinds import Kinds
from fairfront_train.training.member import Member

ROOT = Path(__file__).resolve().parents[1]
RELEASE = "3bca68b"
PACKAGES = ("study", "trainables", "search_spaces")
SPACE = "wide"
"""Today's name of the release's default space."""
TRIALS, COUNTED_ALONE, ROUNDS = 64, 8, 3
OBJECTIVES = ["accuracy", "gap", "leakage"]
ADULT = {
    "data": str(resources.files("fairfront") / "demo_data" / "adult.csv.gz"),
    "label": "income",
    "protected": "sex",
}


def run_study(source: Path, folder: Path, **keys: Any) -> tuple[float, list[dict[str, Any]], int]:
    """Its wall time from the command to the exit, its trials, and the size of its front."""
    folder.mkdir()
    spec = ADULT | {"trials": TRIALS, "sampler": "random", "out": "out"} | keys
    (folder / "study.yaml").write_text(yaml.safe_dump(spec))
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(str(source / name) for name in PACKAGES)}
    environment["NUMBA_CACHE_DIR"] = str(folder.with_name("kernels"))

    def fairfront(*arguments: str) -> str:
        command = [sys.executable, "-m", "fairfront", *arguments]
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    started = time.perf_counter()
    fairfront("run", "study.yaml")
    seconds = time.perf_counter() - started
    trials = json.loads(fairfront("trials", "out", "--json"))
    assert [entry["state"] for entry in trials] == ["complete"] * TRIALS
    return seconds, trials, len(json.loads(fairfront("status", "out", "--json"))["front"])


def compile_kernels(cache: Path) -> float:
    """The seconds that this takes on a machine that has never run a study."""
    names = (module.name for module in pkgutil.iter_modules(kernels.__path__))
    modules = ", ".join(f"{kernels.__name__}.{name}" for name in names)
    started = time.perf_counter()
    subprocess.run(
        [sys.executable, "-c", f"import {modules}"],
        env=os.environ | {"NUMBA_CACHE_DIR": str(cache)},
        check=True,
    )
    return time.perf_counter() - started


def compare_studies() -> None:
    if not torch.cuda.is_available():
        psutil.Process().cpu_affinity(psutil.Process().cpu_affinity()[:2])
    with TemporaryDirectory() as name:
        folder = Path(name)
        subprocess.run(
            ["git", "archive", "-o", folder / "release.tar", RELEASE, *PACKAGES], cwd=ROOT, check=True
        )
        with tarfile.open(folder / "release.tar") as archive:
            archive.extractall(folder / "release", filter="data")
        compiling = compile_kernels(folder / "kernels")
        # The release has no reference models, so that work is left out on both sides.
        sides = {
            "old": partial(run_study, folder / "release"),
            "new": partial(run_study, ROOT, space=SPACE, reference_models=False),
        }
        device = torch.cuda.get_device_name() if torch.cuda.is_available() else "two cores"
        print(f"{f'{TRIALS} trials on {device}':32}{RELEASE:>10}{'now':>10}")
        times = []
        for number in range(1, ROUNDS + 1):
            runs = {
                side: sides[side](folder / f"{side}-{number}")
                for side in sorted(sides, reverse=number % 2 == 0)
            }
            (before, old, old_front), (now, new, new_front) = runs["old"], runs["new"]
            times.append((before, now))
            print(
                f"{f'Seconds, round {number}':32}{before:10.0f}{now:10.0f}   {now / before:.2f}", flush=True
            )
    assert [entry["params"] for entry in old] == [entry["params"] for entry in new]
    before, now = map(statistics.fmean, zip(*times, strict=True))
    print(f"{'Seconds, mean':32}{before:10.0f}{now:10.0f}   {now / before:.3f} of the time")
    print(f"{'Seconds to compile, once':32}{'':10}{compiling:10.0f}")
    hourly = [3600 * TRIALS / seconds for seconds in (before, now)]
    print(f"{'Trials an hour':32}{hourly[0]:10.0f}{hourly[1]:10.0f}   {before / now:.1f} times")
    print(f"{'Front points, each audited':32}{old_front:10}{new_front:10}")
    for metric in OBJECTIVES:
        pair = [[100 * entry["dev"][metric] for entry in trials] for trials in (old, new)]
        changes = [after - first for first, after in zip(*pair, strict=True)]
        error = statistics.stdev(changes) / TRIALS**0.5
        means = "".join(f"{statistics.fmean(values):10.2f}" for values in pair)
        print(f"{f'Mean dev {metric}, %':32}{means}   {statistics.fmean(changes):+.2f} ± {error:.2f}")


class Counter(TorchDispatchMode):
    """Counts every operation that reaches torch's kernels, those of the backward pass and views included."""

    count = 0

    def __torch_dispatch__(
        self, function: Callable[..., Any], _: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        self.count += 1
        return function(*args, **kwargs or {})


def operations(dataset: Dataset, pack: list[TrainSettings]) -> tuple[float, float]:
    """For each trial: those of training, checkpoints included, and those of the quick audit."""
    with Counter() as training:
        members = [Member(dataset, settings, seed=seed, device="cpu") for seed, settings in enumerate(pack)]
        trainings = [trial.Training(member, None, lambda _: None) for member in members]
        for _ in trial.train_pack(trainings):
            pass
        networks = [each.network() for each in trainings]
    with Counter() as audit:
        scores = trial.score_pack(
            networks, dataset, "quick", seeds=range(len(pack)), device="cpu", pad_all=True
        )
    assert not any(each.error for each in trainings) and all(isinstance(found, dict) for found in scores)
    return training.count / len(pack), audit.count / len(pack)


@patch("fairfront_train.training.step.kinds_for", lambda *_: Kinds())
def count_operations() -> None:
    """The pack is the one that a card would get. It is run on the CPU, in torch as it would be there."""
    dataset, space = load_data(DataSpec(**ADULT), seed=0).dataset.without_test(), build_space(SPACE)
    searcher, history = Searcher(space, OBJECTIVES, [], 0, 2, "random"), []
    while len(history) < len(space.initial_trials()) + TRIALS:
        history.append(TrialRecord(searcher.plan(history), None))
    pack = [TrainSettings(**space.defaults | entry.plan.params) for entry in history[-TRIALS:]]
    assert len({stack_key(settings, 4, on_gpu=True) for settings in pack}) == 1
    lone = [operations(dataset, [settings]) for settings in pack[:COUNTED_ALONE]]
    alone, packed = [statistics.fmean(part) for part in zip(*lone, strict=True)], operations(dataset, pack)
    print(f"{'Tensor operations for each trial':32}{'alone':>10}{f'of {TRIALS}':>10}")
    rows = zip(
        ("Training", "Quick audit", "In all"), (*alone, sum(alone)), (*packed, sum(packed)), strict=True
    )
    for name, one, many in rows:
        print(f"{name:32}{one:10,.0f}{many:10,.0f}   1/{one / many:.1f}")


if __name__ == "__main__":
    parts = {"operations": count_operations, "study": compare_studies}
    for part in sys.argv[1:] or parts:
        parts[part]()
